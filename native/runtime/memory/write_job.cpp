#include "runtime/memory/write_job.h"

#include <cstring>

namespace gpulane {
namespace {

// A write up to this size is staged whole, so that its caller does not wait for the GPU.
constexpr uint64_t kLargestStagedWhole = 16 * MiB;
// A task's write up to this size is copied before the task first yields, as a request's inputs are.
constexpr uint64_t kLargestCopiedAtOnce = 64 * KiB;

}  // namespace

WriteJob::WriteJob(Slice target, std::span<const std::byte> data, Kind kind)
    : target_(std::move(target)), kind_(kind), next_(target_.offset), source_(data) {
  terms.uses = {{target_.storage->id, true}};
  terms.host_access = true;
  terms.fills_new = kind == Kind::initial;
  terms.heavy = data.size() > kHostPieceBytes / 4;
}

uint64_t WriteJob::staged_bytes() const {
  return target_.bytes <= kLargestStagedWhole ? target_.bytes : 2 * kHostPieceBytes;
}

std::optional<Piece> WriteJob::prepare(const Turn& turn) {
  if (target_.bytes == 0) return commit(), Piece{};
  Queue& queue = turn.use.queue;
  queue.give_back(std::move(staging_), turn.previous);
  bool in_place = turn.exclusive && target_.storage->buffer->host;
  bool must_wait = kind_ == Kind::cancellable && target_.bytes > kHostPieceBytes && !in_place;
  if (!std::exchange(waited_, true) && must_wait) return Piece{{}, Piece::Next::after_this, true};
  if (!neighbours_ && has_neighbours(queue.copy_alignment)) return read_neighbours(turn);
  return write_piece(turn);
}

bool WriteJob::has_neighbours(uint64_t alignment) const {
  return target_.offset % alignment || (target_.end() % alignment && !target_.reaches_end());
}

// No other job can write those words in between: this one keeps its place in their buffer's line.
Piece WriteJob::read_neighbours(const Turn& turn) {
  if (target_.bytes <= kLargestStagedWhole) with_caller_memory([&] { keep_rest(); });
  StagingBuffer words = turn.use.queue.staging.take(turn.use, engine::Memory::download, 8);
  const engine::Command copies[] = {
      engine::Copy{target_.at(round_down(target_.offset, 4), 4).range(), {words.get(), 0, 4}},
      engine::Copy{target_.at(round_up(target_.end(), 4) - 4, 4).range(), {words.get(), 4, 4}}};
  Submission submission = record_once(turn.use, copies);
  neighbours_ = std::move(words);
  return {std::move(submission), Piece::Next::after_this, needs_caller_};
}

Piece WriteJob::write_piece(const Turn& turn) {
  Queue& queue = turn.use.queue;
  engine::Buffer& buffer = *target_.storage->buffer;
  uint64_t start = round_down(next_, queue.copy_alignment);
  uint64_t stop = std::min(start + kHostPieceBytes, target_.end());
  bool last = stop == target_.end();
  // The padding is kept as zeros, since a kernel reads the last word whole.
  uint64_t padded = !last ? stop : target_.reaches_end() ? buffer.size : round_up(stop, queue.copy_alignment);
  auto fill = [&](std::byte* to) {
    std::memset(to + (stop - start), 0, padded - stop);
    if (neighbours_) std::memcpy(to, neighbours_->read(), next_ - start);
    if (neighbours_ && !target_.reaches_end())
      std::memcpy(to + (stop - start), neighbours_->read() + 8 - (padded - stop), padded - stop);
    copy_out(to + (next_ - start), next_, stop - next_);
  };

  Piece piece{{}, last ? Piece::Next::none : Piece::Next::at_once};
  if (turn.exclusive && buffer.host) {
    if (commit()) fill(buffer.host + start);
  } else {
    staging_ = queue.staging.take(turn.use, engine::Memory::upload, padded - start);
    engine::Command copy =
        engine::Copy{{staging_.get(), 0, padded - start}, {&buffer, start, padded - start}};
    piece.submission = record_once(turn.use, {&copy, 1});
    fill(staging_->host);
    if (!last && target_.bytes > kLargestStagedWhole) piece.next = Piece::Next::after_previous;
  }
  next_ = stop;
  piece.needs_caller = !last && needs_caller_;
  return piece;
}

// `from` is a position in the buffer.
void WriteJob::copy_out(std::byte* to, uint64_t from, uint64_t bytes) {
  with_caller_memory([&] {
    if (source_.empty()) return;
    copied_ = from + bytes - (target_.end() - source_.size());
    std::memcpy(to, source_.data() + copied_ - bytes, bytes);
  });
}

// Copies what is still needed of the caller's memory. Nobody will read a new buffer whose caller has left, so
// its data is not kept.
void WriteJob::keep_rest() {
  if (!needs_caller_) return;
  std::span<const std::byte> rest = source_.subspan(kind_ == Kind::initial ? source_.size() : copied_);
  kept_ = std::make_unique_for_overwrite<std::byte[]>(rest.size());
  std::ranges::copy(rest, kept_.get());
  source_ = {kept_.get(), rest.size()};
  copied_ = 0;
  needs_caller_ = false;
}

void WriteJob::copy_from_caller() {
  if (source_.size() <= kLargestCopiedAtOnce) with_caller_memory([&] { keep_rest(); });
}

bool WriteJob::let_caller_go() noexcept try {
  with_caller_memory([&] { keep_rest(); });
  return true;
} catch (const std::bad_alloc&) {
  return false;
}

void WriteJob::release(Serial last_serial) noexcept {
  Queue& queue = *target_.storage->queue;
  queue.give_back(std::move(staging_), last_serial);
  queue.give_back(std::move(neighbours_), last_serial);
  std::unique_ptr<std::byte[]> kept;
  {
    std::lock_guard lock(caller_memory());
    kept = std::move(kept_);
    needs_caller_ = false;
  }
  target_ = {};
}

}  // namespace gpulane
