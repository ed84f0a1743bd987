#include "runtime/measure/replay_memory.h"

#include <set>

#include "base/numbers.h"

namespace gpulane {
namespace {

template <class Visit>
void for_each_binding(const RecordedStep& step, Visit visit) {
  for (size_t i = 0; !step.runs_nothing() && i < step.bindings.size(); ++i)
    visit(step.bindings[i], step.binds_writable(i));
}

std::pair<uint64_t, uint64_t> start_of(const Slice& slice) { return {slice.memory(), slice.offset}; }

}  // namespace

ReplayMemory::ReplayMemory(const EngineUse& use, const Recipe& recipe, const RequestValues& values,
                           Steps steps, std::span<const uint32_t> chosen, const Rotation& rotation,
                           Commands& priming)
    : queue_(use.queue), recipe_(recipe), frame_(use, recipe, /*own_scratch=*/true) {
  bool all_chosen = chosen.size() == steps.size();
  steps = steps.first(chosen.back() + 1);  // the rest never run
  find_regions(steps, chosen);
  if (rotation.least_bytes) choose_rotation(steps, chosen, rotation);

  frame_.fill(values);
  frame_.add_setup(priming);
  frame_.add_uploads(priming, values.buffers);
  add_barrier(priming);
  for (Region& region : regions_) {
    const Port* port = port_of(region);
    if (!region.written || (port && port->kind != Port::Kind::input)) continue;
    region.work = Copies(use, region.slice.bytes, 1);
    region.work.add_fill(priming, original(region));
  }
  if (!all_chosen) add_priming(use, priming, steps, chosen);
  add_barrier(priming);
  for (Region& region : regions_) {
    if (!region.rotates) continue;
    region.rotated = Copies(use, region.slice.bytes, rotated_copies_);
    region.rotated.add_fill(priming, region.saved ? region.saved.at(0) : working(region));
  }
}

void ReplayMemory::find_regions(Steps steps, std::span<const uint32_t> chosen) {
  uint32_t alignment = binding_alignment(queue_.adapter.limits);
  std::map<std::pair<uint64_t, uint64_t>, Slice> longest;  // by where they start
  for (const RecordedStep& step : steps) {
    for_each_binding(step, [&](const Slice& slice, bool) {
      uint64_t start = round_down(slice.offset, alignment);
      Slice whole = slice.at(start, round_up(slice.end(), 4) - start);
      if (Slice& known = longest[start_of(whole)]; whole.bytes > known.bytes) known = whole;
    });
  }
  for (const auto& [start, slice] : longest) {
    if (regions_.empty() || !regions_.back().slice.overlaps(slice)) regions_.push_back({slice});
    Slice& last = regions_.back().slice;
    last.bytes = std::max(last.end(), slice.end()) - last.offset;
  }
  for (const RecordedStep& step : steps)
    for_each_binding(step,
                     [&](const Slice& slice, bool write) { regions_[index_of(slice)].written |= write; });
  for (uint32_t index : chosen)
    for_each_binding(steps[index], [&](const Slice& slice, bool write) {
      regions_[index_of(slice)].written_by_chosen |= write;
    });
}

void ReplayMemory::choose_rotation(Steps steps, std::span<const uint32_t> chosen, const Rotation& rotation) {
  std::set<std::string> wanted(rotation.names.begin(), rotation.names.end()), known;
  uint64_t one_set = 0;
  for (uint32_t index : chosen) {
    const RecordedStep& step = steps[index];
    if (step.role != RecordedStep::Role::dispatch || step.runs_nothing()) continue;
    for (size_t i = 0; i < step.bindings.size(); ++i) {
      const shader::Binding& binding = step.kernel->parameter(i);
      Region& region = regions_[index_of(step.bindings[i])];
      const Port* port = port_of(region);
      // What a request has just written is warm in real use too.
      if (port && (region.slice.port.index < kHiddenPorts || region.written_by_chosen)) continue;
      bool rotates = wanted.empty() && binding.space == shader::Space::storage;
      rotates |= wanted.contains(*known.insert(name_of(binding)).first);
      if (port && port->kind == Port::Kind::input)
        rotates |= wanted.contains(*known.insert(port->name).first);
      if (rotates && !std::exchange(region.rotates, true))
        one_set += Copies::stride_for(queue_.adapter.limits, region.slice.bytes);
    }
  }
  for (const std::string& name : wanted) {
    if (known.contains(name)) continue;
    fail(ErrorKind::argument, "rotate names ", quote(name),
         ", which is not a device buffer or a read-only input. Those are: ",
         quote_all(std::vector<std::string>(known.begin(), known.end())), ".");
  }
  if (!one_set) {
    fail(ErrorKind::argument,
         "cache=\"cold\" has nothing to rotate: the dispatches bind no device buffer or "
         "read-only input as storage.");
  }
  rotated_copies_ = std::max<uint64_t>(2, divide_up(rotation.least_bytes, one_set));
  rotated_bytes_ = rotated_copies_ * one_set;
}

// Runs the graph up to its last chosen step, and saves each region that they write as the first finds it.
void ReplayMemory::add_priming(const EngineUse& use, Commands& commands, Steps steps,
                               std::span<const uint32_t> chosen) {
  for (uint32_t index = 0; index < steps.size(); ++index) {
    const RecordedStep& step = steps[index];
    if (step.runs_nothing()) continue;
    if (std::ranges::binary_search(chosen, index)) {
      add_barrier(commands);
      for (const Slice& slice : step.bindings) {
        Region& region = regions_[index_of(slice)];
        if (!region.written_by_chosen || region.saved) continue;
        region.saved = Copies(use, region.slice.bytes, 1);
        region.saved.add_fill(commands, working(region));
      }
    }
    if (index + 1 == steps.size()) continue;
    add_barrier(commands);
    commands.push_back(command(step, 0));
  }
}

size_t ReplayMemory::index_of(const Slice& slice) const {
  auto after = std::ranges::upper_bound(regions_, start_of(slice), {},
                                        [](const Region& region) { return start_of(region.slice); });
  return static_cast<size_t>(after - regions_.begin()) - 1;
}

const Port* ReplayMemory::port_of(const Region& region) const {
  return region.slice.storage ? nullptr : &recipe_.ports[region.slice.port.index];
}

engine::Range ReplayMemory::original(const Region& region) const { return frame_.range_of(region.slice); }

engine::Range ReplayMemory::working(const Region& region) const {
  return region.work ? region.work.at(0) : original(region);
}

engine::Command ReplayMemory::command(const Step& step, uint64_t turn) const {
  return lower(step, [&](const Slice& slice) {
    // Hidden ports are never copied.
    if (!slice.storage && slice.port.index < kHiddenPorts) return frame_.range_of(slice);
    const Region& region = regions_[index_of(slice)];
    engine::Range whole = region.rotated ? region.rotated.at(turn) : working(region);
    return engine::Range{whole.buffer, whole.offset + slice.offset - region.slice.offset, slice.bytes};
  });
}

Commands ReplayMemory::resets(bool everything) const {
  Commands commands;
  for (const Region& region : regions_) {
    const Port* port = port_of(region);
    bool afresh = port && (port->zero || port->kind == Port::Kind::input);
    if (!region.written_by_chosen || region.rotates || !(afresh || everything)) continue;
    if (region.saved || region.work) {
      commands.push_back(engine::Copy{region.saved ? region.saved.at(0) : original(region), working(region)});
    } else if (afresh) {
      commands.push_back(engine::Clear{working(region)});
    }
  }
  return commands;
}

}  // namespace gpulane
