// The submissions that the driver has. Each gets the next serial, and they finish in that order.
#pragma once

#include "runtime/queue/accounts.h"
#include "runtime/queue/resources.h"

namespace gpulane {

struct Submission {
  engine::Program* program = nullptr;
  Owned<engine::Program> one_off;  // `program`, if it is submitted only this once
  bool timed = false;
  std::optional<uint32_t> tag;  // that its timers are charged to
};

// Safe from any thread, except as said.
class Timeline {
 public:
  // amdgpu makes the 33rd outstanding submission wait in the kernel, where no timeout reaches it.
  static constexpr size_t kMostSubmissions = 16;

  // One thread at a time, while fewer than the most are unfinished. A failure leaves `submission` as it was.
  Serial submit(const EngineUse& use, Submission& submission);

  // Whether `serial` has finished, after waiting up to `timeout`. It asks the driver only if it must.
  // Nothing counts as finished until it has been checked to have run: else this throws a device_lost error.
  bool wait(const EngineUse& use, Serial serial, Clock::duration timeout);
  bool poll(const EngineUse& use) { return wait(use, submitted_, {}); }

  Serial submitted() const { return submitted_; }
  Serial finished() const { return finished_; }

  // When the device closes.
  void forget_submissions() { submissions_ = {}; }

 private:
  void finish_up_to(const EngineUse& use, Serial serial);

  std::atomic<Serial> submitted_ = 0, finished_ = 0;
  std::array<Submission, kMostSubmissions> submissions_;  // by serial, going round
  std::mutex finishing_;
  std::vector<engine::Interval> intervals_;  // kept, so that reading timers allocates nothing
};

}  // namespace gpulane
