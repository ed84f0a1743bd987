// Packs blocks of memory into a few large buffers, so that blocks which are never live together share bytes.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace gpulane {

struct Block {
  uint64_t bytes = 0;            // above 0
  uint32_t first = 0, last = 0;  // the times at which it is live, both included
  std::vector<uint32_t> apart;   // the blocks with which it may not share a buffer; they name this one too

  uint32_t arena = 0;  // the result
  uint64_t offset = 0;
};

// Places every block, and returns the size of each arena, the largest first. The largest blocks go first,
// each at the lowest offset that is free for all of its life. An offset is a sum of blocks' sizes.
std::vector<uint64_t> pack_blocks(std::span<Block> blocks, uint64_t largest_arena);

}  // namespace gpulane
