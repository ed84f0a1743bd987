// Work that may never end, on a thread that nobody has to wait for.
#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>

#include "discover/platform.h"

namespace gpulane::discover {

class Task {
 public:
  virtual ~Task() = default;

  // True if it is done. `poll` is called now and then, and may throw.
  bool wait_until(Clock::time_point deadline, const std::function<void()>& poll);
  bool done() const { return done_; }

  const Clock::time_point started = Clock::now();
  std::atomic<bool> overdue = false;  // some caller has given up on it

 private:
  friend class Launcher;
  virtual void run() = 0;
  void finish();

  std::atomic<bool> done_ = false;
  std::atomic<bool> has_sleeper_ = false;
  bool in_burst_ = false;
  std::shared_ptr<Task> self_;  // keeps it alive on its way to a thread
  std::mutex mutex_;
  std::condition_variable changed_;
};

// Gives each task a thread, which ends with it, so a process that has discovered its GPUs can fork as
// before. Starting a thread costs more than reading a driver's figures, so while tasks come in a burst, the
// thread of one polls for the next for 100 microseconds. A Launcher must never be destroyed.
class Launcher {
 public:
  void start(std::shared_ptr<Task> task);

  // The caller has its answer. A task that starts soon after this is part of a burst.
  void note_answer() { last_answer_.store(Clock::now(), std::memory_order_relaxed); }

  static void start_alone(std::shared_ptr<Task> task) { start_thread(std::move(task), nullptr); }

 private:
  static void start_thread(std::shared_ptr<Task> task, Launcher* launcher);
  static void serve(std::shared_ptr<Task> task, Launcher* launcher);
  std::shared_ptr<Task> poll_for_task();

  // Null if no thread is polling, `this` while one is, or the Task that it has yet to pick up.
  alignas(64) std::atomic<void*> inbox_ = nullptr;
  alignas(64) std::atomic<Clock::time_point> last_answer_{};
};

// A task that is one function call.
template <class Result>
class Job : public Task {
 public:
  static std::shared_ptr<Job> start(std::function<Result()> work) {
    auto job = std::make_shared<Job>();
    job->work_ = std::move(work);
    Launcher::start_alone(job);
    return job;
  }

  const Result& result() const { return result_; }  // once it is done

 private:
  void run() override { result_ = work_(); }

  std::function<Result()> work_;
  Result result_{};
};

}  // namespace gpulane::discover
