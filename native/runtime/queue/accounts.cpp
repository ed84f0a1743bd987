#include "runtime/queue/accounts.h"

namespace gpulane {

void Accounts::add_submission(const Charge* charge, Clock::duration encoding,
                              Clock::duration submitting) noexcept {
  std::lock_guard lock(mutex_);
  since_reset_.encode_s += seconds(encoding);
  since_reset_.submit_s += seconds(submitting);
  if (!charge) return;
  submissions_.store(before_reset_.submissions + ++since_reset_.submissions, std::memory_order_relaxed);
  since_reset_.timed_submissions += charge->timed;
  since_reset_.dispatches += charge->dispatches;
}

void Accounts::add_gpu_time(uint32_t tag, double gpu_s) {
  std::lock_guard lock(mutex_);
  if (tag >= gpu_s_.size()) gpu_s_.resize(tag + 1);
  gpu_s_[tag] += gpu_s;
  since_reset_.gpu_s += gpu_s;
}

Accounts::Report Accounts::report(bool reset) {
  start_timing();
  std::lock_guard lock(mutex_);
  since_reset_.wait_s += seconds(Clock::duration(waited_.exchange(0)));
  const Counters &a = before_reset_, &b = since_reset_;
  Report report{b,
                {a.submissions + b.submissions, a.dispatches + b.dispatches, a.encode_s + b.encode_s,
                 a.submit_s + b.submit_s, a.wait_s + b.wait_s, a.gpu_s + b.gpu_s,
                 a.timed_submissions + b.timed_submissions},
                gpu_s_};
  if (reset) {
    before_reset_ = report.lifetime;
    since_reset_ = {};
  }
  return report;
}

}  // namespace gpulane
