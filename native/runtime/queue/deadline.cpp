#include "runtime/queue/deadline.h"

#include <algorithm>
#include <atomic>

#include "base/error.h"

namespace gpulane {
namespace {

constexpr double kLongestTimeout = 1e9;  // seconds; more would overflow the clock

std::atomic<void (*)()> interrupt_check;

}  // namespace

void set_interrupt_check(void (*check)()) { interrupt_check = check; }

Deadline::Deadline(double timeout_s) : timeout_s_(timeout_s) {
  if (timeout_s > kLongestTimeout) return;
  end_ = Clock::now() + std::chrono::ceil<Clock::duration>(std::chrono::duration<double>(timeout_s));
}

Clock::duration Deadline::next_block() const {
  return is_set() ? std::clamp<Clock::duration>(end_ - Clock::now(), {}, kCheckInterval) : kCheckInterval;
}

void Deadline::check(std::string_view what) const {
  if (is_set() && Clock::now() >= end_) expire(what);
  if (auto check = interrupt_check.load()) check();
}

void Deadline::expire(std::string_view what) const {
  fail(ErrorKind::timeout, "The wait for ", what, " ran past timeout_s=", timeout_s_, ".");
}

}  // namespace gpulane
