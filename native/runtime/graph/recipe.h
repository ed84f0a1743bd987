// What a recorder has been told: everything about a graph but the memory of its requests.
#pragma once

#include "runtime/graph/ports.h"
#include "runtime/kernels/step.h"

namespace gpulane {

struct RecordedStep : Step {
  enum class Role : uint8_t {
    loop_guard,   // the first step of a loop's round; it switches the others on or off
    count_guard,  // just before the dispatch whose counts it checks
    dispatch,     // the caller's
    transfer,     // a copy or a fill
  };

  std::string label;
  Role role = Role::dispatch;
  uint32_t dispatch = 0;  // how many of the caller's dispatches came before it
  uint32_t section = 0;   // how many markers did
  // Loops divide a graph into regions. Region 2n + 1 is the body of loop n, and even ones lie between loops.
  uint32_t region = 0;
};

inline bool is_loop(uint32_t region) { return region % 2 == 1; }

struct Loop {
  uint32_t count = 0;              // or the most that `scalar` may be
  std::optional<uint32_t> scalar;  // that gives the count
  bool has_flag = false;
  uint64_t state = 0;  // where its LoopState is, in kGuards

  uint64_t rounds(std::span<const uint64_t> scalars) const { return scalar ? scalars[*scalar] : count; }
};

struct Recipe {
  // The extent of steps[step], and where in a hidden port its workgroup counts go.
  struct LateExtent {
    uint32_t step = 0;
    Extent extent;  // without its buffer
    uint64_t offset = 0;
  };
  // Integer scalars that may not be negative, nor add up to more than `most`.
  struct Limit {
    std::vector<uint32_t> scalars;
    uint64_t most = 0;
    std::string reason;  // a sentence
  };

  Ports ports;
  std::vector<RecordedStep> steps;
  std::vector<Loop> loops;
  std::vector<Limit> limits;
  uint32_t dispatch_count = 0;

  std::shared_ptr<Storage> fixed_values;                    // once built
  std::vector<std::byte> request_values;                    // without the scalars
  std::vector<shader::Patch> patches;                       // where they go
  std::vector<LateExtent> scalar_extents, guarded_extents;  // in order of offset
};

}  // namespace gpulane
