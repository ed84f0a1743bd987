// Records the call stack of each heap allocation of any thread, while noop_kernel.py asks for that.

#include <execinfo.h>

#include <array>
#include <cerrno>
#include <cstddef>

#include "stand_in.h"

extern "C" {
void* __libc_malloc(size_t);
void* __libc_calloc(size_t, size_t);
void* __libc_realloc(void*, size_t);
void* __libc_memalign(size_t, size_t);
}

namespace stand_in {
namespace {

using Stack = std::array<void*, 8>;  // noop_kernel.py has the same depth

constinit std::atomic<Stack*> stacks;
constinit std::atomic<int64_t> capacity;
constinit std::atomic<int64_t> count;
// Unwinding may allocate. So may the first use of a thread's variable, in any other model.
__attribute__((tls_model("initial-exec"))) constinit thread_local bool unwinding;

void record() {
  Stack* target = stacks.load(std::memory_order_acquire);
  if (!target || unwinding) return;
  unwinding = true;
  if (int64_t index = count++; index < capacity) backtrace(target[index].data(), target[index].size());
  unwinding = false;
}

}  // namespace

STAND_IN_EXPORT void stand_in_start_recording(Stack* target, int64_t length) {
  count = 0;
  capacity = length;
  stacks = target;
}

// Returns the number of allocations, which may be more than were recorded.
STAND_IN_EXPORT int64_t stand_in_stop_recording() {
  stacks = nullptr;
  return count;
}

STAND_IN_EXPORT void* malloc(size_t bytes) {
  record();
  return __libc_malloc(bytes);
}

STAND_IN_EXPORT void* calloc(size_t items, size_t bytes) {
  record();
  return __libc_calloc(items, bytes);
}

STAND_IN_EXPORT void* realloc(void* old, size_t bytes) {
  record();
  return __libc_realloc(old, bytes);
}

STAND_IN_EXPORT void* aligned_alloc(size_t alignment, size_t bytes) {
  record();
  return __libc_memalign(alignment, bytes);
}

STAND_IN_EXPORT int posix_memalign(void** result, size_t alignment, size_t bytes) {
  *result = aligned_alloc(alignment, bytes);
  return *result ? 0 : ENOMEM;
}

}  // namespace stand_in
