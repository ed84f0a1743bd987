#include "runtime/scheduler/scheduler.h"

namespace gpulane {
namespace {

// Normal work goes first, but a background job gets a slice at least this long after its last one.
constexpr Clock::duration kLongestBackgroundWait = 4 * kSliceTime;

class Fence final : public Job {
  std::optional<Piece> prepare(const Turn&) override { return Piece{}; }
  void release(Serial) noexcept override {}
};

Uses all_uses(const Terms& terms) {
  Uses uses = terms.uses;
  if (terms.shared_uses) uses.insert(uses.end(), terms.shared_uses->begin(), terms.shared_uses->end());
  if (!terms.uses.empty()) normalize(uses);
  return uses;
}

}  // namespace

Scheduler::~Scheduler() {
  while (Job* job = jobs_.front()) {
    jobs_.remove(*job);
    std::exchange(job->self_, nullptr);
  }
}

std::shared_ptr<Job> Scheduler::make_fence(const Deadline& deadline) {
  std::shared_ptr<Job> fence = std::make_shared<Fence>();
  fence->terms.deadline = deadline;
  fence->terms.fence = true;
  fence->commit();
  return fence;
}

void Scheduler::enter(const std::shared_ptr<Job>& owner) {
  Job& job = *owner;
  if (unsubmitted_ && !job.terms.fence) {
    if (alone_) ordering_.join(*alone_, all_uses(alone_->terms));
    alone_ = nullptr;
    ordering_.join(job, all_uses(job.terms));
  }
  job.position_ = ++last_position_;
  job.self_ = owner;
  jobs_.push_back(job);
  if (job.terms.fence) {
    job.stage_ = Stage::in_driver;
    job.last_serial_ = submitted_;
    if (jobs_.front() == &job) end(job);
    return;
  }
  if (unsubmitted_++ == 0) alone_ = &job;
  kernels_ += job.terms.charge.has_value();
  Gate* gate = job.terms.gate.get();
  if (gate) gate->add_member(job);
  if (job.blocked() && gate && gate->entry == Gate::Entry::when_unblocked)
    return move_to(job, Stage::blocked);
  go_to_gate(job);
}

// The one place where a job changes stage, so that the lists and the counts always agree with it.
void Scheduler::move_to(Job& job, Stage stage) {
  auto moving = [&](Stage at) {
    return !job.terms.background && (at == Stage::ready || at == Stage::preparing || at == Stage::queued);
  };
  moving_ += moving(stage) - moving(job.stage_);
  if (job.list_) std::exchange(job.list_, nullptr)->remove(job);
  bool was_unsubmitted = job.stage_ < Stage::in_driver;
  job.stage_ = stage;

  if (stage == Stage::at_gate) {
    (job.list_ = &job.terms.gate->waiting_)->insert_by_position(job);
  } else if (stage == Stage::queued && !job.terms.background) {
    (job.list_ = &queued_)->insert_by_position(job);
  } else if (stage == Stage::queued) {
    (job.list_ = &queued_background_)->push_back(job);  // background jobs take turns
  } else if (stage == Stage::ready && job.delegated_) {
    (job.list_ = job.terms.heavy ? &ready_heavy_ : &ready_)->push_back(job);
  } else if (stage == Stage::paused) {
    (job.list_ = &paused_)->push_back(job);
  } else if (stage >= Stage::in_driver && was_unsubmitted) {
    --unsubmitted_;
    delegated_ -= job.delegated_;
    leave_ordering(job);
  }
}

void Scheduler::go_to_gate(Job& job) {
  if (!job.terms.gate) return move_to(job, Stage::ready);
  move_to(job, Stage::at_gate);
  open_gate(*job.terms.gate);
}

void Scheduler::open_gate(Gate& gate) {
  for (Job* job; (job = gate.waiting_.front()) && gate.has_room_for(*job);) {
    if (job->delegated_ && job->terms.deadline.is_set()) {
      Clock::time_point now = Clock::now();
      bool late = now >= job->terms.deadline.end() || gate.should_pass_over(*job, now);
      // Its caller hears of this at the deadline, and releases it then.
      if (late && job->decide(Job::Fate::withdrawn)) {
        end_later(*job);
        continue;
      }
    }
    gate.admit(*job);
    move_to(*job, Stage::ready);
  }
}

void Scheduler::queue_piece(Job& job) { move_to(job, job.blocked() ? Stage::held_back : Stage::queued); }

void Scheduler::resume(Job& job) { job.piece_ ? queue_piece(job) : move_to(job, Stage::ready); }

void Scheduler::after_piece(Job& job, Piece::Next next, Serial previous) {
  if (next == Piece::Next::none) {
    job.accepted_.store(true, std::memory_order_release);
    move_to(job, Stage::in_driver);
    return job.last_serial_ <= collected_ ? end(job) : end_passed_over();
  }
  if (next != Piece::Next::after_this) job.resume_after_ = next == Piece::Next::at_once ? 0 : previous;
  move_to(job, job.resume_after_ > collected_ ? Stage::paused : Stage::ready);
}

void Scheduler::leave_ordering(Job& job) {
  if (alone_ == &job) alone_ = nullptr;
  ordering_.leave(job, [&](Ordering::Ticket& ticket) {
    Job& next = static_cast<Job&>(ticket);
    if (next.stage_ == Stage::blocked)
      go_to_gate(next);
    else if (next.stage_ == Stage::held_back)
      queue_piece(next);
  });
}

void Scheduler::end_later(Job& job) {
  job.list_->remove(job);
  (job.list_ = &passed_over_)->push_back(job);
}

// Ending a job may make others miss their turn, and so on down a long line. They are ended in a loop.
void Scheduler::end(Job& job) {
  end_one(job);
  end_passed_over();
}

void Scheduler::end_passed_over() {
  for (;;) {
    if (Job* late = passed_over_.front()) {
      end_one(*late);
    } else if (Job* first = jobs_.front(); first && first->terms.fence) {
      end_one(*first);
    } else {
      return;
    }
  }
}

void Scheduler::end_one(Job& job) {
  std::shared_ptr<Job> keep = std::move(job.self_);
  job.ended_.store(true, std::memory_order_release);
  Gate* gate = job.terms.gate.get();
  if (gate) gate->remove_member(job);
  move_to(job, Stage::ended);
  jobs_.remove(job);
  kernels_ -= job.terms.charge.has_value();
  notify(job);
  if (gate) open_gate(*gate);
}

// Ends a job that is withdrawn or has failed, and that no thread is taking a step of.
void Scheduler::drop(Lock& lock, Job& job) {
  std::shared_ptr<Job> keep = job.self_;
  std::optional<Piece> piece = std::exchange(job.piece_, std::nullopt);
  if (job.stage_ < Stage::in_driver) {
    move_to(job, Stage::in_driver);  // it keeps its gate while the driver has a piece of it
    job.last_serial_ <= collected_ ? end(job) : end_passed_over();
  }
  notify(job);
  lock.without([&, last_serial = job.last_serial_] {
    piece.reset();
    release(job, last_serial);
    keep.reset();
  });
}

// Takes note of the submissions that the timeline knows to have finished.
void Scheduler::collect() {
  Serial finished = std::min(queue_->timeline.finished(), submitted_);
  if (collected_ >= finished) return;
  while (collected_ < finished) {
    auto [job, since] = running(++collected_);
    if (collected_ == background_serial_) {
      background_ended_ = Clock::now();
      job->piece_took(background_ended_ - since);
    } else if (collected_ < background_serial_ && background_serial_ > finished) {
      running(background_serial_).since = Clock::now();
    }
    if (job->stage_ == Stage::in_driver && job->last_serial_ == collected_) end(*job);
  }
  for (Job* next = paused_.front(); next;) {
    Job& job = *std::exchange(next, next->stage_link_.next);
    if (job.resume_after_ <= collected_) resume(job);
  }
}

Job* Scheduler::next_to_submit() const {
  if (submitting_) return nullptr;
  Job *normal = queued_.front(), *background = queued_background_.front();
  if (normal && !normal->piece_->submission.program) return normal;  // it needs no room
  if (submitted_ - collected_ == running_.size()) return nullptr;
  // The driver has one background piece at most, so normal work never waits behind more.
  if (!background || background_serial_ > collected_) return normal;
  bool idle = submitted_ == collected_ && moving_ == 0;
  return idle || Clock::now() - background_ended_ >= kLongestBackgroundWait ? background : normal;
}

// The last submission in the driver, of another job, that conflicts with a job of one use. 0 if there is
// none.
Serial Scheduler::last_conflict(const Job& job) const {
  const Use& use = job.terms.uses.front();
  for (Serial serial = submitted_; serial > collected_; --serial) {
    const Job& other = *running(serial).job;
    if (&other == &job) continue;
    if (other.terms.shared_uses && conflicts(use, *other.terms.shared_uses)) return serial;
    for (const Use& theirs : other.terms.uses) {
      if (conflicts(use, {&theirs, 1})) return serial;
    }
  }
  return 0;
}

Serial Scheduler::last_before_background() const {
  return background_serial_ > collected_ ? background_serial_ - 1 : submitted_;
}

bool Scheduler::reached(const Job& job, Until until) const {
  if (job.failure_ || (job.terms.setup_only && kernels_)) return true;
  return !job.withdrawn() && (job.stage_ == Stage::ended || (until == Until::accepted && job.accepted_));
}

void Scheduler::notify(Job& job) {
  if (job.sleepers_) job.changed_.notify_all();
  for (Until until : {Until::accepted, Until::finished}) {
    bool& subscribed = job.subscribed_[static_cast<size_t>(until)];
    if (!subscribed || !(reached(job, until) || job.withdrawn())) continue;
    subscribed = false;
    --subscriptions_;
    if (job.withdrawn() && !job.failure_) continue;
    notices_.push_back(notice_of(job, until));
    notice_arrived_.notify_one();
  }
}

}  // namespace gpulane
