// What the thread of a caller does: it takes its own job's steps while nothing is in the way, and else waits.
#include "runtime/scheduler/scheduler.h"

namespace gpulane {
namespace {

using namespace std::chrono_literals;

// A submission takes microseconds, so a caller waits this long for another thread's before it delegates.
constexpr auto kPatienceForSubmitter = 1ms;
// A caller that must not block takes no further step after this long.
constexpr auto kLongestStart = 200us;
// The thread that takes notices waits in the driver itself for this long, which saves a worker's wake-up.
constexpr auto kOwnWatch = 1ms;

}  // namespace

void Scheduler::run(const EngineUse& use, const std::shared_ptr<Job>& job, Until until) {
  Lock lock(*this);
  enter(job);
  drive(lock, use, *job, until);
  delegate(*job);
  wait_locked(lock, use, *job, until, job->terms.deadline);
  if (until == Until::accepted) promise_locked(*job);
}

void Scheduler::start(const EngineUse& use, const std::shared_ptr<Job>& job, bool promised) {
  Lock lock(*this);
  enter(job);
  drive(lock, use, *job, std::nullopt);
  if (job->failure_) job->failure_->raise();
  if (!job->accepted_) lock.without([&] { job->copy_from_caller(); });
  delegate(*job);
  if (promised) promise_locked(*job);
}

// Takes the job's steps until another job is in the way, or until it is time to look for a signal. A signal
// handler may wait for this job, so it must have been delegated before one runs.
void Scheduler::drive(Lock& lock, const EngineUse& use, Job& job, std::optional<Until> waits_until) {
  std::optional<Clock::time_point> end;
  for (bool polled = false; job.stage_ < Stage::in_driver;) {
    // The GPU may have finished some work with nobody looking. It is asked once, and only if that could help.
    bool stale = submitted_ > collected_ && !polled;
    if (stale && job.stage_ == Stage::ready && job.terms.host_access && last_conflict(job)) {
      poll_gpu(lock, use);
      polled = true;
    } else if (!take_own_step(lock, use, job, waits_until)) {
      if (!stale) return;
      poll_gpu(lock, use);
      polled = job.waited_ = true;
    } else if (job.begun_ && job.stage_ < Stage::in_driver) {
      Clock::time_point now = Clock::now();
      if (!end)
        end = std::min(job.terms.deadline.end(), now + (waits_until ? kCheckInterval : kLongestStart));
      if (now >= *end) return;
    }
  }
}

// Returns false if the job cannot go on for now.
bool Scheduler::take_own_step(Lock& lock, const EngineUse& use, Job& job, std::optional<Until> waits_until) {
  if (job.stage_ == Stage::ready) return prepare(lock, use, job);
  if (job.stage_ == Stage::paused) {
    if (!waits_until || reached(job, *waits_until)) return false;
    return wait_for_gpu(lock, use, job, job.resume_after_, job.terms.deadline.next_block(), true);
  }
  if (job.stage_ != Stage::queued) return false;
  if (job.terms.slow_to_submit && (!waits_until || job.terms.deadline.is_set())) return false;
  if (submitting_ && !job.waited_) {
    job.waited_ = true;
    ++job.sleepers_;
    ++queued_callers_;
    lock.wait(job.changed_,
              std::min<Clock::duration>(kPatienceForSubmitter, job.terms.deadline.next_block()));
    --queued_callers_;
    --job.sleepers_;
  }
  if (next_to_submit() != &job) return false;
  submit(lock, use, job);
  return true;
}

void Scheduler::delegate(Job& job) {
  if (job.delegated_ || job.stage_ >= Stage::in_driver) return;
  job.delegated_ = true;
  ++delegated_;
  if (job.stage_ == Stage::ready) move_to(job, Stage::ready);  // into the workers' list
}

bool Scheduler::promise(Job& job) {
  Lock lock(*this);
  if (job.failure_) job.failure_->raise();
  return promise_locked(job);
}

bool Scheduler::promise_locked(Job& job) {
  if (job.failure_ || job.terms.without_effect || !job.commit()) return false;
  job.promised_ = true;
  if (job.terms.charge && !std::exchange(job.counted_, true))
    queue_->accounts.add_submission(&*job.terms.charge, {}, {});
  delegate(job);
  return true;
}

bool Scheduler::withdraw(Job& job) noexcept {
  if (job.ended() && job.released_) return job.withdrawn();
  if (queue_->state.inherited()) return false;
  {
    Lock lock(*this);
    if (!job.decide(Job::Fate::withdrawn)) {
      promise_locked(job);
      return false;
    }
    // A worker that is taking a step of it drops it afterwards.
    bool in_step = job.stage_ == Stage::preparing || job.stage_ == Stage::submitting;
    if (!in_step && job.stage_ != Stage::unstarted) drop(lock, job);
  }
  std::lock_guard wait_for_copying(job.caller_memory_);
  return true;
}

void Scheduler::wait(const EngineUse& use, Job& job, Until until, const Deadline& deadline) {
  Lock lock(*this);
  wait_locked(lock, use, job, until, deadline);
}

void Scheduler::wait_locked(Lock& lock, const EngineUse& use, Job& job, Until until,
                            const Deadline& deadline) {
  collect();
  for (bool first = true; !reached(job, until); first = false) {
    bool progressed = false;
    if (job.stage_ == Stage::in_driver && job.last_serial_ > collected_) {
      progressed = wait_for_gpu(lock, use, job, job.last_serial_, deadline.next_block(), first);
    } else {
      Clock::time_point began = Clock::now();
      ++job.sleepers_;
      ++sleepers_;
      progressed = lock.wait(job.changed_, deadline.next_block());
      --sleepers_;
      --job.sleepers_;
      if (job.terms.counts_waits) queue_->accounts.add_wait(Clock::now() - began);
      if (!progressed && !watching_) poll_gpu(lock, use);  // no worker is free to watch
    }
    if (progressed || reached(job, until)) continue;
    if (delegated_ && !workers_)
      fail(ErrorKind::out_of_memory,
           "The system could not start a thread for work that has to wait its turn.");
    lock.without([&, what = obstacle_locked(job)] {
      queue_->state.check();
      deadline.check(what);
    });
  }
  if (queue_->state.lost()) queue_->state.check();  // a lost device may report work as done
  if (job.failure_) job.failure_->raise();
}

bool Scheduler::wait_for_gpu(Lock& lock, const EngineUse& use, const Job& job, Serial serial,
                             Clock::duration timeout, bool may_spin) {
  bool finished = lock.without([&] {
    Timeline& timeline = queue_->timeline;
    if (!job.terms.counts_waits) return timeline.wait(use, serial, timeout);
    Clock::time_point began = Clock::now();
    OnExit count{[&] { queue_->accounts.add_wait(Clock::now() - began); }};
    return spinner_.wait(
        may_spin ? timeout : Clock::duration{}, [&] { return timeline.wait(use, serial, {}); },
        [&] { return timeline.wait(use, serial, std::max(timeout - (Clock::now() - began), {})); });
  });
  collect();
  return finished;
}

void Scheduler::poll_gpu(Lock& lock, const EngineUse& use) {
  if (submitted_ > collected_) lock.without([&] { queue_->timeline.poll(use); });
  collect();
}

bool Scheduler::poll(const EngineUse& use, Job& job, Until until) {
  Lock lock(*this);
  if (!reached(job, until) && job.stage_ >= Stage::in_driver) poll_gpu(lock, use);
  return reached(job, until);
}

std::string_view Scheduler::obstacle(Job& job) {
  Lock lock(*this);
  return obstacle_locked(job);
}

std::string_view Scheduler::obstacle_locked(const Job& job) const {
  if (job.stage_ == Stage::blocked || job.stage_ == Stage::held_back)
    return "the GPU to take earlier work on the same buffers";
  return job.terms.gate && !job.holds_gate_ ? std::string_view(job.terms.gate->description) : "the GPU";
}

void Scheduler::forget_fence(Job& fence) noexcept {
  if (fence.ended()) return;
  Lock lock(*this);
  if (fence.stage_ == Stage::in_driver) end(fence);
}

bool Scheduler::has_unsubmitted_jobs() {
  Lock lock(*this);
  return unsubmitted_ != 0;
}

bool Scheduler::has_kernels(const EngineUse& use) {
  Lock lock(*this);
  if (kernels_) poll_gpu(lock, use);
  return kernels_ != 0;
}

std::optional<uint64_t> Scheduler::subscribe(Job& job, Until until) {
  Lock lock(*this);
  if (reached(job, until)) return std::nullopt;
  if (bool& subscribed = job.subscribed_[static_cast<size_t>(until)]; !subscribed && !job.withdrawn()) {
    if (size_t most = notices_.size() + subscriptions_ + 1; most > notices_.capacity())
      notices_.reserve(2 * most);
    subscribed = true;
    if (subscriptions_++ == 0) notice_arrived_.notify_one();
  }
  return notice_of(job, until);
}

std::vector<uint64_t> Scheduler::take_notices(const EngineUse& use, Clock::duration timeout) {
  Lock lock(*this);
  if (notices_.empty() && !subscriptions_) lock.wait(notice_arrived_, timeout);
  collect();
  Clock::time_point began = Clock::now();
  bool waits = notices_.empty() && subscriptions_;
  if (notices_.empty() && subscriptions_ && !watching_ && !delegated_ && submitted_ > collected_) {
    lock.without([&, next = collected_ + 1] { queue_->timeline.wait(use, next, kOwnWatch); });
    collect();
  }
  if (notices_.empty() && subscriptions_) {
    ++sleepers_;
    lock.wait(notice_arrived_, timeout);
    --sleepers_;
    if (notices_.empty() && !watching_) poll_gpu(lock, use);  // no worker is free to watch
  }
  if (waits) queue_->accounts.add_wait(Clock::now() - began);
  std::vector<uint64_t> taken = notices_;
  notices_.clear();
  return taken;
}

}  // namespace gpulane
