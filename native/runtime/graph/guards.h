// Guard kernels, which decide on the GPU how many workgroups other dispatches run.
#pragma once

#include "runtime/kernels/kernel.h"

namespace gpulane {

// Drivers may hang or crash on counts above their limit, so counts from the GPU go through a count guard.
// It binds: the words that hold the counts, a GuardedCount, a CountRule and, in a loop, the LoopState.
std::shared_ptr<const Kernel> count_guard(KernelCache& kernels, bool in_loop, const Deadline& deadline = {});

struct CountRule {
  std::array<uint32_t, 3> workgroup_size;  // 1s if the counts are of workgroups already
  uint32_t first_word;
  std::array<uint32_t, 3> most_workgroups;
  uint32_t axes;
};

struct GuardedCount {
  std::array<uint32_t, 3> workgroups;  // zeros if the counts are above the limit
  uint32_t refused;                    // it stays set through a loop's later rounds
  std::array<uint32_t, 3> counts;      // that were refused
};

// No GPU API has loops, so a loop's commands are submitted again and again, and its dispatches take their
// counts from this guard. It gives them zeros once the loop has run its count or its flag is clear. It binds:
// the LoopState, the counts that it writes, a table, and the words that hold the flag. The table has the
// loop's count, the flag's index among those words, and then the counts of a running round.
std::shared_ptr<const Kernel> loop_guard(KernelCache& kernels);

constexpr uint32_t kLoopTableHeader = 2;  // words

struct LoopState {
  uint32_t stopped;
  uint32_t rounds;
};

}  // namespace gpulane
