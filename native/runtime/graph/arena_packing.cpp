#include "runtime/graph/arena_packing.h"

#include <algorithm>
#include <bit>
#include <map>
#include <numeric>
#include <unordered_map>

#include "runtime/graph/range_tree.h"

namespace gpulane {
namespace {

// Byte ranges. Those that touch are merged, so a set of packed blocks is a few ranges.
class RangeSet {
 public:
  void add(uint64_t begin, uint64_t end) {
    auto next = ends_.upper_bound(begin);
    if (next != ends_.begin() && std::prev(next)->second >= begin) --next;
    if (next != ends_.end() && next->first <= begin && next->second >= end) return;
    for (; next != ends_.end() && next->first <= end; next = ends_.erase(next)) {
      begin = std::min(begin, next->first);
      end = std::max(end, next->second);
    }
    ends_.emplace_hint(next, begin, end);
  }

  // The first offset, from `offset` on, at which `bytes` are free.
  uint64_t first_gap(uint64_t offset, uint64_t bytes) const {
    auto next = ends_.upper_bound(offset);
    if (next != ends_.begin()) offset = std::max(offset, std::prev(next)->second);
    for (; next != ends_.end() && next->first < offset + bytes; ++next) offset = next->second;
    return offset;
  }

 private:
  std::map<uint64_t, uint64_t> ends_;  // by beginning
};

// What is taken of one arena, in a segment tree over time.
class Arena {
 public:
  explicit Arena(size_t times) : leaves_(std::bit_ceil(times)) {}

  uint64_t first_fit(const Block& block) const {
    std::vector<const RangeSet*> taken;
    auto note = [&](RangeSet Node::* which) {
      return [&, which](size_t node) {
        if (auto found = nodes_.find(node); found != nodes_.end()) taken.push_back(&(found->second.*which));
      };
    };
    walk_range(leaves_, block.first, block.last + 1, note(&Node::sometimes), note(&Node::always));
    for (uint64_t offset = 0;;) {
      uint64_t before = offset;
      for (const RangeSet* ranges : taken) offset = ranges->first_gap(offset, block.bytes);
      if (offset == before) return offset;
    }
  }

  void take(const Block& block) {
    uint64_t end = block.offset + block.bytes;
    auto sometimes = [&](size_t node) { nodes_[node].sometimes.add(block.offset, end); };
    auto always = [&](size_t node) {
      nodes_[node].always.add(block.offset, end);
      sometimes(node);
    };
    walk_range(leaves_, block.first, block.last + 1, always, sometimes);
    bytes = std::max(bytes, end);
  }

  uint64_t bytes = 0;

 private:
  struct Node {
    RangeSet always, sometimes;  // taken at every time below the node, and at some
  };

  size_t leaves_;
  std::unordered_map<size_t, Node> nodes_;
};

template <class Size>
std::vector<uint32_t> largest_first(size_t count, Size size) {
  std::vector<uint32_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), size);
  return order;
}

}  // namespace

std::vector<uint64_t> pack_blocks(std::span<Block> blocks, uint64_t largest_arena) {
  size_t times = 0;
  for (const Block& block : blocks) times = std::max<size_t>(times, block.last + 1);
  std::vector<Arena> arenas;
  std::vector<bool> placed(blocks.size());
  // Blocks of one size go in the order in which they come to life, which wastes nothing among them.
  auto priority = [&](uint32_t i) { return std::pair(blocks[i].bytes, ~blocks[i].first); };
  for (uint32_t index : largest_first(blocks.size(), priority)) {
    Block& block = blocks[index];
    std::vector<bool> barred(arenas.size());
    for (uint32_t other : block.apart) {
      if (placed[other]) barred[blocks[other].arena] = true;
    }
    uint64_t least_growth = UINT64_MAX;
    for (uint32_t i = 0; i < arenas.size() && least_growth; ++i) {
      if (barred[i]) continue;
      uint64_t offset = arenas[i].first_fit(block), end = offset + block.bytes;
      uint64_t growth = end - std::min(end, arenas[i].bytes);
      if (end > largest_arena || growth >= least_growth) continue;
      least_growth = growth;
      block.arena = i;
      block.offset = offset;
    }
    if (least_growth == UINT64_MAX) {
      block.arena = static_cast<uint32_t>(arenas.size());
      block.offset = 0;
      arenas.emplace_back(times);
    }
    arenas[block.arena].take(block);
    placed[index] = true;
  }

  std::vector<uint32_t> renamed(arenas.size());
  std::vector<uint64_t> sizes;
  for (uint32_t old : largest_first(arenas.size(), [&](uint32_t i) { return arenas[i].bytes; })) {
    renamed[old] = static_cast<uint32_t>(sizes.size());
    sizes.push_back(arenas[old].bytes);
  }
  for (Block& block : blocks) block.arena = renamed[block.arena];
  return sizes;
}

}  // namespace gpulane
