#include "runtime/scheduler/gate.h"

namespace gpulane {

void Gate::add_member(const Job& job) {
  members_.store(members() + 1, std::memory_order_relaxed);
  newest_deadline_ = job.terms.deadline.end();
}

void Gate::admit(Job& job) {
  used_ += job.terms.weight;
  ++holders_;
  job.holds_gate_ = true;
  if (job.delegated_) job.admitted_at_ = Clock::now();
}

void Gate::remove_member(const Job& job) {
  members_.store(members() - 1, std::memory_order_relaxed);
  if (!job.holds_gate_) return;
  used_ -= job.terms.weight;
  --holders_;
  if (job.finished() && job.admitted_at_ != Clock::time_point{})
    service_times_[services_++ % service_times_.size()] = Clock::now() - job.admitted_at_;
}

bool Gate::should_pass_over(const Job& job, Clock::time_point now) const {
  if (members() - holders_ < 2) return false;
  auto times = service_times_;
  std::ranges::sort(times);
  // The median is 0 until three are known. Doubling it allows for jitter, and for the answer's way back.
  Clock::time_point safe = now + 2 * times[times.size() / 2];
  return job.terms.deadline.end() < safe && newest_deadline_ >= safe;
}

}  // namespace gpulane
