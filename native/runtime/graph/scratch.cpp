#include "runtime/graph/scratch.h"

namespace gpulane {

void Scratch::grow(DeviceContext& device, std::span<const uint64_t> bytes) {
  auto is_large_enough = [&](const Arenas& arenas, size_t i) {
    return i < arenas.size() && arenas[i] && arenas[i]->bytes >= bytes[i];
  };
  Arenas larger(bytes.size()), before = arenas_and_generation().first;
  Commands clears;  // so that scratch which is not zeroed never shows what another buffer held
  for (size_t i = 0; i < bytes.size(); ++i) {
    if (is_large_enough(before, i)) continue;
    larger[i] = device.transfers.allocate(bytes[i], Purpose::graph).storage;
    add_clear(clears, *device.queue, {larger[i]->buffer.get(), 0, round_up(bytes[i], 4)});
  }
  if (clears.empty()) return;
  auto job = std::make_shared<CommandJob>(std::move(clears), std::make_shared<Arenas>(larger));
  job->terms.uses = {{id, true}};
  device.transfers.enqueue(std::move(job)).submit();

  std::lock_guard lock(mutex_);
  arenas_.resize(std::max(arenas_.size(), bytes.size()));
  for (size_t i = 0; i < bytes.size(); ++i) {
    if (!is_large_enough(arenas_, i)) std::swap(arenas_[i], larger[i]);
  }
  ++generation_;
}

std::pair<Arenas, uint64_t> Scratch::arenas_and_generation() const {
  std::lock_guard lock(mutex_);
  return {arenas_, generation_};
}

uint64_t Scratch::bytes() const {
  uint64_t total = 0;
  for (const auto& arena : arenas_and_generation().first) total += round_up(arena->bytes, 16);
  return total;
}

}  // namespace gpulane
