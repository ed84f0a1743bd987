// The buffers that scratch lies in. Submissions run one after another, so all the requests of a graph use the
// same ones, and so may those of other graphs.
#pragma once

#include "runtime/context.h"

namespace gpulane {

using Arenas = std::vector<std::shared_ptr<Storage>>;

// Safe from any thread.
class Scratch {
 public:
  // A request that is one submission reads this, in the scheduler's terms. One of several submissions writes
  // it, so that no other request uses the memory in between.
  const uint64_t id = new_resource_id();

  // Makes each arena at least this large. Those that it replaces are freed once no request uses them.
  void grow(DeviceContext& device, std::span<const uint64_t> bytes);

  // Changes whenever the arenas do.
  uint64_t generation() const { return generation_; }
  std::pair<Arenas, uint64_t> arenas_and_generation() const;
  uint64_t bytes() const;

 private:
  mutable std::mutex mutex_;
  Arenas arenas_;
  std::atomic<uint64_t> generation_ = 1;
};

// Scratch for many graphs. Background graphs have their own, or nothing could pass them.
struct ScratchPool {
  explicit ScratchPool(const Queue& queue) : queue(queue.shared_from_this()) {}

  const std::shared_ptr<const Queue> queue;
  Scratch normal, background;
};

}  // namespace gpulane
