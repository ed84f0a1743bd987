// Cuts a background graph's commands into slices that each take the GPU about kSliceTime. It learns how long
// commands take from how long their slices did. A single dispatch is never cut. Safe from any thread.
#pragma once

#include <deque>

#include "runtime/graph/script.h"

namespace gpulane {

class Slicer {
 public:
  // One request's progress. The slicer's lock covers it.
  class Pace {
    friend class Slicer;
    struct Slice {
      size_t part = 0;
      std::vector<size_t> steps;  // indices into the part's costs
    };

    std::deque<Slice> unfinished_;
    size_t most_guessed_ = 1;  // commands in one slice that have never been timed themselves
    uint32_t finished_ = 0;
    double slowdown_ = 1;  // of the last slice, against its estimate
  };

  // With `varies`, a request may do far more work than the one before, so each begins with shorter slices.
  explicit Slicer(bool varies) : varies_(varies) {}

  // Where the slice that starts at `begin` ends. Call took() for each slice, in order.
  size_t cut(Pace& pace, const Script& script, size_t part, size_t begin);
  // Takes back the last cut(), whose slice could not be recorded.
  void undo(Pace& pace);
  void took(Pace& pace, Clock::duration time) noexcept;

 private:
  // Commands of one kind are taken to cost the same until they have been timed.
  using Kind = std::tuple<const void*, std::array<uint32_t, 3>, uint64_t>;
  struct Cost {
    double* of_kind = nullptr;  // in seconds; 0 if unknown
    double own = 0;

    double estimate() const { return own ? own : *of_kind; }
  };

  Cost& cost_of(size_t part, size_t index, const engine::Command& command);

  const bool varies_;
  std::mutex mutex_;
  std::map<Kind, double> kinds_;
  std::vector<std::vector<Cost>> costs_;  // by part and command
};

}  // namespace gpulane
