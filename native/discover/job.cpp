#include "discover/job.h"

#include <system_error>
#include <thread>

namespace gpulane::discover {
namespace {

using std::chrono::microseconds;

constexpr microseconds kBurstGap{100};
constexpr microseconds kSpin{20};  // about the cost of sleeping and being woken

}  // namespace

bool Task::wait_until(Clock::time_point deadline, const std::function<void()>& poll) {
  while (in_burst_ && !done_ && Clock::now() < started + kSpin) {
  }
  while (!done_ && Clock::now() < deadline) {
    std::unique_lock lock(mutex_);
    has_sleeper_ = true;
    auto next = std::min(deadline, Clock::now() + std::chrono::milliseconds(50));
    if (changed_.wait_until(lock, next, [&] { return done_.load(); })) break;
    lock.unlock();
    if (poll) poll();
  }
  return done_;
}

// A sleeper sets its flag before it looks at done_, so one of the two sees the other.
void Task::finish() {
  done_ = true;
  if (!has_sleeper_) return;
  {
    std::lock_guard lock(mutex_);
  }
  changed_.notify_all();
}

void Launcher::start(std::shared_ptr<Task> task) {
  task->in_burst_ = task->started < last_answer_.load(std::memory_order_relaxed) + kBurstGap;
  Task* sent = task.get();
  sent->self_ = std::move(task);
  void* polling = this;
  if (!inbox_.compare_exchange_strong(polling, sent)) start_thread(std::move(sent->self_), this);
}

void Launcher::start_thread(std::shared_ptr<Task> task, Launcher* launcher) {
  try {
    // A thread that ends before it is detached makes MinGW's runtime lose the next one.
    std::lock_guard lock(task->mutex_);
    std::thread([task, launcher] {
      serve(task, launcher);
      std::lock_guard detached(task->mutex_);
    }).detach();
  } catch (const std::system_error&) {
    serve(task, nullptr);  // at the limit of threads, an answer without a deadline is better than none
  }
}

void Launcher::serve(std::shared_ptr<Task> task, Launcher* launcher) {
  while (task) {
    try {
      task->run();
    } catch (const std::exception&) {
      // Out of memory: the result stays empty.
    }
    // The inbox opens first, so that the caller's next task finds it open.
    void* closed = nullptr;
    bool polls = launcher && task->in_burst_ && launcher->inbox_.compare_exchange_strong(closed, launcher);
    task->finish();
    task = nullptr;
    if (polls) task = launcher->poll_for_task();
  }
}

std::shared_ptr<Task> Launcher::poll_for_task() {
  Clock::time_point began = Clock::now();
  void* found;
  while ((found = inbox_.load()) == this) {
    Clock::duration waited = Clock::now() - began;
    if (waited > kBurstGap && inbox_.compare_exchange_strong(found, nullptr)) return nullptr;
    if (waited > kSpin) std::this_thread::yield();  // the caller may need this processor
  }
  inbox_.store(nullptr, std::memory_order_release);
  return std::move(static_cast<Task*>(found)->self_);
}

}  // namespace gpulane::discover
