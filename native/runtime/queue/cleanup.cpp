#include "runtime/queue/cleanup.h"

#include <thread>

#include "base/thread.h"
#include "runtime/queue/queue.h"

namespace gpulane {
namespace {

using namespace std::chrono_literals;

// A loop that drops a buffer in each round wakes the thread no more often than this.
constexpr auto kGatherFor = 10ms;
// With no request for this long the device counts as idle: spare memory is given back, and the thread ends.
constexpr auto kIdleAfter = 500ms;
constexpr auto kPatienceAtExit = 500ms;

struct OpenQueues {
  std::mutex mutex;
  std::vector<std::weak_ptr<Queue>> all;
  std::atomic<bool> exiting = false;
};

bool exiting() { return per_process<OpenQueues>().exiting; }

// Keeps the queue, and all that it holds, until the process ends.
void leak(Queue& queue) {
  static_cast<void>(std::make_unique<std::shared_ptr<Queue>>(queue.shared_from_this()).release());
}

}  // namespace

void Cleanup::request(bool urgent) noexcept {
  if (requested_.exchange(true) && !urgent) return;
  Lock lock(mutex_);
  urgent_ |= urgent;
  start_or_wake_thread(lock);
}

void Cleanup::start_or_wake_thread(const Lock&) noexcept {
  if (running_ || engine_destroyed_) return changed_.notify_all();
  running_ = !exiting() && start_thread([queue = queue_.shared_from_this()] { queue->cleanup.run_thread(); });
  // With no thread, the next allocation frees what was dropped, and a closing device is left to the system.
  if (!running_) requested_ = false;
  if (!running_ && queue_.state.closed()) leak(queue_);
}

void Cleanup::close(Clock::duration patience) noexcept {
  DeviceState& state = queue_.state;
  // The parent's driver threads and locks did not come along, so nothing of it is ever destroyed.
  if (state.inherited()) return leak(queue_);
  state.close();
  Lock lock(mutex_);
  if (!engine_destroyed_ && !running_ && !state.lost() && !state.has_users() &&
      queue_.timeline.finished() >= queue_.timeline.submitted()) {
    running_ = true;
    lock.unlock();
    return destroy_engine();
  }
  start_or_wake_thread(lock);
  changed_.wait_for(lock, patience, [&] { return engine_destroyed_; });
}

void Cleanup::run_thread() noexcept {
  Lock lock(mutex_);
  serve_requests(lock);
  if (queue_.state.closed()) {
    lock.unlock();
    if (wait_until_unused()) return destroy_engine();
    lock.lock();
  }
  running_ = false;
  changed_.notify_all();
}

// Returns, with the lock held, once the device is idle or closed.
void Cleanup::serve_requests(Lock& lock) noexcept {
  auto closed = [&] { return queue_.state.closed(); };
  for (bool more = false; !closed();) {
    bool idle = !more && !changed_.wait_for(lock, kIdleAfter, [&] { return requested_ || closed(); });
    if (!idle) changed_.wait_for(lock, kGatherFor, [&] { return urgent_ || closed(); });
    requested_ = urgent_ = false;
    lock.unlock();
    more = destroy_retired(idle);
    lock.lock();
    if (idle && !more && !requested_) return;
  }
}

// Returns whether some resources still wait for the GPU.
bool Cleanup::destroy_retired(bool trim) noexcept try {
  return queue_.use([&](const EngineUse& use) {
    if (trim) queue_.staging.trim(false);
    if (auto serial = queue_.resources.first_awaited()) queue_.timeline.wait(use, *serial, kCheckInterval);
    queue_.resources.destroy_retired(use, queue_.timeline.finished());
    if (trim) use.engine().trim();
    return queue_.resources.first_awaited().has_value();
  });
} catch (const std::exception&) {
  return false;  // the device is closed or lost, and its callers hear of that themselves
}

// Returns false if the process is ending first.
bool Cleanup::wait_until_unused() noexcept {
  Timeline& timeline = queue_.timeline;
  EngineUse use(queue_, EngineUse::WhileClosing{});
  for (bool failed = false; !exiting();) {
    bool unused = !queue_.state.has_users();  // first: a user may yet submit
    if (failed || queue_.state.lost() || timeline.finished() >= timeline.submitted()) {
      if (unused) return true;
      std::this_thread::sleep_for(1ms);
      continue;
    }
    try {
      timeline.wait(use, timeline.submitted(), kCheckInterval);
    } catch (const std::exception&) {
      failed = true;
    }
  }
  return false;
}

void Cleanup::destroy_engine() noexcept {
  {
    EngineUse use(queue_, EngineUse::WhileClosing{});
    use.engine().drain();
    queue_.staging.close();
    queue_.timeline.forget_submissions();
    queue_.resources.destroy_all(use);
  }
  queue_.engine_.reset();
  Lock lock(mutex_);
  engine_destroyed_ = true;
  running_ = false;
  changed_.notify_all();
}

void Cleanup::register_for_exit(const std::shared_ptr<Queue>& queue) {
  OpenQueues& queues = per_process<OpenQueues>();
  std::lock_guard lock(queues.mutex);
  std::erase_if(queues.all, [](const auto& known) { return known.expired(); });
  queues.all.push_back(queue);
}

void Cleanup::close_all_at_exit() noexcept {
  OpenQueues& queues = per_process<OpenQueues>();
  std::lock_guard lock(queues.mutex);
  Clock::time_point end = Clock::now() + kPatienceAtExit;
  for (const auto& known : queues.all) {
    if (auto queue = known.lock()) {
      leak(*queue);  // if the GPU does not finish in time, nothing that it uses may be destroyed
      queue->cleanup.close(end - Clock::now());
    }
  }
  queues.exiting = true;
  for (const auto& known : queues.all) {
    if (auto queue = known.lock()) {
      Cleanup& cleanup = queue->cleanup;
      Lock waiting(cleanup.mutex_);
      cleanup.changed_.wait_for(waiting, 4 * kCheckInterval, [&] { return !cleanup.running_; });
    }
  }
}

}  // namespace gpulane
