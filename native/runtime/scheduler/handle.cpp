#include "runtime/scheduler/handle.h"

#include <thread>

namespace gpulane {

JobHandle::~JobHandle() {
  if (!job_ || queue().state.inherited()) return;
  if (job_->terms.fence) {
    scheduler_->forget_fence(*job_);
    return;
  }
  job_->discard_results();
  if (!job_->committed() || !job_->accepted()) withdraw();
}

bool JobHandle::withdraw() noexcept {
  if (queue().state.inherited()) return false;
  if (scheduler_->withdraw(*job_)) return true;
  // With no memory for a copy, the only safe thing is to stay until the job is done with the caller's.
  while (!job_->accepted() && !job_->ended() && !job_->let_caller_go())
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  return false;
}

template <class Work>
void JobHandle::begin(Work work) {
  try {
    queue().use(work);
  } catch (...) {
    withdraw();
    throw;
  }
}

template <class Wait>
void JobHandle::receive(const EngineUse& use, Outputs outputs, Wait wait) {
  job_->expect(outputs);
  try {
    wait();
  } catch (const Error& error) {
    // Results that arrived in the last moment are in `outputs`, so the wait must not be said to have failed.
    if (!job_->stop_expecting() || error.kind != ErrorKind::timeout) throw;
    return job_->deliver(use, outputs, false);
  } catch (...) {
    job_->stop_expecting();
    throw;
  }
  job_->deliver(use, outputs, true);
}

void JobHandle::run(Outputs outputs) {
  begin([&](const EngineUse& use) {
    receive(use, outputs, [&] { scheduler_->run(use, job_, Until::finished); });
  });
}

void JobHandle::submit() {
  begin([&](const EngineUse& use) {
    // A job that has a place at its gate is not kept waiting for earlier work on its buffers.
    const Terms& terms = job_->terms;
    bool has_place = terms.gate && terms.gate->entry == Gate::Entry::when_unblocked &&
                     terms.gate->members() < terms.gate->capacity;
    if (has_place) return scheduler_->start(use, job_, true);
    scheduler_->run(use, job_, Until::accepted);
  });
}

void JobHandle::start() {
  begin([&](const EngineUse& use) { scheduler_->start(use, job_, false); });
}

void JobHandle::wait(const Deadline& deadline, Outputs outputs) {
  queue().use([&](const EngineUse& use) {
    receive(use, outputs, [&] { scheduler_->wait(use, *job_, Until::finished, deadline); });
  });
}

bool JobHandle::poll(Until until) {
  return queue().use([&](const EngineUse& use) { return scheduler_->poll(use, *job_, until); });
}

void JobHandle::promise() {
  queue().state.check();  // a task is also woken by the end of the device
  if (!scheduler_->promise(*job_)) expire();
}

void JobHandle::expire() {
  std::string_view what = scheduler_->obstacle(*job_);
  withdraw();
  deadline().expire(what);
}

JobHandle make_fence(const std::shared_ptr<Scheduler>& scheduler, const Deadline& deadline,
                     bool counts_waits) {
  std::shared_ptr<Job> fence = Scheduler::make_fence(deadline);
  fence->terms.counts_waits = counts_waits;
  return {scheduler, *scheduler, std::move(fence)};
}

void wait_for_setup(const std::shared_ptr<Scheduler>& scheduler) {
  if (scheduler->queue().use([&](const EngineUse& use) { return scheduler->has_kernels(use); })) return;
  std::shared_ptr<Job> fence = Scheduler::make_fence({});
  fence->terms.setup_only = true;
  JobHandle(scheduler, *scheduler, std::move(fence)).run();
}

}  // namespace gpulane
