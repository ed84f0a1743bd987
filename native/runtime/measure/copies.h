// Private copies of one range of a buffer, for replays to write to and to rotate through.
#pragma once

#include "runtime/queue/queue.h"

namespace gpulane {

class Copies {
 public:
  Copies() = default;
  Copies(const EngineUse& use, uint64_t bytes, uint64_t count);

  // The memory that each copy takes: it can be bound, and shares no cache line with the next.
  static uint64_t stride_for(const Limits& limits, uint64_t bytes);

  explicit operator bool() const { return !buffers_.empty(); }
  // Goes round: copy `count` is copy 0.
  engine::Range at(uint64_t index) const;
  // Makes each copy equal to `original`, in a number of commands that is far below their count.
  void add_fill(std::vector<engine::Command>& commands, const engine::Range& original) const;

 private:
  uint64_t bytes_ = 0, stride_ = 0, count_ = 0, per_buffer_ = 0;
  std::vector<Owned<engine::Buffer>> buffers_;
};

}  // namespace gpulane
