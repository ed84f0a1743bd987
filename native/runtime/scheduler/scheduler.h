// One line for all the work of a device, whether threads or tasks ask for it.
//
// A job passes its gate, has a piece prepared, waits for the earlier jobs that conflict with it, and then for
// room in the driver. On an idle device the caller's own thread takes those steps. Once a job has to wait for
// others it is delegated to a few worker threads, and its caller only sleeps. So a caller can always leave,
// at its deadline or for a signal handler, and holds nobody up by doing so.
//
// One lock covers every job's place. It is never held while a job prepares a piece or a driver is called.
// scheduler.cpp moves jobs from stage to stage, steps.cpp prepares and submits a piece, callers.cpp is what
// the threads of callers do, and workers.cpp is what workers do.
#pragma once

#include "runtime/queue/spinner.h"
#include "runtime/scheduler/gate.h"

namespace gpulane {

// How long the GPU should take over one piece of a background job.
constexpr Clock::duration kSliceTime = std::chrono::milliseconds(4);

// Safe from any thread.
class Scheduler : public std::enable_shared_from_this<Scheduler> {
 public:
  // `spin` is how long a caller may poll before it blocks.
  Scheduler(Queue& queue, Clock::duration spin) : queue_(queue.shared_from_this()), spinner_(spin) {}
  ~Scheduler();

  // Puts a job in line and waits, within its deadline. After an exception, call withdraw().
  void run(const EngineUse& use, const std::shared_ptr<Job>& job, Until until);
  // Puts a job in line and returns at once. Unless it is `promised`, it can be withdrawn until its turn
  // comes.
  void start(const EngineUse& use, const std::shared_ptr<Job>& job, bool promised);
  // Says that a started job is to run whatever its deadline. Returns false if it has missed its turn already,
  // and throws if it has failed.
  bool promise(Job& job);
  void wait(const EngineUse& use, Job& job, Until until, const Deadline& deadline);
  // Whether wait() would return, or throw the job's failure, at once.
  bool poll(const EngineUse& use, Job& job, Until until);
  // Returns true if the job never runs; it then holds nothing, and uses the caller's memory no more.
  bool withdraw(Job& job) noexcept;
  // What the job's caller is waiting for, to complete "The wait for ...".
  std::string_view obstacle(Job& job);

  // A job that finishes when every job that came before it has ended.
  static std::shared_ptr<Job> make_fence(const Deadline& deadline);
  // For a fence that nobody will wait for again. Else a loop of short waits would pile them up.
  void forget_fence(Job& fence) noexcept;
  // Whether some job has yet to reach the driver, and whether some caller's kernel has yet to finish.
  bool has_unsubmitted_jobs();
  bool has_kernels(const EngineUse& use);

  // For callers that cannot block. Once the job gets that far, take_notices() gives this returned number.
  // Returns nothing if it is there already.
  std::optional<uint64_t> subscribe(Job& job, Until until);
  // One thread at a time. Waits up to `timeout` for a notice.
  std::vector<uint64_t> take_notices(const EngineUse& use, Clock::duration timeout);

  Queue& queue() const { return *queue_; }

 private:
  using Stage = Job::Stage;

  // Releasing it first wakes whichever thread can now take a step.
  class Lock {
   public:
    explicit Lock(Scheduler& scheduler) : scheduler_(scheduler), lock_(scheduler.mutex_) {}
    ~Lock() { scheduler_.wake_threads(); }

    // Calls `work` without the lock.
    template <class Work>
    auto without(Work work) {
      scheduler_.wake_threads();
      lock_.unlock();
      OnExit relock{[&] { lock_.lock(); }};
      return work();
    }
    // Whether it was notified in time.
    bool wait(std::condition_variable& changed, Clock::duration timeout) {
      scheduler_.wake_threads();
      return changed.wait_for(lock_, timeout) == std::cv_status::no_timeout;
    }
    // Whether `condition` came to hold in time.
    template <class Condition>
    bool wait(std::condition_variable& changed, Clock::duration timeout, Condition condition) {
      scheduler_.wake_threads();
      return changed.wait_for(lock_, timeout, condition);
    }

   private:
    Scheduler& scheduler_;
    std::unique_lock<std::mutex> lock_;
  };

  // A piece that the driver has.
  struct Running {
    Job* job = nullptr;
    Clock::time_point since;  // for a background piece: when the GPU could begin it
  };

