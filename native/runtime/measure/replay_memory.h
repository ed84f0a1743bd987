// The memory that a benchmark runs on: its own frame, and copies of buffers that must stay unchanged or cold.
#pragma once

#include "runtime/graph/frame.h"
#include "runtime/measure/copies.h"

namespace gpulane {

struct Rotation {
  uint64_t least_bytes = 0;        // of all the copies together; 0 rotates nothing
  std::vector<std::string> names;  // of bindings or inputs; with none, every buffer bound as storage
};

class ReplayMemory {
 public:
  using Steps = std::span<const RecordedStep>;

  // `steps` are a request's, in order, with device buffers in place of parameters. `chosen` are the indices
  // of those to replay. `priming` gets the commands that put the memory as a request would have it by then.
  ReplayMemory(const EngineUse& use, const Recipe& recipe, const RequestValues& values, Steps steps,
               std::span<const uint32_t> chosen, const Rotation& rotation, Commands& priming);

  // The step's command for repeat number `turn`, which binds the next copy of each rotated buffer.
  engine::Command command(const Step& step, uint64_t turn) const;

  // Returns commands that restore inputs, outputs and scratch, so that each repeat starts as a request does.
  // With `everything`, they restore device buffers too. The rotated copies of a cold run are never restored.
  Commands resets(bool everything) const;

  const Frame& frame() const { return frame_; }
  uint64_t rotated_copies() const { return rotated_copies_; }
  uint64_t rotated_bytes() const { return rotated_bytes_; }

 private:
  // Bound bytes of one buffer. Regions do not overlap, and each binding lies within one.
  struct Region {
    Slice slice;
    bool written = false;  // by any step
    bool written_by_chosen = false;
    bool rotates = false;
    Copies work;   // in place of a caller's buffer, or an input, that is written
    Copies saved;  // what the steps that are not chosen had made of it
    Copies rotated;
  };

  void find_regions(Steps steps, std::span<const uint32_t> chosen);
  void choose_rotation(Steps steps, std::span<const uint32_t> chosen, const Rotation& rotation);
  void add_priming(const EngineUse& use, Commands& commands, Steps steps, std::span<const uint32_t> chosen);

  size_t index_of(const Slice& slice) const;
  const Port* port_of(const Region& region) const;
  engine::Range original(const Region& region) const;
  engine::Range working(const Region& region) const;

  const Queue& queue_;
  const Recipe& recipe_;
  Frame frame_;
  std::vector<Region> regions_;  // by Slice::memory(), then by offset
  uint64_t rotated_copies_ = 0, rotated_bytes_ = 0;
};

}  // namespace gpulane
