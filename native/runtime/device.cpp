#include "runtime/device.h"

#include "runtime/graph/guards.h"
#include "runtime/graph/recorder.h"
#include "runtime/kernels/copy_steps.h"
#include "runtime/kernels/step_job.h"
#include "runtime/scheduler/recycling.h"

namespace gpulane {
namespace {

std::shared_ptr<StepJob> job_for(const ByteOperation& operation, Queue& queue, const Deadline& deadline) {
  auto job = std::make_shared<StepJob>(queue);
  for (Step& step : operation.steps(*job)) job->add(std::move(step));
  job->terms.deadline = deadline;
  return job;
}

}  // namespace

JobHandle Device::dispatch(const Call& call, uint32_t tag, const Deadline& deadline) {
  queue->state.check();
  if (call.extent.buffer) {
    // Counts on the GPU need a guard, and its verdict read back: that is a graph.
    StepJob unused(*queue);
    make_step(call, *queue, 0, unused);
    count_guard(*kernels, false, deadline);  // the recorder would wait for the compile with no deadline
    Recorder recorder(shared_from_this(), /*single_use=*/true);
    recorder.dispatch(call, std::nullopt);
    return recorder.build({.max_in_flight = 1, .single_use = true})->request({}, tag, deadline);
  }
  auto job = std::allocate_shared<StepJob>(RecyclingAllocator<StepJob>(), *queue);
  job->add(make_step(call, *queue, 0, *job));
  job->terms.charge = queue->accounts.charge(tag, 1);
  job->terms.deadline = deadline;
  return transfers.enqueue(std::move(job));
}

JobHandle Device::copy(const Slice& from, const Slice& to, const Deadline& deadline) {
  queue->state.check();
  return transfers.enqueue(
      job_for(ByteOperation::copy(*kernels, *queue, 0, from, to, false, deadline), *queue, deadline));
}

JobHandle Device::fill(const Slice& to, std::span<const std::byte> item) {
  queue->state.check();
  return transfers.enqueue(job_for(ByteOperation::fill(*kernels, *queue, 0, to, item, false), *queue, {}));
}

}  // namespace gpulane
