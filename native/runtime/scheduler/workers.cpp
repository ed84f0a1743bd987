// Worker threads take the steps of delegated jobs, and one of them watches the GPU while anybody depends on
// it. Their number does not depend on how many graphs or callers there are, and an idle device has none.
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

}  // namespace

Job* Scheduler::job_for_worker() const {
  Job* next = next_to_submit();
  if (next && next->delegated_ && (next->terms.slow_to_submit || !light_step_)) return next;
  if (!light_step_ && !ready_.empty()) return ready_.front();
  return heavy_steps_ < kMostHeavySteps ? ready_heavy_.front() : nullptr;
}

bool Scheduler::needs_watcher() const {
  return !watching_ && submitted_ > collected_ && (delegated_ || sleepers_);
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
  for (int idle_intervals = 0; idle_intervals < kIdleIntervals || (delegated_ && workers_ == 1);) {
    worker_called_ = false;
    try {
      // The engine is in use only while there is work, so that an idle worker does not hold up close().
      if (queue_->use([&](const EngineUse& use) { return work(lock, use); })) idle_intervals = 0;
    } catch (const std::exception&) {
      Failure failure = Failure::current();
      if (failure.kind != ErrorKind::closed)
        failure = {ErrorKind::device_lost, queue_->state.lose(failure.message).what()};
      drop_all(lock, failure);
      break;
    }
    ++idle_workers_;
    lock.wait(work_arrived_, kCheckInterval);
    --idle_workers_;
    ++idle_intervals;
    if (worker_called_) idle_intervals = 0;
  }
  --workers_;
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
  std::vector<std::shared_ptr<Job>> all;
  for (Job* job = jobs_.back(); job; job = job->arrival_link_.previous) all.push_back(job->self_);
  for (const std::shared_ptr<Job>& job : all) {
    bool in_step = job->stage_ == Stage::preparing || job->stage_ == Stage::submitting;
    if (in_step || job->stage_ == Stage::ended || (job->stage_ < Stage::in_driver && !job->delegated_))
      continue;
    if (!job->failure_) job->failure_ = failure;
    drop(lock, *job);
  }
  // No piece in the driver will be collected now, so nothing needs a watcher.
  watching_ = true;
}

}  // namespace gpulane
