// Threads of our own.
#pragma once

#include <cstddef>
#include <functional>
#include <new>

namespace gpulane {

// Some systems give a new thread only 512 KiB, and shader compilers recurse deeply.
constexpr size_t kThreadStackBytes = 8 << 20;

// Runs `work`, which must not throw, on a detached thread. Returns false if the system has no thread to give.
bool start_thread(std::function<void()> work) noexcept;

// Likewise, where even making the std::function may run out of memory.
template <class Work>
bool start_thread(Work work) noexcept try {
  return start_thread(std::function<void()>(std::move(work)));
} catch (const std::bad_alloc&) {
  return false;
}

}  // namespace gpulane
