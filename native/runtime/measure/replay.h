// A graph run again and again to be timed. It changes none of the caller's buffers, and is charged to no
// tag. For one thread at a time.
#pragma once

#include "runtime/graph/graph.h"
#include "runtime/measure/replay_memory.h"

namespace gpulane {

class Replay {
 public:
  struct Shape {  // of one submission
    Barriers barriers = Barriers::hazard;
    uint32_t repeats = 1;  // with a barrier between each two
    bool each = false;     // a timer for each dispatch; for one serial repeat
    auto operator<=>(const Shape&) const = default;
  };
  struct Timing {
    double submit_s = 0;
    double wall_s = 0;  // from the start of submitting to the end of the wait
    // Together they cover the dispatches, and not what resets memory between repeats.
    std::optional<std::vector<engine::Interval>> intervals;
  };

  // `only` has the numbers of one or more of the graph's dispatches.
  Replay(std::shared_ptr<const Graph> graph, const RequestValues& values, std::vector<uint32_t> only,
         const Rotation& rotation);

  // Throws if the engine would not do as the mode says.
  static void check_mode(Queue& queue, Barriers barriers);
  uint32_t barrier_count(Barriers barriers) const;
  const ReplayMemory& memory() const { return *shared_->memory; }

  Timing run(const Shape& shape, const Deadline& deadline);

 private:
  // What its submissions refer to. A job may outlive a replay whose wait has timed out.
  struct Shared {
    std::shared_ptr<const Graph> graph;
    std::vector<GivenBuffer> buffers;
    std::optional<ReplayMemory> memory;
  };
  using SharedProgram = std::shared_ptr<const Owned<engine::Program>>;

  SharedProgram record(const Commands& commands) const;
  JobHandle job_for(SharedProgram program, bool timed, const Deadline& deadline) const;
  SharedProgram program_for(const Shape& shape);
  Commands commands_for(const Shape& shape) const;
  std::vector<engine::Interval> by_dispatch(std::span<const engine::Interval> timed) const;

  DeviceContext& device_;
  const std::shared_ptr<Shared> shared_;
  std::vector<uint32_t> only_;
  std::shared_ptr<const Uses> uses_;
  std::vector<RecordedStep> steps_;  // the chosen ones, with each round of a loop in a region of its own
  SharedProgram reset_, guard_download_;
  std::map<Shape, SharedProgram> programs_;
  uint64_t turn_ = 0;
};

}  // namespace gpulane
