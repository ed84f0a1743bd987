// Where a sequence of dispatches needs barriers. Shared by every engine.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace gpulane {

struct Access {
  uint32_t step = 0;
  uint64_t resource = 0;  // any number that tells one buffer from another
  uint64_t begin = 0;     // bytes
  uint64_t end = 0;
  bool write = false;
};

// The earliest stage for each step: after every earlier step that writes bytes which it touches, or
// touches bytes which it writes. Steps of one stage are independent, so the stages, run in order with a
// barrier between each two, give the result of the recorded order with the fewest barriers.
// `accesses` are in order of step. O(n log n), however the ranges overlap.
std::vector<uint32_t> plan_stages(uint32_t step_count, std::span<const Access> accesses);

// Moves each step for which `delay` is true to the latest stage that it can have. It adds no stage.
void delay_stages(std::vector<uint32_t>& stages, std::span<const Access> accesses,
                  const std::vector<bool>& delay);

}  // namespace gpulane
