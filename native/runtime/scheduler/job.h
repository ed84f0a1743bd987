// One call's work: a request, a single dispatch, a read or a write. A job goes to the driver in one or more
// pieces. It says what each piece is, and the scheduler decides when, and on which thread.
#pragma once

#include "runtime/queue/failure.h"
#include "runtime/queue/queue.h"
#include "runtime/scheduler/job_list.h"
#include "runtime/scheduler/ordering.h"

namespace gpulane {

class Gate;

using Outputs = std::span<const std::span<std::byte>>;

// What the scheduler must know of a job before it starts.
struct Terms {
  std::shared_ptr<const Uses> shared_uses;  // normalized; those that many jobs have in common
  Uses uses;
  std::shared_ptr<Gate> gate;  // the job holds `weight` of it from before its first piece until it ends
  uint64_t weight = 1;
  Deadline deadline;             // the job is not started after it
  std::optional<Charge> charge;  // a caller's kernels have one; transfers and setup do not
  bool background = false;       // only with a charge
  bool fence = false;            // it has no piece, and ends once every earlier job has
  bool setup_only = false;       // of a fence: the wait for it also ends once there is a job with a charge
  bool fills_new = false;        // it writes a buffer that its caller gets only if the job is accepted
  bool counts_waits = true;      // in the accounts; a wait for it may then also poll
  bool host_access = false;      // the host may read or write its one buffer in place
  bool without_effect = false;   // it may be withdrawn even after it has started
  bool heavy = false;            // preparing a piece may take a millisecond or more
  bool slow_to_submit = false;   // likewise for submitting one
};

struct Piece {
  // When the job's next piece may be prepared.
  enum class Next {
    none,            // this is the last
    at_once,         // as soon as this one has been submitted
    after_previous,  // once the piece before this one has finished
    after_this,      // without a program: once the work submitted ahead of it has finished
  };

  Submission submission;  // it has no program if the host did all there was to do
  Next next = Next::none;
  bool needs_caller = false;  // whether later pieces still read or write the caller's memory
};

// What a job is told when it is to prepare a piece.
struct Turn {
  const EngineUse& use;
  bool on_worker = false;  // else it is on the caller's thread, which must not pay for others' work
  bool exclusive = false;  // with host_access: no unfinished job ahead of it conflicts with it
  Serial previous = 0;     // of its last piece
};

// What a caller may wait for.
enum class Until {
  accepted,  // the job no longer needs the caller's memory, and will run without the caller
  finished,
};

class Job : private Ordering::Ticket {
 public:
  Job() = default;
  Job(const Job&) = delete;
  virtual ~Job() = default;

  Terms terms;

  // Its place in the order of arrival, from 1.
  uint64_t position() const { return position_; }
  // Whether it has run or will: it can no longer be withdrawn.
  bool committed() const { return fate_ == Fate::committed; }
  bool accepted() const { return accepted_; }
  bool withdrawn() const { return fate_ == Fate::withdrawn; }
  // Whether the scheduler is done with it, for any reason. It then holds no gate.
  bool ended() const { return ended_; }
  // Whether it has ended with all of its work done.
  bool finished() const { return ended_ && !withdrawn() && !failure_; }

  // Results go to `outputs` in deliver(). Between expect() and stop_expecting() another thread may put them
  // there, in which case stop_expecting() returns true.
  virtual void expect(Outputs) {}
  virtual bool stop_expecting() { return false; }
  // Once it has finished. Of several calls, only the first copies. With `expecting`, it stops expecting too.
  virtual void deliver(const EngineUse&, Outputs, bool /*expecting*/) {}
  // Its caller has stopped waiting, and it is committed. Returns false if it still needs the caller's memory.
  virtual bool let_caller_go() noexcept { return true; }
  // Nobody will ask for its results.
  virtual void discard_results() noexcept {}

 protected:
  // Does the host's work for the next piece, with no lock held. Returning nothing leaves it to a worker.
  // After an exception it may be called again.
  virtual std::optional<Piece> prepare(const Turn& turn) = 0;
  // The caller is going on before the job has been accepted. The job copies what it may of the caller's
  // memory.
  virtual void copy_from_caller() {}
  // For a background job, under the scheduler's lock: how long its oldest unfinished piece took.
  virtual void piece_took(Clock::duration) noexcept {}
  // Lets go of all that it held in order to run. Called once, with no lock held, when its last piece is in
  // the driver or it never will be. The GPU may use those things until `last_serial`.
  virtual void release(Serial last_serial) noexcept = 0;

  // Calls `work`, which uses the caller's memory, unless the job has been withdrawn. Withdrawing waits for
  // it.
  template <class Work>
  void with_caller_memory(Work work) {
    std::lock_guard lock(caller_memory_);
    if (!withdrawn()) work();
  }
  // Inside prepare().
  const std::shared_ptr<Job>& shared() const { return self_; }
  std::mutex& caller_memory() { return caller_memory_; }
  // Call it before a change that cannot be undone. False if the job has been withdrawn.
  bool commit() { return decide(Fate::committed); }

 private:
  friend class Scheduler;
  friend class Gate;

  enum class Fate : uint8_t { undecided, committed, withdrawn };
  enum class Stage : uint8_t {
    unstarted,
    blocked,     // waits for earlier jobs that conflict with it, before it asks at its gate
    at_gate,     // waits for room there
    ready,       // its next piece may be prepared
    preparing,   // a thread is inside prepare()
    held_back,   // has a piece, which waits for earlier jobs that conflict with it
    queued,      // has a piece, which waits for room in the driver
    submitting,  // a thread is giving that to the driver
    paused,      // waits for `resume_after_`
    in_driver,   // all of its pieces are
    ended,
  };
  struct ByStage {
    static Link<Job>& of(Job& job) { return job.stage_link_; }
  };
  struct ByArrival {
    static Link<Job>& of(Job& job) { return job.arrival_link_; }
  };
  using List = IntrusiveList<Job, ByStage>;

  bool decide(Fate fate) {
    Fate before = Fate::undecided;
    return fate_.compare_exchange_strong(before, fate) || before == fate;
  }

  std::atomic<Fate> fate_ = Fate::undecided;
  std::atomic<bool> accepted_ = false, ended_ = false, released_ = false;
  std::mutex caller_memory_;

  // The scheduler's lock covers the rest.
  Stage stage_ = Stage::unstarted;
  bool delegated_ = false;  // workers take its steps; until then, only its caller does
  bool promised_ = false;   // its caller has been told that it will run
  bool begun_ = false;      // a piece of it has been submitted, or done by the host
  bool counted_ = false;    // it is in the accounts
  bool holds_gate_ = false;
  bool waited_ = false;               // its caller has had to wait for another job
  uint8_t retries_ = 0;               // of its current piece
  uint32_t sleepers_ = 0;             // threads that wait on `changed_`
  std::array<bool, 2> subscribed_{};  // by Until
  uint64_t position_ = 0;
  Serial last_serial_ = 0, resume_after_ = 0;
  Clock::duration encoding_{};
  Clock::time_point admitted_at_, prepared_at_;
  Link<Job> stage_link_, arrival_link_;
  List* list_ = nullptr;       // that stage_link_ is in
  std::shared_ptr<Job> self_;  // until it ends
  std::optional<Piece> piece_;
  std::optional<Failure> failure_;
  std::condition_variable changed_;
};

}  // namespace gpulane
