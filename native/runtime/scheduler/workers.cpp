// Worker threads take the steps of delegated jobs, and one of them watches the GPU while anybody depends on
// it. Their number does not depend on how many graphs or callers there are, and an idle device has none.
#include <thread>

#include "base/thread.h"
#include "runtime/scheduler/scheduler.h"

namespace gpulane {
namespace {

// Light steps are taken one at a time, in order. Heavy ones have threads of their own, so that they hold up
// no small request.
constexpr size_t kMostHeavySteps = 2;
// Those, a light step, a slow submission, and the watcher.
constexpr size_t kMostWorkers = kMostHeavySteps + 3;
// A worker ends once it has had nothing to do for this many of kCheckInterval.
constexpr int kIdleIntervals = 10;
// A wait for the GPU may run out of memory this many times in a row before the device counts as lost.
constexpr int kMostFailedWaits = 20;
constexpr auto kPauseAfterFailedWait = std::chrono::milliseconds(5);

}  // namespace

Job* Scheduler::job_for_worker() const {
  Job* next = next_to_submit();
  if (next && next->delegated_ && (next->terms.slow_to_submit || !light_step_)) return next;
  if (!light_step_ && !ready_.empty()) return ready_.front();
  return heavy_steps_ < kMostHeavySteps ? ready_heavy_.front() : nullptr;
}

bool Scheduler::needs_watcher() const {
  return !watching_ && !abandoned_ && submitted_ > collected_ && (delegated_ || sleepers_);
}

void Scheduler::wake_threads() noexcept {
  if (queued_callers_) {
    if (Job* next = next_to_submit(); next && !next->delegated_) next->changed_.notify_all();
  }
  // A worker in a light step is back in a moment, and looks then.
  if ((!delegated_ && !sleepers_) || light_step_ || worker_called_) return;
  // Delegated jobs always have a worker, which drops them if the device closes.
  if (!job_for_worker() && !needs_watcher() && (workers_ || !delegated_)) return;
  if (idle_workers_) {
    worker_called_ = true;
    work_arrived_.notify_one();
  } else if (workers_ < kMostWorkers && start_thread([self = shared_from_this()] { self->run_worker(); })) {
    worker_called_ = true;
    ++workers_;
  }
}

void Scheduler::run_worker() noexcept {
  Lock lock(*this);
  int idle_intervals = 0, failed_waits = 0;
  while (idle_intervals < kIdleIntervals || (delegated_ && workers_ == 1)) {
    worker_called_ = false;
    try {
      // The engine is in use only while there is work, so that an idle worker does not hold up close().
      if (queue_->use([&](const EngineUse& use) { return work(lock, use); })) idle_intervals = 0;
      failed_waits = 0;
    } catch (const std::exception&) {
      // A job's own failure is handled in its step. This is the device's, or that of a wait for the GPU.
      Failure failure = Failure::current();
      if (failure.kind == ErrorKind::out_of_memory && ++failed_waits <= kMostFailedWaits) {
        lock.without([] { std::this_thread::sleep_for(kPauseAfterFailedWait); });
        continue;
      }
      if (failure.kind != ErrorKind::closed)
        failure = {ErrorKind::device_lost, queue_->state.lose(failure.message).what()};
      drop_all(lock, failure);
      break;
    }
    idle_intervals = sleep_until_called(lock) ? 0 : idle_intervals + 1;
  }
  --workers_;
}

// Returns false if kCheckInterval passes first.
bool Scheduler::sleep_until_called(Lock& lock) {
  ++idle_workers_;
  // Work may have fallen due since this worker last looked, so the worker that is called may be this one.
  bool called = lock.wait(work_arrived_, kCheckInterval, [&] { return worker_called_; });
  --idle_workers_;
  return called;
}

// Until there is nothing to do. Returns whether there was anything.
bool Scheduler::work(Lock& lock, const EngineUse& use) {
  for (bool worked = false;; worked = true) {
    queue_->state.check();
    collect();
    if (Job* job = job_for_worker()) {
      bool submits = job->stage_ == Stage::queued;
      bool light = submits ? !job->terms.slow_to_submit : !job->terms.heavy, heavy = !light && !submits;
      light_step_ |= light;
      heavy_steps_ += heavy;
      OnExit done{[&] {
        if (light) light_step_ = false;
        heavy_steps_ -= heavy;
      }};
      submits ? submit(lock, use, *job) : static_cast<void>(prepare(lock, use, *job));
    } else if (needs_watcher()) {
      watching_ = true;
      OnExit done{[&] { watching_ = false; }};
      lock.without([&, next = collected_ + 1] { queue_->timeline.wait(use, next, kCheckInterval); });
    } else {
      return worked;
    }
  }
}

// The device is closed or lost. Jobs that a thread is taking a step of fail in that step.
void Scheduler::drop_all(Lock& lock, const Failure& failure) {
  abandoned_ = true;
  // From the back, so that no job is let through a gate only to be dropped. Each drop releases the lock, so
  // the search starts again.
  for (Job* job = jobs_.back(); job;) {
    bool in_step = job->stage_ == Stage::preparing || job->stage_ == Stage::submitting;
    bool with_its_caller = job->stage_ < Stage::in_driver && !job->delegated_;
    if (in_step || with_its_caller || job->failure_) {
      job = job->arrival_link_.previous;
      continue;
    }
    job->failure_ = failure;
    drop(lock, *job);
    job = jobs_.back();
  }
}

}  // namespace gpulane
