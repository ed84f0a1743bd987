#include "runtime/memory/commands.h"

namespace gpulane {
namespace {

engine::Range part_of(const engine::Range& range, uint64_t done, uint64_t most) {
  return {range.buffer, range.offset + done, std::min(most, range.size - done), range.parameter};
}

}  // namespace

void add_copy(Commands& commands, const Queue& queue, engine::Range from, engine::Range to) {
  for (uint64_t done = 0, most = queue.piece_bytes; done < from.size; done += most)
    commands.push_back(engine::Copy{part_of(from, done, most), part_of(to, done, most)});
}

void add_clear(Commands& commands, const Queue& queue, engine::Range range) {
  for (uint64_t done = 0; done < range.size; done += queue.piece_bytes)
    commands.push_back(engine::Clear{part_of(range, done, queue.piece_bytes)});
}

void add_barrier(Commands& commands, bool asked) {
  if (!commands.empty() && !std::holds_alternative<engine::Barrier>(commands.back()))
    commands.push_back(engine::Barrier{asked});
}

uint64_t bytes_of(const engine::Command& command) {
  if (auto* copy = std::get_if<engine::Copy>(&command)) return copy->from.size;
  if (auto* clear = std::get_if<engine::Clear>(&command)) return clear->range.size;
  uint64_t bytes = 0;
  if (auto* dispatch = std::get_if<engine::Dispatch>(&command)) {
    for (const engine::Range& range : dispatch->bindings) bytes += range.size;
  }
  return bytes;
}

Submission record_once(const EngineUse& use, std::span<const engine::Command> commands, bool timed) {
  Owned<engine::Program> program = use.record(commands, /*once=*/true);
  return {program.get(), std::move(program), timed};
}

std::optional<Piece> CommandJob::prepare(const Turn& turn) {
  // A caller's dispatch is one piece with its timer.
  uint64_t most = terms.charge ? UINT64_MAX : turn.use.queue.piece_bytes;
  size_t end = next_;
  for (uint64_t bytes = 0; end < commands_.size() && bytes < most; ++end) bytes += bytes_of(commands_[end]);
  Piece piece{record_once(turn.use, std::span(commands_).subspan(next_, end - next_),
                          terms.charge && terms.charge->timed),
              end == commands_.size() ? Piece::Next::none : Piece::Next::after_previous};
  next_ = end;
  return piece;
}

void CommandJob::release(Serial) noexcept {
  commands_ = Commands();
  resources_ = nullptr;
}

}  // namespace gpulane
