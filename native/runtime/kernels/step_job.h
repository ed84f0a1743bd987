// Steps that run once, with no barrier between them: a single dispatch, or a copy or a fill between buffers.
// Their values are put in staging memory when the job's turn comes.
#pragma once

#include "runtime/kernels/step.h"
#include "runtime/memory/commands.h"

namespace gpulane {

class StepJob final : public CommandJob, public Placer {
 public:
  explicit StepJob(Queue& queue) : queue_(queue) {}

  Slice place_value(std::vector<std::byte> bytes, std::vector<shader::Patch> patches) override;
  Slice place_stand_in(uint64_t bytes) override;
  // Before the job is begun.
  void add(Step step);

 private:
  std::optional<Piece> prepare(const Turn& turn) override;
  void release(Serial last_serial) noexcept override;

  void lower_steps(const EngineUse& use);

  Queue& queue_;
  std::vector<Step> steps_;
  bool lowered_ = false;
  std::vector<std::byte> values_;
  StagingBuffer staged_values_;
  std::vector<std::pair<uint64_t, StagingBuffer>> stand_ins_;  // with their sizes
};

}  // namespace gpulane
