// A Metal command buffer is good for one submission, so a program encodes its commands anew each time:
// into one command buffer, or, to time parts of them exactly, into one for each timer and each gap.
#pragma once

#include "engines/metal/queue.h"

namespace gpulane::engine::metal {

class MetalProgram final : public Program {
 public:
  explicit MetalProgram(std::span<const Command> commands) : commands_(commands.begin(), commands.end()) {}

  Serial submit(Queue& queue, bool timed);
  // Metal itself reports a command buffer that did not run.
  bool ran_to_end() override { return true; }
  void read_timers(std::vector<Interval>& intervals) override;

 private:
  struct Part {
    bool is_timer = false;
    std::shared_ptr<Span> span = std::make_shared<Span>();
  };

  const std::vector<Command> commands_;
  std::vector<Part> parts_;  // of the last timed submission
};

}  // namespace gpulane::engine::metal
