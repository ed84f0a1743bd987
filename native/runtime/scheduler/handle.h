// A caller's hold on a job. Dropping it withdraws a job that is not yet bound to run, and discards its
// results.
#pragma once

#include "runtime/scheduler/scheduler.h"

namespace gpulane {

// A job is begun by exactly one of run(), submit() and start(). If one of them throws, the job has been
// withdrawn unless committed() says otherwise. The other calls are safe from several threads at once.
class JobHandle {
 public:
  JobHandle() = default;
  // `owner` keeps the scheduler alive, and whatever the job's results are in.
  JobHandle(std::shared_ptr<const void> owner, Scheduler& scheduler, std::shared_ptr<Job> job)
      : owner_(std::move(owner)), scheduler_(&scheduler), job_(std::move(job)) {}
  JobHandle(JobHandle&&) = default;
  JobHandle& operator=(JobHandle&&) = delete;
  ~JobHandle();

  // These two wait, within the job's deadline: until it has finished, or has been accepted.
  void run(Outputs outputs = {});
  void submit();
  // This returns at once. Follow it with wait() and promise(), or with withdraw().
  void start();

  // A timeout or an interrupt ends only the wait.
  void wait(const Deadline& deadline, Outputs outputs = {});
  bool poll(Until until);
  // After start(), once the job has been accepted. It throws if the job has failed or has missed its turn.
  void promise();
  // Returns true if the job never runs. Either way it uses the caller's memory no more.
  bool withdraw() noexcept;
  // Withdraws the job if it can, and throws the error of its deadline.
  [[noreturn]] void expire();
  bool committed() const { return job_->committed(); }

  std::optional<uint64_t> subscribe(Until until) { return scheduler_->subscribe(*job_, until); }
  const Deadline& deadline() const { return job_->terms.deadline; }
  Queue& queue() const { return scheduler_->queue(); }

 private:
  template <class Work>
  void begin(Work work);
  template <class Wait>
  void receive(const EngineUse& use, Outputs outputs, Wait wait);

  std::shared_ptr<const void> owner_;
  Scheduler* scheduler_ = nullptr;
  std::shared_ptr<Job> job_;
};

// A job that finishes when every job that came before it has ended.
JobHandle make_fence(const std::shared_ptr<Scheduler>& scheduler, const Deadline& deadline,
                     bool counts_waits = true);

// Waits for earlier uploads and clears. Returns early if there is a caller's kernel, or one arrives, since
// they could be queued behind it.
void wait_for_setup(const std::shared_ptr<Scheduler>& scheduler);

}  // namespace gpulane
