// Work that may never end, on a thread that nobody has to wait for.
#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>

#include "discover/platform.h"

namespace gpulane::discover {

// Each task has a thread, which ends with it, so a process that has discovered its GPUs can fork as before.
// Starting a thread costs more than reading a driver's figures. So the thread of a task that is part of a
// burst lingers for 100 microseconds, during which the task can be run again.
class Task {
 public:
  virtual ~Task() = default;

  static void launch(const std::shared_ptr<Task>& task, bool in_burst = false);

  // False if its thread has ended. The task must be done, and no other caller may have it.
  bool run_again();

  // True if it is done. `poll` is called now and then, and may throw.
  bool wait_until(Clock::time_point deadline, const std::function<void()>& poll);
  bool done() const { return state_ != State::running; }

  // Moving a cache line between two processors takes longer than a read does. So what the two threads poll
  // has one line, and what the caller alone writes has another.
  alignas(64) std::atomic<bool> overdue = false;  // some caller has given up on it

 private:
  enum class State : uint8_t { running, lingering, ended };

  virtual void run() = 0;
  void serve();
  void finish(State state);
  bool linger();
  void poll_briefly();

  std::atomic<State> state_ = State::running;
  std::atomic<bool> has_sleeper_ = false;
  std::atomic<bool> caller_yielded_ = false;
  bool in_burst_ = false;
  std::mutex mutex_;
  std::condition_variable changed_;

 public:
  alignas(64) Clock::time_point started = Clock::now();
};

// The last task that gave its caller an answer.
class RecentTask {
 public:
  void keep(std::shared_ptr<Task> task);

  // Hands it to one caller. Null unless it was kept so shortly before `now` that the two calls are a burst.
  std::shared_ptr<Task> take(Clock::time_point now);

 private:
  std::mutex mutex_;
  std::shared_ptr<Task> task_;
  Clock::time_point kept_at_;
};

// A task that is one function call.
template <class Result>
class Job : public Task {
 public:
  static std::shared_ptr<Job> start(std::function<Result()> work) {
    auto job = std::make_shared<Job>();
    job->work_ = std::move(work);
    launch(job);
    return job;
  }

  const Result& result() const { return result_; }  // once it is done

 private:
  void run() override { result_ = work_(); }

  std::function<Result()> work_;
  Result result_{};
};

}  // namespace gpulane::discover
