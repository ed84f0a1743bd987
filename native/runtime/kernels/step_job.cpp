#include "runtime/kernels/step_job.h"

#include "base/numbers.h"

namespace gpulane {
namespace {

// The job's own memory is named as ports are: its values are port 0, and its stand-ins follow.
constexpr uint64_t kOwnPorts = UINT64_MAX;

}  // namespace

Slice StepJob::place_value(std::vector<std::byte> bytes, std::vector<shader::Patch>) {
  uint64_t offset = round_up(values_.size(), binding_alignment(queue_.adapter.limits)), size = bytes.size();
  if (offset == 0) {
    values_ = std::move(bytes);
  } else {
    values_.resize(offset);
    values_.insert(values_.end(), bytes.begin(), bytes.end());
  }
  return {nullptr, {kOwnPorts, 0}, offset, size};
}

Slice StepJob::place_stand_in(uint64_t bytes) {
  stand_ins_.emplace_back(bytes, StagingBuffer{});
  return Slice::of(PortRef{kOwnPorts, static_cast<uint32_t>(stand_ins_.size()), bytes});
}

void StepJob::add(Step step) {
  if (step.runs_nothing()) return;
  terms.uses.reserve(step.bindings.size());
  step.for_each_access([&](const Slice& slice, bool write) {
    if (slice.storage) terms.uses.push_back({slice.storage->id, write});
  });
  normalize(terms.uses);
  steps_.push_back(std::move(step));
}

void StepJob::lower_steps(const EngineUse& use) {
  commands_.clear();
  if (!values_.empty() && !staged_values_) {
    staged_values_ = queue_.staging.take(use, engine::Memory::values, values_.size());
    std::ranges::copy(values_, staged_values_->host);
    staged_values_->mark_written(values_.size());
  }
  for (auto& [bytes, buffer] : stand_ins_) {
    if (!buffer) buffer = queue_.staging.take(use, engine::Memory::device, bytes);
    add_clear(commands_, queue_, {buffer.get(), 0, bytes});
  }
  add_barrier(commands_);
  Resolver range_of = [this](const Slice& slice) {
    if (slice.storage) return slice.range();
    const StagingBuffer& own = slice.port.index ? stand_ins_[slice.port.index - 1].second : staged_values_;
    return engine::Range{own.get(), slice.offset, slice.bytes};
  };
  bool timed = terms.charge && terms.charge->timed && !steps_.empty();
  if (timed) commands_.push_back(engine::BeginTimer{});
  for (const Step& step : steps_) commands_.push_back(lower(step, range_of));
  if (timed) commands_.push_back(engine::EndTimer{});
}

std::optional<Piece> StepJob::prepare(const Turn& turn) {
  if (!lowered_) lower_steps(turn.use);
  lowered_ = true;
  return CommandJob::prepare(turn);
}

void StepJob::release(Serial last_serial) noexcept {
  queue_.give_back(std::move(staged_values_), last_serial);
  for (auto& [bytes, buffer] : stand_ins_) queue_.give_back(std::move(buffer), last_serial);
  CommandJob::release(last_serial);
  steps_.clear();
}

}  // namespace gpulane
