// Polling for a moment before a wait blocks. Waking a sleeping core can take as long as a small request.
#pragma once

#include <algorithm>
#include <atomic>

#include "base/on_exit.h"
#include "runtime/queue/clock.h"

namespace gpulane {

// To save CPU time, it polls only while no other thread is waiting, and backs off exponentially when the work
// keeps taking longer than the polling. Safe from any thread.
class Spinner {
 public:
  explicit Spinner(Clock::duration longest) : longest_(longest) {}

  // May poll `done` for up to `allowed`. Returns true if `done` became true, and otherwise calls `block`.
  template <class Done, class Block>
  bool wait(Clock::duration allowed, Done done, Block block) {
    bool alone = ++waiters_ == 1;
    OnExit leave{[&] { --waiters_; }};
    if (auto length = std::min(longest_, allowed); alone && length.count() > 0) {
      if (skips_ > 0) {
        --skips_;
        return block();
      }
      bool finished = done();
      if (!finished) {
        for (auto end = Clock::now() + length; !finished && waiters_ == 1 && Clock::now() < end;)
          finished = done();
      }
      // One failed poll may be chance. Each further one doubles the number of waits that skip polling.
      misses_ = finished ? 0 : std::min(misses_ + 1, kMostMisses);
      skips_ = (1 << misses_) / 4;
      if (finished) return true;
    }
    return block();
  }

 private:
  static constexpr int kMostMisses = 8;

  const Clock::duration longest_;
  std::atomic<int> waiters_ = 0;
  int misses_ = 0, skips_ = 0;  // only for the thread that found no other waiting
};

}  // namespace gpulane
