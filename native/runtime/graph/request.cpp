#include "runtime/graph/request.h"

#include <cstring>

namespace gpulane {

Request::Request(std::shared_ptr<Graph> graph, RequestValues values)
    : graph_(*graph), running_(std::move(graph)), values_(std::move(values)), slicer_(graph_.slicer_) {
  if (slicer_) pace_.emplace();
  terms.uses.reserve(values_.buffers.size());
  for (const auto& [index, slice] : values_.buffers) {
    const Port& port = graph_.recipe.ports[index];
    terms.uses.push_back({slice.storage->id, port.kind == Port::Kind::output ||
                                                 (port.kind == Port::Kind::parameter && port.written)});
  }
}

void Request::copy_from_caller() {
  if (filled_) return;
  size_t total = 0;
  for (auto input : values_.inputs) total += input.size();
  auto kept = std::make_unique<Kept>(Kept{std::make_unique_for_overwrite<std::byte[]>(total),
                                          {},
                                          {values_.scalars.begin(), values_.scalars.end()}});
  std::byte* next = kept->bytes.get();
  for (auto input : values_.inputs) {
    kept->inputs.emplace_back(next, input.size());
    next = std::ranges::copy(input, next).out;
  }
  values_.inputs = kept->inputs;
  values_.scalars = kept->scalars;
  kept_ = std::move(kept);
}

std::optional<Piece> Request::prepare(const Turn& turn) {
  if (!slot_ && !take_slot(turn)) return std::nullopt;
  if (!filled_) {
    auto fill = [&] { slot_->frame.fill(values_); };
    turn.on_worker ? with_caller_memory(fill)
                   : fill();  // a caller cannot leave in the middle of its own step
    if (withdrawn()) return std::nullopt;
    filled_ = true;
    kept_ = nullptr;
  }
  if (!bound_ && !(bound_ = bind(turn))) return std::nullopt;
  return next_piece(turn.use);
}

bool Request::take_slot(const Turn& turn) {
  Slot* slot = graph_.slots_.take(std::static_pointer_cast<SlotHolder>(shared()),
                                  turn.on_worker || !graph_.moves_much_);
  if (slot) slot_ = slot;
  return slot;
}

// Finds or records the programs for its buffers. Returns false if that is too slow for the caller's thread.
bool Request::bind(const Turn& turn) {
  bool may_record = turn.on_worker || !graph_.records_long_, timed = terms.charge->timed;
  if (graph_.options.pool) {
    uint64_t generation = 0;
    std::tie(arenas_, generation) = graph_.scratch_->arenas_and_generation();
    if (generation != slot_->scratch_generation) {
      if (!may_record) return false;
      graph_.update_script(*slot_, arenas_, generation);
    }
  }
  if (!slicer_ && (programs_ = slot_->programs.find(slot_->frame, values_.buffers, timed))) return true;
  if (!may_record) return false;
  slot_->script->bind(values_.buffers);
  if (!slicer_) programs_ = &slot_->programs.record(turn.use, *slot_->script, values_.buffers, timed);
  return true;
}

// The last part is never skipped: its end is the end of the request.
void Request::skip_finished_parts() {
  for (auto parts = slot_->script->parts(); command_ == 0 && part_ + 1 < parts.size(); ++part_, rounds_ = 0) {
    const Loop* loop = parts[part_].loop;
    uint64_t count = loop ? loop->rounds(slot_->frame.scalars()) : 1;
    bool empty = programs_ ? !(*programs_)[part_] : parts[part_].commands.empty();
    if (empty || rounds_ >= count) continue;
    if (!rounds_ || !loop->has_flag || !slot_->frame.has_stopped(*loop)) return;
  }
}

Piece Request::next_piece(const EngineUse& use) {
  skip_finished_parts();
  auto parts = slot_->script->parts();
  const Script::Part& part = parts[part_];
  Piece piece{{}, Piece::Next::at_once};
  if (slicer_) {
    piece.submission = record_slice(use, part.commands);
    if (command_) return piece;
  } else {
    piece.submission = {(*programs_)[part_].get(), {}, terms.charge->timed};
  }
  rounds_ += part.rounds;
  if (part_ + 1 == parts.size()) {
    piece.next = Piece::Next::none;
  } else if (const Loop* loop = part.loop) {
    // A program is not submitted while it runs, and the flag is read from what it leaves. That is downloaded
    // to the one buffer for guards, which a later part may need too.
    const Recipe& recipe = graph_.recipe;
    bool again = rounds_ < loop->rounds(slot_->frame.scalars());
    bool shares_download = recipe.loops.size() > 1 || !recipe.guarded_extents.empty();
    if (loop->has_flag ? again || shares_download : again && !slicer_) piece.next = Piece::Next::after_this;
  }
  return piece;
}

Submission Request::record_slice(const EngineUse& use, const Commands& commands) {
  size_t end = slicer_->cut(*pace_, *slot_->script, part_, command_);
  try {
    bool timed = terms.charge->timed && end > command_;
    Commands slice;
    if (timed) slice.push_back(engine::BeginTimer{.exact = false});
    slice.insert(slice.end(), commands.begin() + static_cast<ptrdiff_t>(command_),
                 commands.begin() + static_cast<ptrdiff_t>(end));
    if (timed) slice.push_back(engine::EndTimer{});
    Submission submission = record_once(use, slice, timed);
    command_ = end == commands.size() ? 0 : end;
    return submission;
  } catch (...) {
    slicer_->undo(*pace_);
    throw;
  }
}

void Request::piece_took(Clock::duration time) noexcept { slicer_->took(*pace_, time); }

void Request::release(Serial) noexcept {
  values_ = {};
  kept_ = nullptr;
  arenas_.clear();
  running_ = nullptr;
}

void Request::copy_outputs(Outputs outputs) {
  if (slot_) slot_->frame.check_guards();
  auto ports = graph_.recipe.ports.outputs();
  for (size_t i = 0; i < outputs.size(); ++i) {
    std::span<const std::byte> data = slot_ ? slot_->frame.output(ports[i]) : moved_[i];
    if (!data.empty()) std::memcpy(outputs[i].data(), data.data(), std::min(data.size(), outputs[i].size()));
  }
}

void Request::expect(Outputs outputs) {
  std::unique_lock lock(results_, std::defer_lock);
  if (position()) lock.lock();  // until it is begun, no other thread knows of it
  expected_ = outputs;
  ++expecting_;
}

bool Request::stop_expecting() {
  std::lock_guard lock(results_);
  --expecting_;
  return delivered_;
}

void Request::deliver(const EngineUse&, Outputs outputs, bool expecting) {
  std::lock_guard lock(results_);
  expecting_ -= expecting;
  if (refusal_) refusal_->raise();
  if (!delivered_) copy_outputs(outputs);
  delivered_ = true;
  moved_.clear();
  if (slot_) graph_.slots_.give_back(*std::exchange(slot_, nullptr), *this);
  emptied_.store(true, std::memory_order_release);
}

void Request::discard_results() noexcept {
  if (emptied_.load(std::memory_order_acquire)) return;
  std::lock_guard lock(results_);
  discarded_ = true;
  moved_.clear();
  if (ended() && slot_) graph_.slots_.give_back(*std::exchange(slot_, nullptr), *this);
}

void Request::leave_slot() {
  std::lock_guard lock(results_);
  if (slot_ && finished() && !discarded_) {
    try {
      if (expecting_) {
        copy_outputs(expected_);
        delivered_ = true;
      } else {
        slot_->frame.check_guards();
        moved_.clear();
        for (uint32_t port : graph_.recipe.ports.outputs()) {
          std::span<const std::byte> data = slot_->frame.output(port);
          moved_.emplace_back(data.begin(), data.end());
        }
      }
    } catch (const Error& error) {
      if (error.kind != ErrorKind::argument) throw;
      refusal_ = Failure::current();
    }
  }
  slot_ = nullptr;
}

}  // namespace gpulane
