#include "runtime/graph/slicer.h"

#include <bit>

#include "runtime/scheduler/scheduler.h"

namespace gpulane {
namespace {

// A slice is recorded when its turn comes, which must not take long either.
constexpr size_t kMostCommands = 512;
// How quickly slices grow while it is not yet known how long they take.
constexpr size_t kGrowth = 4;

}  // namespace

Slicer::Cost& Slicer::cost_of(size_t part, size_t index, const engine::Command& command) {
  costs_.resize(std::max(costs_.size(), part + 1));
  costs_[part].resize(std::max(costs_[part].size(), index + 1));
  auto* dispatch = std::get_if<engine::Dispatch>(&command);
  Kind kind{dispatch ? dispatch->pipeline : nullptr,
            dispatch ? dispatch->workgroups : std::array<uint32_t, 3>{}, std::bit_ceil(bytes_of(command))};
  // Requests that give buffers have more commands at the start, so another command may have been here.
  Cost& cost = costs_[part][index];
  if (double* of_kind = &kinds_[kind]; of_kind != cost.of_kind) cost = {of_kind};
  return cost;
}

size_t Slicer::cut(Pace& pace, const Script& script, size_t part, size_t begin) {
  const Commands& commands = script.parts()[part].commands;
  std::lock_guard lock(mutex_);
  double left = seconds(kSliceTime) / pace.slowdown_;
  for (uint32_t slices = pace.finished_; varies_ && slices < 2; ++slices) left /= kGrowth;
  Pace::Slice slice{part};
  size_t end = begin;
  for (size_t guessed = 0; end < commands.size() && slice.steps.size() < kMostCommands; ++end) {
    if (std::holds_alternative<engine::Barrier>(commands[end])) continue;
    const Cost& cost = cost_of(part, end, commands[end]);
    // A kind that has never been timed goes alone.
    double estimate = cost.estimate() ? cost.estimate() : seconds(kSliceTime);
    guessed += !cost.own;
    if (!slice.steps.empty() && (estimate > left || guessed > pace.most_guessed_)) break;
    left -= estimate;
    slice.steps.push_back(end);
  }
  pace.unfinished_.push_back(std::move(slice));
  return end;
}

void Slicer::undo(Pace& pace) {
  std::lock_guard lock(mutex_);
  pace.unfinished_.pop_back();
}

void Slicer::took(Pace& pace, Clock::duration time) noexcept {
  std::lock_guard lock(mutex_);
  Pace::Slice slice = std::move(pace.unfinished_.front());
  pace.unfinished_.pop_front();
  if (slice.steps.empty()) return;
  std::vector<Cost>& costs = costs_[slice.part];
  double took_s = std::max(seconds(time), 1e-7), estimated_s = 0;
  for (size_t step : slice.steps) estimated_s += costs[step].estimate();
  double ratio = estimated_s ? took_s / estimated_s : 1;
  for (size_t step : slice.steps) costs[step].own = estimated_s ? costs[step].estimate() * ratio : took_s;
  for (size_t step : slice.steps) *costs[step].of_kind = costs[step].own;
  pace.slowdown_ = std::max(ratio, 1.0);
  pace.most_guessed_ = std::min(pace.most_guessed_ * kGrowth, kMostCommands);
  ++pace.finished_;
}

}  // namespace gpulane
