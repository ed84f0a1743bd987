#include "runtime/queue/timeline.h"

#include "runtime/queue/queue.h"

namespace gpulane {

Serial Timeline::submit(const EngineUse& use, Submission& submission) {
  Serial serial = use.engine().submit(*submission.program, submission.timed);
  submissions_[serial % kMostSubmissions] = std::move(submission);
  submitted_.store(serial, std::memory_order_release);
  return serial;
}

bool Timeline::wait(const EngineUse& use, Serial serial, Clock::duration timeout) {
  if (finished_ >= serial) return true;
  Serial reached = use.engine().wait(serial, timeout);
  // The driver may finish a submission before submit() has stored it.
  finish_up_to(use, std::min<Serial>(reached, submitted_));
  return finished_ >= serial;
}

void Timeline::finish_up_to(const EngineUse& use, Serial serial) {
  while (finished_ < serial) {
    std::unique_lock lock(finishing_);
    Serial next = finished_ + 1;
    if (next > serial) return;
    Submission& submission = submissions_[next % kMostSubmissions];
    if (use.queue.executes && !submission.program->ran_to_end()) {
      fail(ErrorKind::device_lost,
           "The driver reported work as finished that the GPU did not run, as it does after a GPU reset.");
    }
    if (submission.timed && submission.tag) {
      submission.program->read_timers(intervals_);
      for (const engine::Interval& interval : intervals_)
        use.queue.accounts.add_gpu_time(*submission.tag, interval.duration_s);
    }
    Owned<engine::Program> one_off = std::move(submission.one_off);
    finished_.store(next, std::memory_order_release);
    lock.unlock();
    one_off.destroy_now(use, use.queue.resources);
  }
}

}  // namespace gpulane
