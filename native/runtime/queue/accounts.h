// Where a device's time has gone.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <vector>

#include "runtime/queue/clock.h"

namespace gpulane {

// What a request or a single dispatch is counted as. Transfers and other work of gpulane's own have none.
struct Charge {
  uint32_t tag = 0;  // a small number; 0 is no tag
  uint32_t dispatches = 0;
  bool timed = false;
};

struct Counters {
  uint64_t submissions = 0;
  uint64_t dispatches = 0;
  double encode_s = 0;
  double submit_s = 0;
  double wait_s = 0;
  double gpu_s = 0;
  uint64_t timed_submissions = 0;
};

// Safe from any thread.
class Accounts {
 public:
  struct Report {
    Counters since_reset, lifetime;
    std::vector<double> gpu_s;  // by tag
  };

  Accounts(bool has_timestamps, bool free_timers)
      : has_timestamps_(has_timestamps), timing_(has_timestamps && free_timers) {}

  // Timestamps cost the GPU time. They stop after the first few submissions until someone asks for them, or
  // for a report: a script gets whole figures, and a service pays only if it looks.
  Charge charge(uint32_t tag, uint32_t dispatches) const {
    return {tag, dispatches, timing_ || (has_timestamps_ && submissions_ < kTimedUnasked)};
  }
  void start_timing() { timing_ = has_timestamps_; }

  // `charge` is null for work that has been counted already.
  void add_submission(const Charge* charge, Clock::duration encoding, Clock::duration submitting) noexcept;
  void add_gpu_time(uint32_t tag, double gpu_s);
  void add_wait(Clock::duration waited) { waited_ += waited.count(); }

  Report report(bool reset);

 private:
  static constexpr uint64_t kTimedUnasked = 64;

  const bool has_timestamps_;
  std::atomic<bool> timing_;
  std::atomic<uint64_t> submissions_ = 0;  // lifetime; read without the lock
  std::atomic<Clock::rep> waited_ = 0;     // since the last report
  std::mutex mutex_;
  Counters since_reset_, before_reset_;
  std::vector<double> gpu_s_;
};

}  // namespace gpulane
