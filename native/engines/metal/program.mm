#include "engines/metal/program.h"

#include <algorithm>

#include "engines/metal/encoder.h"

namespace gpulane::engine::metal {
namespace {

bool is_timer_edge(const Command& command) {
  return std::holds_alternative<BeginTimer>(command) || std::holds_alternative<EndTimer>(command);
}

bool is_loose_timer(const Command& command) {
  auto* timer = std::get_if<BeginTimer>(&command);
  return timer && !timer->exact;
}

bool is_barrier(const Command& command) { return std::holds_alternative<Barrier>(command); }

}  // namespace

Serial MetalProgram::submit(Queue& queue, bool timed) {
  id<MTLCommandBuffer> target = queue.begin();
  if (!timed) {
    encode(queue, target, commands_);
    return queue.finish(target, nullptr);
  }
  parts_.clear();
  if (std::ranges::any_of(commands_, is_loose_timer)) {
    encode(queue, target, commands_);
    return queue.finish(target, parts_.emplace_back(Part{true}).span);
  }
  bool in_timer = false;
  for (auto first = commands_.begin(); first != commands_.end(); in_timer = !in_timer) {
    auto last = std::find_if(first, commands_.end(), is_timer_edge);
    if (in_timer || !std::all_of(first, last, is_barrier)) {
      if (!parts_.empty()) target = queue.split(target, parts_.back().span);
      parts_.push_back({in_timer});
      encode(queue, target, {first, last});
    }
    first = last == commands_.end() ? last : last + 1;
  }
  return queue.finish(target, parts_.empty() ? nullptr : parts_.back().span);
}

void MetalProgram::read_timers(std::vector<Interval>& intervals) {
  intervals.clear();
  double origin = 0, previous_end = 0;
  for (const Part& part : parts_) {
    // A command buffer's start time may be from before it had finished waiting for the last one. One
    // without work may have no times at all.
    double start = std::max(part.span->start_s, previous_end);
    previous_end = std::max(part.span->end_s, start);
    if (!part.is_timer) continue;
    if (origin == 0) origin = start;
    intervals.push_back({start - origin, previous_end - start});
  }
}

}  // namespace gpulane::engine::metal
