#include "runtime/memory/read_job.h"

#include <cstring>

namespace gpulane {

ReadJob::ReadJob(Slice source, std::span<std::byte> out) : source_(std::move(source)), rest_(out) {
  terms.uses = {{source_.storage->id, false}};
  terms.host_access = terms.without_effect = true;
  terms.heavy = out.size() > kHostPieceBytes / 4;
}

std::optional<Piece> ReadJob::prepare(const Turn& turn) {
  const Timeline& timeline = turn.use.queue.timeline;
  bool in_place = source_.storage->buffer->readable || source_.bytes == 0;
  if (!in_place) return read_by_staging(turn);
  // A copy by the GPU would follow the work that the driver has, so a copy by the host waits for it too.
  bool idle = turn.exclusive && timeline.finished() == timeline.submitted();
  if (!std::exchange(waited_, true) && !idle) return Piece{{}, Piece::Next::after_this, true};
  return read_in_place();
}

void ReadJob::copy_out(const std::byte* from, std::span<std::byte> out) {
  if (!out.empty()) with_caller_memory([&] { std::memcpy(out.data(), from, out.size()); });
}

Piece ReadJob::read_in_place() {
  std::span<std::byte> out = rest_.first(std::min<uint64_t>(rest_.size(), kHostPieceBytes));
  if (!out.empty()) copy_out(source_.storage->buffer->read() + source_.end() - rest_.size(), out);
  rest_ = rest_.subspan(out.size());
  return {{}, rest_.empty() ? Piece::Next::none : Piece::Next::at_once, true};
}

Piece ReadJob::read_by_staging(const Turn& turn) {
  Queue& queue = turn.use.queue;
  // Of two pieces, the scheduler has waited for the older; after the last, for all.
  while (staged_.size() > (rest_.empty() ? 0 : 1)) {
    Staged& oldest = staged_.front();
    copy_out(oldest.buffer->read() + oldest.skip, oldest.out);
    queue.give_back(std::move(oldest.buffer), 0);
    staged_.erase(staged_.begin());
  }
  if (rest_.empty()) return {};

  uint64_t at = source_.end() - rest_.size(), start = round_down(at, queue.copy_alignment);
  uint64_t stop = std::min(start + kHostPieceBytes, source_.end());
  uint64_t bytes = round_up(stop, queue.copy_alignment) - start;
  staged_.reserve(2);
  Staged staged{queue.staging.take(turn.use, engine::Memory::download, bytes), at - start,
                rest_.first(stop - at)};
  engine::Command copy = engine::Copy{source_.at(start, bytes).range(), {staged.buffer.get(), 0, bytes}};
  Submission submission = record_once(turn.use, {&copy, 1});
  rest_ = rest_.subspan(staged.out.size());
  staged_.push_back(std::move(staged));
  return {std::move(submission), rest_.empty() ? Piece::Next::after_this : Piece::Next::after_previous, true};
}

void ReadJob::release(Serial last_serial) noexcept {
  for (Staged& staged : staged_) source_.storage->queue->give_back(std::move(staged.buffer), last_serial);
  staged_.clear();
  source_ = {};
}

}  // namespace gpulane
