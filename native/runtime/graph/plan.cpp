#include "runtime/graph/plan.h"

#include "base/numbers.h"
#include "runtime/graph/arena_packing.h"

namespace gpulane {
namespace {

constexpr uint32_t kNoBlock = UINT32_MAX;

std::vector<Plan::Stage> stages_of(const Recipe& recipe, Schedule schedule) {
  std::vector<Plan::Stage> stages;
  auto next = schedule.begin();
  for (uint32_t region = 0; region <= 2 * recipe.loops.size(); ++region) {
    if (!is_loop(region)) stages.push_back({region});
    for (; next != schedule.end() && recipe.steps[next->front()].region == region; ++next)
      stages.push_back({region, std::move(*next)});
  }
  return stages;
}

// A block for each scratch port that is used, live from its first stage to its last.
class Lifetimes {
 public:
  Lifetimes(const Recipe& recipe, std::span<const Plan::Stage> stages, uint64_t alignment)
      : block_of_(recipe.ports.size(), kNoBlock) {
    for (uint32_t time = 0; time < stages.size(); ++time) {
      for (uint32_t step : stages[time].steps) {
        recipe.steps[step].for_each_access([&](const Slice& slice, bool) {
          uint32_t port = slice.port.index;
          if (slice.storage || port < kHiddenPorts || recipe.ports[port].kind != Port::Kind::scratch) return;
          if (block_of_[port] == kNoBlock) {
            block_of_[port] = static_cast<uint32_t>(blocks.size());
            blocks.push_back({round_up(recipe.ports[port].bytes, alignment), time});
            ports.push_back(port);
          }
          blocks[block_of_[port]].last = time;
        });
      }
    }
  }

  // Keeps what a step reads out of the buffers that it writes.
  void separate(const Step& step) {
    for (size_t i = 0; i < step.bindings.size(); ++i) {
      for (size_t j = 0; j < step.bindings.size(); ++j) {
        uint32_t one = block_for(step.bindings[i]), other = block_for(step.bindings[j]);
        if (one != kNoBlock && other != kNoBlock && step.binds_writable(i) != step.binds_writable(j))
          blocks[one].apart.push_back(other);
      }
    }
  }

  std::vector<Block> blocks;
  std::vector<uint32_t> ports;  // by block

 private:
  uint32_t block_for(const Slice& slice) const {
    return slice.storage ? kNoBlock : block_of_[slice.port.index];
  }

  std::vector<uint32_t> block_of_;  // by port
};

}  // namespace

Plan::Plan(const Recipe& recipe, Barriers barriers, const Queue& queue) : places(recipe.ports.size()) {
  Schedule order = schedule(recipe.steps, recipe.ports, barriers);
  barrier_count = order.empty() ? 0 : static_cast<uint32_t>(order.size() - 1);
  stages = stages_of(recipe, std::move(order));

  Lifetimes lives(recipe, stages, binding_alignment(queue.adapter.limits));
  std::vector<std::pair<uint32_t, uint32_t>> times_of_region(stages.back().region + 1, {UINT32_MAX, 0});
  for (uint32_t time = 0; time < stages.size(); ++time) {
    auto& [first, last] = times_of_region[stages[time].region];
    first = std::min(first, last = time);
  }
  for (size_t i = 0; i < lives.blocks.size(); ++i) {
    Block& block = lives.blocks[i];
    const Port& port = recipe.ports[lives.ports[i]];
    uint32_t begins_in = stages[block.first].region, ends_in = stages[block.last].region;
    // Scratch that is declared in a loop and used only there lasts one round, and a step of the loop zeroes
    // it.
    if (is_loop(port.region) && begins_in == port.region && ends_in == port.region) continue;
    if (is_loop(begins_in)) block.first = times_of_region[begins_in].first;
    if (is_loop(ends_in)) block.last = times_of_region[ends_in].second;
    if (port.zero) stages[--block.first].clears.push_back(lives.ports[i]);
  }
  if (queue.tracks_whole_buffers) {
    for (const Step& step : recipe.steps) lives.separate(step);
  }

  arena_bytes = pack_blocks(lives.blocks, round_down(queue.adapter.limits.max_buffer_bytes, 16));
  for (size_t i = 0; i < lives.blocks.size(); ++i)
    places[lives.ports[i]] = {lives.blocks[i].arena, lives.blocks[i].offset};
}

}  // namespace gpulane
