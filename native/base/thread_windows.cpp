#include <process.h>

#include <memory>
#include <new>

#include "base/thread.h"
#include "base/win32.h"

namespace gpulane {
namespace {

using Work = std::function<void()>;

unsigned __stdcall run(void* work) {
  (*std::unique_ptr<Work>(static_cast<Work*>(work)))();
  return 0;
}

}  // namespace

bool start_thread(Work work) noexcept try {
  auto owned = std::make_unique<Work>(std::move(work));
  uintptr_t thread = _beginthreadex(nullptr, static_cast<unsigned>(kThreadStackBytes), run, owned.get(),
                                    STACK_SIZE_PARAM_IS_A_RESERVATION, nullptr);
  if (!thread) return false;
  static_cast<void>(owned.release());  // the thread owns it now
  CloseHandle(reinterpret_cast<HANDLE>(thread));
  return true;
} catch (const std::bad_alloc&) {
  return false;
}

}  // namespace gpulane
