// Threads of our own.
#pragma once

#include <cstddef>
#include <functional>

namespace gpulane {

// Some systems give a new thread only 512 KiB, and shader compilers recurse deeply.
constexpr size_t kThreadStackBytes = 8 << 20;

// Runs `work`, which must not throw, on a detached thread. Returns false if the system has no thread to give.
bool start_thread(std::function<void()> work) noexcept;

}  // namespace gpulane
