// The cleanup thread. It destroys dropped resources, so that no caller waits for that, gives spare memory
// back once the device is idle, and finishes closing a busy device. It exists only while there is such work.
#pragma once

#include <condition_variable>
#include <mutex>

#include "runtime/queue/deadline.h"

namespace gpulane {

class Queue;

// Safe from any thread.
class Cleanup {
 public:
  explicit Cleanup(Queue& queue) : queue_(queue) {}

  // Says that there is something to destroy or to trim. Unless it is `urgent`, more may gather first.
  void request(bool urgent = false) noexcept;
  // Destroys everything as soon as the GPU and the engine's users are done, and waits up to `patience` for
  // that.
  void close(Clock::duration patience) noexcept;

  // Closes every queue at the end of the process. It gives work in flight a moment, and leaves no thread of
  // ours in a driver unless that thread is compiling.
  static void close_all_at_exit() noexcept;
  static void register_for_exit(const std::shared_ptr<Queue>& queue);

 private:
  using Lock = std::unique_lock<std::mutex>;

  void start_or_wake_thread(const Lock&) noexcept;
  void run_thread() noexcept;
  void serve_requests(Lock& lock) noexcept;
  bool destroy_retired(bool trim) noexcept;
  bool wait_until_unused() noexcept;
  void destroy_engine() noexcept;

  Queue& queue_;
  std::atomic<bool> requested_ = false;
  std::mutex mutex_;  // never held while a driver is called
  std::condition_variable changed_;
  bool urgent_ = false, running_ = false, engine_destroyed_ = false;
};

}  // namespace gpulane
