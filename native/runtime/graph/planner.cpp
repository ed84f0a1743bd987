#include "runtime/graph/planner.h"

#include <algorithm>
#include <bit>

#include "runtime/graph/range_tree.h"

namespace gpulane {
namespace {

// Numbers, at first 0, that only rise. Both operations take a half-open range that is not empty.
class RisingMaxTree {
 public:
  explicit RisingMaxTree(size_t size) : leaves_(std::bit_ceil(size)), nodes_(2 * leaves_) {}

  uint32_t max(size_t begin, size_t end) const {
    uint32_t most = 0;
    walk_range(
        leaves_, begin, end, [&](size_t inside) { most = std::max(most, nodes_[inside].some); },
        [&](size_t across) { most = std::max(most, nodes_[across].all); });
    return most;
  }

  void raise(size_t begin, size_t end, uint32_t value) {
    auto some = [&](size_t node) { nodes_[node].some = std::max(nodes_[node].some, value); };
    auto all = [&](size_t node) {
      nodes_[node].all = std::max(nodes_[node].all, value);
      some(node);
    };
    walk_range(leaves_, begin, end, all, some);
  }

 private:
  struct Node {
    uint32_t all = 0;   // every leaf below has reached this
    uint32_t some = 0;  // some leaf below has
  };

  size_t leaves_;
  std::vector<Node> nodes_;
};

// Numbers the distinct ends of the ranges in order, one resource after another. Access i then covers
// [ranks[2 * i], ranks[2 * i + 1]).
std::vector<size_t> rank_ends(std::span<const Access> accesses) {
  struct End {
    uint64_t resource, byte;
    size_t index;
  };
  std::vector<End> ends;
  ends.reserve(2 * accesses.size());
  for (const Access& access : accesses) {
    ends.push_back({access.resource, access.begin, ends.size()});
    ends.push_back({access.resource, access.end, ends.size()});
  }
  auto before = [](const End& a, const End& b) {
    return a.resource != b.resource ? a.resource < b.resource : a.byte < b.byte;
  };
  std::sort(ends.begin(), ends.end(), before);
  std::vector<size_t> ranks(ends.size());
  for (size_t i = 1, rank = 0; i < ends.size(); ++i)
    ranks[ends[i].index] = rank += before(ends[i - 1], ends[i]);
  return ranks;
}

// Raises each step's stage until it follows all that it depends on.
void raise_stages(std::vector<uint32_t>& stages, std::span<const Access> accesses) {
  if (accesses.empty()) return;
  std::vector<size_t> ranks = rank_ends(accesses);
  size_t pieces = *std::max_element(ranks.begin(), ranks.end());
  // For each piece of each resource: the first stage in which it may be read, and written.
  RisingMaxTree readable(pieces), writable(pieces);

  for (size_t first = 0, last = 0; first < accesses.size(); first = last) {
    uint32_t& stage = stages.at(accesses[first].step);
    for (; last < accesses.size() && accesses[last].step == accesses[first].step; ++last) {
      size_t begin = ranks[2 * last], end = ranks[2 * last + 1];
      if (begin < end) stage = std::max(stage, (accesses[last].write ? writable : readable).max(begin, end));
    }
    for (size_t i = first; i < last; ++i) {
      size_t begin = ranks[2 * i], end = ranks[2 * i + 1];
      if (begin >= end) continue;
      writable.raise(begin, end, stage + 1);
      if (accesses[i].write) readable.raise(begin, end, stage + 1);
    }
  }
}

}  // namespace

std::vector<uint32_t> plan_stages(uint32_t step_count, std::span<const Access> accesses) {
  std::vector<uint32_t> stages(step_count);
  raise_stages(stages, accesses);
  return stages;
}

// It plans again from the end, with every other step held where it is.
void delay_stages(std::vector<uint32_t>& stages, std::span<const Access> accesses,
                  const std::vector<bool>& delay) {
  if (!std::ranges::count(delay, true)) return;
  uint32_t last = std::ranges::max(stages);
  for (size_t i = 0; i < stages.size(); ++i) stages[i] = delay[i] ? 0 : last - stages[i];
  raise_stages(stages, std::vector<Access>(accesses.rbegin(), accesses.rend()));
  for (uint32_t& stage : stages) stage = last - stage;
}

}  // namespace gpulane
