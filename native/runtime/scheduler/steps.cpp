// The two steps of a job that take time. The thread that takes one has the job to itself meanwhile.
#include "runtime/scheduler/scheduler.h"

namespace gpulane {
namespace {

// How often a piece that must run is tried again when memory has run out, each time after the GPU has
// drained.
constexpr uint8_t kMostRetries = 3;

bool writes_for_later_jobs(const Terms& terms) {
  auto lasts = [](const Use& use) { return use.write && !use.scratch; };
  return std::ranges::any_of(terms.uses, lasts) ||
         (terms.shared_uses && std::ranges::any_of(*terms.shared_uses, lasts));
}

}  // namespace

void Scheduler::release(Job& job, Serial last_serial) noexcept {
  if (!job.released_.exchange(true)) job.release(last_serial);
}

// Returns false if the job has left this piece to a worker.
bool Scheduler::prepare(Lock& lock, const EngineUse& use, Job& job) {
  Turn turn{use, job.delegated_, job.terms.host_access && !job.blocked() && !last_conflict(job),
            job.last_serial_};
  move_to(job, Stage::preparing);
  std::optional<Piece> piece;
  try {
    lock.without([&] {
      Clock::time_point began = job.terms.charge ? Clock::now() : Clock::time_point{};
      piece = job.prepare(turn);
      if (job.terms.charge) job.encoding_ = (job.prepared_at_ = Clock::now()) - began;
      if (piece && !piece->submission.program && piece->next == Piece::Next::none)
        release(job, job.last_serial_);
    });
  } catch (const std::exception&) {
    handle_failure(lock, job, Failure::current());
    return true;
  }
  if (job.withdrawn()) {
    job.piece_ = std::move(piece);
    drop(lock, job);
    return true;
  }
  if (!piece) {
    move_to(job, Stage::ready);
    return false;
  }
  if (!piece->needs_caller && !job.accepted_) {
    job.accepted_.store(true, std::memory_order_release);
    notify(job);
  }
  if (piece->submission.program || piece->next == Piece::Next::after_this) {
    job.piece_ = std::move(piece);
    queue_piece(job);
  } else {
    job.begun_ = true;
    after_piece(job, piece->next, job.last_serial_);
  }
  return true;
}

void Scheduler::submit(Lock& lock, const EngineUse& use, Job& job) {
  Piece& piece = *job.piece_;
  const Piece::Next next = piece.next;
  if (!piece.submission.program) {
    job.resume_after_ = std::max(last_conflict(job), last_before_background());
    job.piece_.reset();
    return after_piece(job, next, 0);
  }
  const Deadline& deadline = job.terms.deadline;
  if (job.delegated_ && deadline.is_set() && Clock::now() >= deadline.end()) job.decide(Job::Fate::withdrawn);
  if (job.terms.without_effect ? job.withdrawn() : !job.commit()) return drop(lock, job);

  const std::optional<Charge>& charge = job.terms.charge;
  if (charge) piece.submission.tag = charge->tag;
  // If nothing came between, submitting begins when preparing ended. That saves a reading of the clock.
  bool at_once = !job.delegated_ && unsubmitted_ == 1 && !job.waited_;
  move_to(job, Stage::submitting);
  submitting_ = true;
  Serial serial = 0;
  Clock::time_point began, ended;
  try {
    lock.without([&] {
      queue_->state.check();
      if (charge) began = at_once && !job.terms.background ? job.prepared_at_ : Clock::now();
      serial = queue_->timeline.submit(use, piece.submission);
      if (charge) ended = Clock::now();
      if (next == Piece::Next::none) release(job, serial);
    });
  } catch (const std::exception&) {
    submitting_ = false;
    return handle_failure(lock, job, Failure::current());
  }
  submitting_ = false;
  if (charge) {
    const Charge* uncounted = std::exchange(job.counted_, true) ? nullptr : &*charge;
    queue_->accounts.add_submission(uncounted, job.encoding_, ended - began);
  }
  running(submitted_ = serial) = {&job, began};
  if (job.terms.background) background_serial_ = serial;
  job.piece_.reset();
  job.begun_ = true;
  job.retries_ = 0;
  job.resume_after_ = serial;
  Serial previous = std::exchange(job.last_serial_, serial);
  job.withdrawn() ? drop(lock, job) : after_piece(job, next, previous);
  collect();  // another thread may have seen it finish already
}

void Scheduler::handle_failure(Lock& lock, Job& job, Failure failure) {
  bool must_run = (job.promised_ || job.begun_) && !job.withdrawn();
  if (must_run && failure.kind == ErrorKind::out_of_memory && job.retries_++ < kMostRetries) {
    job.resume_after_ = submitted_;
    return submitted_ > collected_ ? move_to(job, Stage::paused) : resume(job);
  }
  // Its caller may never ask, and later work would then compute from a buffer that it should have written.
  bool corrupts = must_run && writes_for_later_jobs(job.terms) && (job.promised_ || !job.terms.fills_new) &&
                  failure.kind != ErrorKind::closed;
  if (failure.kind == ErrorKind::device_lost || corrupts) {
    const char* preface =
        failure.kind == ErrorKind::device_lost ? "" : "Work that had been accepted failed: ";
    failure = {ErrorKind::device_lost, queue_->state.lose(preface + failure.message).what()};
  }
  job.failure_ = std::move(failure);
  drop(lock, job);
}

}  // namespace gpulane
