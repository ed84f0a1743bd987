#include "discover/job.h"

#include <system_error>
#include <thread>

namespace gpulane::discover {
namespace {

using std::chrono::microseconds;

constexpr microseconds kBurstGap{100};
constexpr microseconds kPoll{20};  // about the cost of sleeping and being woken
constexpr microseconds kSpin{3};   // after this, the other thread may be waiting for this processor

}  // namespace

void Task::launch(const std::shared_ptr<Task>& task, bool in_burst) {
  task->in_burst_ = in_burst;
  try {
    // A thread that ends before it is detached makes MinGW's runtime lose the next one.
    std::lock_guard lock(task->mutex_);
    std::thread([task] {
      task->serve();
      std::lock_guard detached(task->mutex_);
    }).detach();
  } catch (const std::system_error&) {
    task->in_burst_ = false;
    task->serve();  // at the limit of threads, an answer without a deadline is better than none
  }
}

bool Task::run_again() {
  started = Clock::now();
  has_sleeper_.store(false, std::memory_order_relaxed);
  State lingering = State::lingering;
  return state_.compare_exchange_strong(lingering, State::running);
}

void Task::serve() {
  do {
    try {
      run();
    } catch (const std::exception&) {
      overdue = true;  // Out of memory: the result stays empty, as if it were late.
    }
    finish(in_burst_ ? State::lingering : State::ended);
  } while (in_burst_ && linger());
}

// A sleeper sets its flag before it looks at the state, so one of the two sees the other.
void Task::finish(State state) {
  state_ = state;
  if (!has_sleeper_) return;
  {
    std::lock_guard lock(mutex_);
  }
  changed_.notify_all();
}

// True if the task is to run again.
bool Task::linger() {
  bool shares_processor = caller_yielded_ && caller_yielded_.exchange(false);
  Clock::time_point began = Clock::now();
  for (State state; (state = state_) == State::lingering;) {
    Clock::duration waited = Clock::now() - began;
    if (waited > kBurstGap && state_.compare_exchange_strong(state, State::ended)) return false;
    if (shares_processor || waited > kSpin) std::this_thread::yield();
  }
  return true;
}

void Task::poll_briefly() {
  for (Clock::duration waited{}; !done() && waited < kPoll; waited = Clock::now() - started) {
    if (waited < kSpin) continue;
    caller_yielded_ = true;
    std::this_thread::yield();
  }
}

bool Task::wait_until(Clock::time_point deadline, const std::function<void()>& poll) {
  if (in_burst_) poll_briefly();
  while (!done() && Clock::now() < deadline) {
    std::unique_lock lock(mutex_);
    has_sleeper_ = true;
    auto next = std::min(deadline, Clock::now() + std::chrono::milliseconds(50));
    if (changed_.wait_until(lock, next, [&] { return done(); })) break;
    lock.unlock();
    if (poll) poll();
  }
  return done();
}

void RecentTask::keep(std::shared_ptr<Task> task) {
  std::lock_guard lock(mutex_);
  task_.swap(task);
  kept_at_ = Clock::now();
}

std::shared_ptr<Task> RecentTask::take(Clock::time_point now) {
  std::lock_guard lock(mutex_);
  return now < kept_at_ + kBurstGap ? std::move(task_) : nullptr;
}

}  // namespace gpulane::discover
