#include "runtime/graph/script.h"

#include "base/numbers.h"

namespace gpulane {
namespace {

// The host looks at a loop's flag between submissions. A short body is repeated within one, to save round
// trips.
constexpr size_t kStepsPerSubmission = 256;
constexpr size_t kMostRoundsPerSubmission = 8;

uint32_t rounds_for(const Loop& loop, std::span<const Plan::Stage> stages) {
  size_t steps = 1;
  for (const Plan::Stage& stage : stages) steps += stage.steps.size();
  size_t rounds = std::min({kStepsPerSubmission / steps, kMostRoundsPerSubmission, size_t{loop.count}});
  return static_cast<uint32_t>(std::max<size_t>(rounds, 1));
}

uint32_t parameter_number(const Ports& ports, uint32_t port) {
  return static_cast<uint32_t>(std::ranges::lower_bound(ports.parameters(), port) -
                               ports.parameters().begin()) +
         1;
}

template <class Visit>
void for_each_range(engine::Command& command, Visit visit) {
  if (auto* dispatch = std::get_if<engine::Dispatch>(&command)) {
    std::ranges::for_each(dispatch->bindings, visit);
  } else if (auto* copy = std::get_if<engine::Copy>(&command)) {
    visit(copy->from);
    visit(copy->to);
  } else if (auto* clear = std::get_if<engine::Clear>(&command)) {
    visit(clear->range);
  }
}

// Puts `with` in place of `count` commands from `at` on.
void replace(Commands& commands, size_t at, size_t count, Commands& with) {
  auto first = commands.begin() + static_cast<ptrdiff_t>(at);
  if (count < with.size()) first = commands.insert(first, with.size() - count, engine::Barrier{});
  if (count > with.size()) first = commands.erase(first, first + static_cast<ptrdiff_t>(count - with.size()));
  std::ranges::move(with, first);
}

}  // namespace

Script::Script(const Queue& queue, const Recipe& recipe, const Plan& plan, const Frame& frame,
               const Arenas& arenas, Style style)
    : recipe_(recipe),
      frame_(frame),
      begins_with_clears_(!plan.stages.front().clears.empty()),
      bases_(recipe.ports.parameters().size()) {
  Resolver range_of = [&](const Slice& slice) -> engine::Range {
    uint32_t port = slice.port.index;
    if (slice.storage || port < kHiddenPorts) return frame.range_of(slice);
    if (recipe.ports[port].kind == Port::Kind::parameter)
      return {nullptr, slice.offset, slice.bytes, parameter_number(recipe.ports, port)};
    if (recipe.ports[port].kind != Port::Kind::scratch) return frame.range_of(slice);
    return {arenas[plan.places[port].arena]->buffer.get(), plan.places[port].offset + slice.offset,
            slice.bytes};
  };
  for (auto first = plan.stages.begin(), last = first; first != plan.stages.end(); first = last) {
    last = std::find_if(first, plan.stages.end(),
                        [&](const Plan::Stage& s) { return s.region != first->region; });
    Part& part = parts_.emplace_back();
    if (is_loop(first->region)) {
      part.loop = &recipe.loops[first->region / 2];
      part.rounds = rounds_for(*part.loop, {first, last});
    }
    Commands& commands = part.commands;
    bool began = false;
    for (uint32_t round = 0; round < part.rounds; ++round) {
      for (const Plan::Stage& stage : std::span(first, last)) {
        add_barrier(commands, began && style.asks_for_barriers);
        if (!stage.steps.empty() && !std::exchange(began, true) && style.timers)
          commands.push_back(engine::BeginTimer{.exact = false});
        for (uint32_t step : stage.steps) commands.push_back(lower(recipe.steps[step], range_of));
        for (uint32_t port : stage.clears)
          add_clear(commands, queue,
                    range_of(Slice::of(PortRef{0, port, round_up(recipe.ports[port].bytes, 4)})));
      }
    }
    if (began && style.timers) commands.push_back(engine::EndTimer{});
    Commands download;
    if (part.loop && part.loop->has_flag) frame.add_guard_download(download);
    if (!download.empty()) add_barrier(commands);
    commands.insert(commands.end(), download.begin(), download.end());
  }
}

void Script::bind(std::span<const GivenBuffer> buffers) {
  if (!bases_.empty()) move_parameters(buffers);
  Commands &first = parts_.front().commands, &last = parts_.back().commands, uploads, downloads;
  frame_.add_uploads(uploads, buffers);
  // The script may begin with clears of scratch, which have a barrier after them and do not depend on an
  // upload.
  if (!begins_with_clears_) add_barrier(uploads);
  frame_.add_downloads(downloads, buffers);
  if (!downloads.empty()) downloads.insert(downloads.begin(), engine::Barrier{});
  replace(last, last.size() - downloads_, downloads_, downloads);
  downloads_ = downloads.size();
  replace(first, 0, uploads_, uploads);
  uploads_ = uploads.size();
}

void Script::move_parameters(std::span<const GivenBuffer> buffers) {
  std::vector<engine::Range> bases(bases_.size());
  for (const auto& [port, slice] : buffers) {
    if (recipe_.ports[port].kind == Port::Kind::parameter)
      bases[parameter_number(recipe_.ports, port) - 1] = slice.range();
  }
  for (Part& part : parts_) {
    for (engine::Command& command : part.commands) {
      for_each_range(command, [&](engine::Range& range) {
        if (!range.parameter) return;
        range.buffer = bases[range.parameter - 1].buffer;
        range.offset += bases[range.parameter - 1].offset - bases_[range.parameter - 1].offset;
      });
    }
  }
  bases_ = std::move(bases);
}

}  // namespace gpulane
