// A plan as engine commands, for one frame. For one thread at a time, with an EngineUse.
#pragma once

#include "runtime/graph/frame.h"
#include "runtime/graph/plan.h"
#include "runtime/graph/scratch.h"

namespace gpulane {

class Script {
 public:
  // The commands of one region. That of a loop holds a few rounds, and is submitted until the loop is over.
  struct Part {
    Commands commands;
    const Loop* loop = nullptr;
    uint32_t rounds = 1;
  };
  struct Style {
    bool asks_for_barriers = false;  // as in engine::Barrier
    bool timers = false;             // one for each part
  };

  Script(const Queue& queue, const Recipe& recipe, const Plan& plan, const Frame& frame, const Arenas& arenas,
         Style style);

  // Makes the commands those of the request that the frame holds.
  void bind(std::span<const GivenBuffer> buffers);
  std::span<const Part> parts() const { return parts_; }

 private:
  void move_parameters(std::span<const GivenBuffer> buffers);

  const Recipe& recipe_;
  const Frame& frame_;
  const bool begins_with_clears_;
  std::vector<Part> parts_;
  size_t uploads_ = 0, downloads_ = 0;  // how many commands at the two ends depend on the request
  std::vector<engine::Range> bases_;    // where the parameters now are, by Range::parameter - 1
};

}  // namespace gpulane
