// A graph's stages, and where its scratch lies during them. Scratch whose lives do not overlap shares memory.
#pragma once

#include "runtime/graph/schedule.h"

namespace gpulane {

struct Plan {
  struct Stage {
    uint32_t region = 0;
    std::vector<uint32_t> steps;
    // Scratch ports that the next stage is the first to use. They are cleared beside these steps, so that
    // reusing memory adds no barrier.
    std::vector<uint32_t> clears;
  };
  struct Place {
    uint32_t arena = 0;
    uint64_t offset = 0;
  };

  Plan(const Recipe& recipe, Barriers barriers, const Queue& queue);

  std::vector<Stage> stages;  // each region outside a loop starts with one that has no steps
  uint32_t barrier_count = 0;
  std::vector<Place> places;  // by port
  std::vector<uint64_t> arena_bytes;
};

}  // namespace gpulane
