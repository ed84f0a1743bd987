// One request of a graph, as a job. Its outputs stay in its slot until they are delivered or the slot is
// needed.
#pragma once

#include "runtime/graph/graph.h"

namespace gpulane {

class Request final : public SlotHolder {
 public:
  Request(std::shared_ptr<Graph> graph, RequestValues values);

  void expect(Outputs outputs) override;
  bool stop_expecting() override;
  void deliver(const EngineUse& use, Outputs outputs, bool expecting) override;
  void discard_results() noexcept override;
  void leave_slot() override;

 private:
  // Copies of the caller's values, for a request that must wait after its caller has gone on.
  struct Kept {
    std::unique_ptr<std::byte[]> bytes;
    std::vector<std::span<const std::byte>> inputs;
    std::vector<uint64_t> scalars;
  };

  std::optional<Piece> prepare(const Turn& turn) override;
  void copy_from_caller() override;
  void piece_took(Clock::duration time) noexcept override;
  void release(Serial last_serial) noexcept override;

  bool take_slot(const Turn& turn);
  bool bind(const Turn& turn);
  void skip_finished_parts();
  Piece next_piece(const EngineUse& use);
  Submission record_slice(const EngineUse& use, const Commands& commands);
  void copy_outputs(Outputs outputs);

  Graph& graph_;                    // the caller's handle keeps it alive, and so does `running_`
  std::shared_ptr<Graph> running_;  // until release()
  RequestValues values_;
  std::unique_ptr<Kept> kept_;
  Arenas arenas_;  // of a pool, which may replace them meanwhile

  // How far it has come.
  bool filled_ = false, bound_ = false;
  const Programs::ByPart* programs_ = nullptr;
  size_t part_ = 0, command_ = 0;
  uint64_t rounds_ = 0;  // of that part, that have been submitted
  std::shared_ptr<Slicer> slicer_;
  std::optional<Slicer::Pace> pace_;

  // The lock covers these once the job has ended.
  std::mutex results_;
  Slot* slot_ = nullptr;
  std::vector<std::vector<std::byte>> moved_;  // its outputs, once they have left the slot
  std::optional<Failure> refusal_;             // of a guard
  Outputs expected_;
  int expecting_ = 0;
  bool delivered_ = false, discarded_ = false;
  std::atomic<bool> emptied_ = false;  // by deliver(), so there is nothing to discard
};

}  // namespace gpulane
