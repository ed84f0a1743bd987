#include "runtime/measure/copies.h"

#include "base/numbers.h"

namespace gpulane {
namespace {

constexpr uint64_t kCacheLine = 64;
constexpr uint64_t kLargestSharedBuffer = 32 * MiB;

}  // namespace

uint64_t Copies::stride_for(const Limits& limits, uint64_t bytes) {
  return round_up(bytes, std::max<uint64_t>(
                             {kCacheLine, limits.storage_alignment_bytes, limits.uniform_alignment_bytes}));
}

Copies::Copies(const EngineUse& use, uint64_t bytes, uint64_t count)
    : bytes_(bytes), stride_(stride_for(use.queue.adapter.limits, bytes)), count_(count) {
  // Never all in one buffer: WebGPU cannot copy within a buffer, so add_fill() needs a second.
  per_buffer_ = std::clamp<uint64_t>(kLargestSharedBuffer / stride_, 1, divide_up(count, 2));
  for (uint64_t first = 0; first < count; first += per_buffer_) {
    uint64_t size = (std::min(per_buffer_, count - first) - 1) * stride_ + bytes;
    buffers_.push_back(use.allocate(size, engine::Memory::device, Purpose::graph));
  }
}

engine::Range Copies::at(uint64_t index) const {
  index %= count_;
  return {buffers_[index / per_buffer_].get(), index % per_buffer_ * stride_, bytes_};
}

void Copies::add_fill(std::vector<engine::Command>& commands, const engine::Range& original) const {
  auto first_of = [&](size_t buffer, uint64_t count) {
    return engine::Range{buffers_[buffer].get(), 0, (count - 1) * stride_ + bytes_};
  };
  commands.push_back(engine::Copy{original, at(0)});
  // The first buffer doubles what it has by way of the second, and is then copied to all the others.
  for (uint64_t done = 1; done < per_buffer_; done *= 2) {
    uint64_t more = std::min(done, per_buffer_ - done);
    commands.push_back(engine::Barrier{});
    commands.push_back(engine::Copy{first_of(0, more), first_of(1, more)});
    commands.push_back(engine::Barrier{});
    commands.push_back(
        engine::Copy{first_of(1, more), {buffers_[0].get(), done * stride_, first_of(1, more).size}});
  }
  if (buffers_.size() > 1) commands.push_back(engine::Barrier{});
  for (size_t i = 1; i < buffers_.size(); ++i) {
    uint64_t count = std::min(per_buffer_, count_ - i * per_buffer_);
    commands.push_back(engine::Copy{first_of(0, count), first_of(i, count)});
  }
}

}  // namespace gpulane
