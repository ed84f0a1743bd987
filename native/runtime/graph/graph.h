// A recipe made ready to replay. Safe from any thread.
#pragma once

#include "runtime/graph/slicer.h"
#include "runtime/graph/slots.h"

namespace gpulane {

struct GraphOptions {
  Barriers barriers = Barriers::hazard;
  uint32_t max_in_flight = 2;
  bool background = false;
  std::shared_ptr<ScratchPool> pool;
  bool single_use = false;  // it stands for one dispatch, and gets exactly one request
};

class Graph : public std::enable_shared_from_this<Graph> {
 public:
  // It waits for its memory to be cleared, unless that is queued behind a caller's kernel.
  static std::shared_ptr<Graph> build(std::shared_ptr<DeviceContext> device, Recipe recipe,
                                      const GraphOptions& options);
  Graph(std::shared_ptr<DeviceContext> device, Recipe recipe, const GraphOptions& options);

  // A job that is yet to be begun. It delivers one array for each output, of output_bytes(), or of none where
  // a buffer was given. Throws if the values are wrong.
  JobHandle request(RequestValues values, uint32_t tag, const Deadline& deadline);

  // Its frames, its constants and its scratch, which a pool shares with other graphs.
  uint64_t memory_bytes() const { return own_bytes_ + scratch_->bytes(); }
  // The buffers that it was recorded with.
  const Uses& uses() const { return *uses_; }

  const std::shared_ptr<DeviceContext> device;
  const Recipe recipe;
  const GraphOptions options;
  const Plan plan;
  const RequestChecker checker;

 private:
  friend class Request;

  void allocate_slots();
  void update_script(Slot& slot, const Arenas& arenas, uint64_t generation) const;
  void add_warming(const EngineUse& use, Commands& commands,
                   std::vector<Owned<engine::Buffer>>& buffers) const;

  const std::shared_ptr<Scratch> scratch_;
  const std::shared_ptr<Gate> gate_;
  const std::shared_ptr<Slicer> slicer_;  // for a background graph
  std::shared_ptr<const Uses> uses_;
  Slots slots_;
  uint64_t own_bytes_ = 0;
  bool moves_much_ = false;    // a request's inputs and outputs take long to copy
  bool records_long_ = false;  // its commands take long to record
};

}  // namespace gpulane
