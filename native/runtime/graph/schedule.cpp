#include "runtime/graph/schedule.h"

#include <unordered_map>

#include "runtime/graph/planner.h"

namespace gpulane {
namespace {

// The steps that should run as late as they can: those that start using at least as much scratch as they stop
// using. Otherwise a step that depends on nothing would hold its scratch from the start of the request.
std::vector<bool> steps_to_delay(std::span<const RecordedStep> steps, const Ports& ports) {
  std::unordered_map<uint32_t, std::pair<uint32_t, uint32_t>> first_and_last;
  for (uint32_t i = 0; i < steps.size(); ++i) {
    steps[i].for_each_access([&](const Slice& slice, bool) {
      if (slice.storage || slice.port.index < kHiddenPorts ||
          ports[slice.port.index].kind != Port::Kind::scratch)
        return;
      first_and_last.try_emplace(slice.port.index, i, i).first->second.second = i;
    });
  }
  std::vector<uint64_t> started(steps.size()), stopped(steps.size());
  for (auto [port, uses] : first_and_last) {
    started[uses.first] += ports[port].bytes;
    stopped[uses.second] += ports[port].bytes;
  }
  std::vector<bool> delay(steps.size());
  for (size_t i = 0; i < steps.size(); ++i) delay[i] = started[i] && started[i] >= stopped[i];
  return delay;
}

// For the steps of one region.
std::vector<uint32_t> stages_by_hazard(std::span<const RecordedStep> steps, const Ports& ports) {
  std::vector<Access> accesses;
  for (uint32_t i = 0; i < steps.size(); ++i) {
    // Vulkan's validation layer takes a kernel to use all that it binds, and would report a finer plan.
    steps[i].for_each_bound_range([&](const Slice& slice, bool write) {
      accesses.push_back({i, slice.memory(), slice.offset, slice.end(), write});
    });
  }
  std::vector<uint32_t> stages = plan_stages(static_cast<uint32_t>(steps.size()), accesses);
  delay_stages(stages, accesses, steps_to_delay(steps, ports));
  return stages;
}

uint64_t stage_by_marker(const RecordedStep& step, Barriers barriers) {
  // Whatever the mode, no dispatch may read its counts while a guard is writing them.
  uint64_t section = barriers == Barriers::markers ? step.section : 0;
  return 3 * section + static_cast<uint64_t>(std::min(step.role, RecordedStep::Role::dispatch));
}

}  // namespace

Schedule schedule(std::span<const RecordedStep> steps, const Ports& ports, Barriers barriers) {
  Schedule result;
  for (uint32_t first = 0, last = 0; first < steps.size(); first = last) {
    while (last < steps.size() && steps[last].region == steps[first].region) ++last;
    std::vector<uint32_t> planned;
    if (barriers == Barriers::hazard) planned = stages_by_hazard(steps.subspan(first, last - first), ports);
    std::map<uint64_t, std::vector<uint32_t>> stages;
    for (uint32_t i = first; i < last; ++i) {
      if (steps[i].runs_nothing()) continue;
      uint64_t stage = barriers == Barriers::serial   ? i
                       : barriers == Barriers::hazard ? planned[i - first]
                                                      : stage_by_marker(steps[i], barriers);
      stages[stage].push_back(i);
    }
    for (auto& [stage, members] : stages) result.push_back(std::move(members));
  }
  return result;
}

}  // namespace gpulane
