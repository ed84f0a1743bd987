// What ends a wait early. Every wait blocks for a short time, checks its Deadline, and blocks again.
#pragma once

#include <optional>
#include <string_view>

#include "runtime/queue/clock.h"

namespace gpulane {

// How long a waiter may take to notice Ctrl-C, a loss or close().
constexpr Clock::duration kCheckInterval = std::chrono::milliseconds(50);

// `check` runs on each waiting caller's thread at that interval, with no lock held. It may use the runtime,
// as a signal handler does. It ends the wait by throwing.
void set_interrupt_check(void (*check)());

class Deadline {
 public:
  Deadline() = default;
  explicit Deadline(double timeout_s);

  bool is_set() const { return end_ != Clock::time_point::max(); }
  Clock::time_point end() const { return end_; }
  // How long to block next; zero once the time is up.
  Clock::duration next_block() const;
  // Throws if the wait for `what` must end.
  void check(std::string_view what) const;
  [[noreturn]] void expire(std::string_view what) const;

 private:
  double timeout_s_ = 0;
  Clock::time_point end_ = Clock::time_point::max();
};

}  // namespace gpulane
