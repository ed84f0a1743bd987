// A stand-in for the parts of the kernel that Mesa's drm-shim libraries leave out. It is loaded ahead of
// the shim, and noop_kernel.py steers it. It imitates the kernel's interface and executes nothing.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <span>

#define STAND_IN_EXPORT extern "C" __attribute__((visibility("default")))

namespace stand_in {

// noop_kernel.py has the same fields in the same order.
struct Counters {
  std::atomic<int64_t> ioctls;
  std::atomic<int64_t> submissions;
  std::atomic<int64_t> command_bytes;
  std::atomic<int64_t> unfinished;
  std::atomic<int64_t> blocked_submitters;
  std::atomic<int64_t> blocked_waiters;
};
extern Counters counters;

// The result of an ioctl that was answered here: 0, or an errno. Empty leaves it to Mesa's shim.
using Answer = std::optional<int>;

// queue.cpp: the one queue of jobs, and the sync objects that they signal.
class Job {
 public:
  // Waits while `most_unfinished` jobs are ahead of it. The queue is locked for the life of the Job.
  explicit Job(int64_t most_unfinished = INT64_MAX);
  Job(const Job&) = delete;
  ~Job();

  // False after a reset.
  bool accepted() const { return number_ != 0; }
  void signal(uint32_t handle, uint64_t point);

 private:
  uint64_t number_ = 0;
};
bool was_reset();
Answer answer_sync(uint32_t request, void* argument);

// submissions.cpp: each vendor's submission and its report of a reset.
Answer answer_submission(uint32_t request, void* argument);

// sharing.cpp: memory that is exported and imported.
Answer answer_sharing(int device, uint32_t request, void* argument);

// memory.cpp: the size of the BAR and the memory in use, written over what the shim answered.
Answer amend_memory(uint32_t request, void* argument);

// The kernel's structs hold addresses as integers.
template <class T>
std::span<T> array_at(uint64_t address, uint64_t count) {
  return {reinterpret_cast<T*>(address), count};
}

}  // namespace stand_in