  // scheduler.cpp. All are called with the lock held.
  void enter(const std::shared_ptr<Job>& job);
  void move_to(Job& job, Stage stage);
  void go_to_gate(Job& job);
  void open_gate(Gate& gate);
  void queue_piece(Job& job);
  void resume(Job& job);
  void after_piece(Job& job, Piece::Next next, Serial previous);
  void leave_ordering(Job& job);
  void end(Job& job);        // and every job that ends because of that
  void end_one(Job& job);    // only that one
  void end_later(Job& job);  // in the next end_passed_over()
  void end_passed_over();    // and the fences that have come to the front
  void drop(Lock& lock, Job& job);
  void collect();
  Job* next_to_submit() const;
  Serial last_conflict(const Job& job) const;
  Serial last_before_background() const;
  bool reached(const Job& job, Until until) const;
  void notify(Job& job);
  static uint64_t notice_of(const Job& job, Until until) {
    return 2 * job.position_ + (until == Until::finished);
  }
  Running& running(Serial serial) { return running_[serial % running_.size()]; }
  const Running& running(Serial serial) const { return running_[serial % running_.size()]; }

  // steps.cpp. Each releases the lock meanwhile.
  bool prepare(Lock& lock, const EngineUse& use, Job& job);
  void submit(Lock& lock, const EngineUse& use, Job& job);
  void handle_failure(Lock& lock, Job& job, Failure failure);
  static void release(Job& job, Serial last_serial) noexcept;

  // callers.cpp.
  void drive(Lock& lock, const EngineUse& use, Job& job, std::optional<Until> waits_until);
  bool take_own_step(Lock& lock, const EngineUse& use, Job& job, std::optional<Until> waits_until);
  void delegate(Job& job);
  void wait_locked(Lock& lock, const EngineUse& use, Job& job, Until until, const Deadline& deadline);
  bool wait_for_gpu(Lock& lock, const EngineUse& use, const Job& job, Serial serial, Clock::duration timeout,
                    bool may_spin);
  void poll_gpu(Lock& lock, const EngineUse& use);
  bool promise_locked(Job& job);
  std::string_view obstacle_locked(const Job& job) const;

  // workers.cpp.
  void wake_threads() noexcept;
  Job* job_for_worker() const;
  bool needs_watcher() const;
  void run_worker() noexcept;
  bool sleep_until_called(Lock& lock);
  bool work(Lock& lock, const EngineUse& use);
  void drop_all(Lock& lock, const Failure& failure);

  const std::shared_ptr<Queue> queue_;  // it does not keep the queue open
  Spinner spinner_;

  std::mutex mutex_;
  uint64_t last_position_ = 0;
  IntrusiveList<Job, Job::ByArrival> jobs_;  // all that have not ended
  size_t unsubmitted_ = 0;                   // those of them that are not wholly in the driver
  size_t delegated_ = 0;                     // those of them that workers take the steps of
  size_t moving_ = 0;   // normal jobs on their way to the driver, with nothing in the way
  size_t kernels_ = 0;  // jobs with a charge

  Ordering ordering_;
  // The only job that has yet to reach the driver. To save time, it joins `ordering_` only if another
  // arrives.
  Job* alone_ = nullptr;
  Job::List ready_, ready_heavy_, queued_, queued_background_, paused_, passed_over_;

  bool submitting_ = false;
  std::array<Running, Timeline::kMostSubmissions> running_;  // by serial, going round
  Serial submitted_ = 0, collected_ = 0;  // the latter has been seen to finish by collect()
  Serial background_serial_ = 0;          // of the last background piece
  Clock::time_point background_ended_;

  size_t workers_ = 0, idle_workers_ = 0, heavy_steps_ = 0;
  size_t sleepers_ = 0;         // threads that count on a worker to see the GPU finish
  size_t queued_callers_ = 0;   // threads that wait to submit their own piece
  bool light_step_ = false;     // a worker is taking a step that is not heavy
  bool watching_ = false;       // a worker is waiting for the GPU
  bool worker_called_ = false;  // one has been woken or started, and has yet to look for work
  bool abandoned_ = false;      // the device is closed or lost, so nobody watches what the driver still has
  std::condition_variable work_arrived_;

  size_t subscriptions_ = 0;
  std::vector<uint64_t> notices_;  // with room for one more for each subscription
  std::condition_variable notice_arrived_;
};

}  // namespace gpulane
