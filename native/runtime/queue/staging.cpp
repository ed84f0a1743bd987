#include "runtime/queue/staging.h"

#include <bit>

#include "base/numbers.h"
#include "runtime/queue/queue.h"

namespace gpulane {
namespace {

constexpr uint64_t kSmallest = 256;
constexpr uint64_t kLargestKeptWhenIdle = 4 * KiB;
constexpr uint64_t kMostSpareBytes = 32 * MiB;
constexpr size_t kMostOfOneSize = 256;

}  // namespace

uint64_t StagingPool::size_for(uint64_t bytes) { return std::bit_ceil(std::max(bytes, kSmallest)); }

StagingBuffer StagingPool::take(const EngineUse& use, engine::Memory memory, uint64_t bytes) {
  uint64_t size = size_for(bytes);
  {
    std::lock_guard lock(mutex_);
    std::deque<Spare>& spares = spares_[{size, memory}];
    if (!spares.empty() && spares.front().serial <= use.queue.timeline.finished()) {
      StagingBuffer staging{std::move(spares.front().buffer), memory};
      spares.pop_front();
      spare_bytes_ -= size;
      return staging;
    }
  }
  return {use.allocate(size, memory, Purpose::staging), memory};
}

bool StagingPool::give_back(StagingBuffer staging, Serial serial) noexcept try {
  std::lock_guard lock(mutex_);
  if (closed_ || !staging) return false;
  uint64_t size = staging->size;  // the buffer is alive: the pool is closed before the engine is destroyed
  std::deque<Spare>& spares = spares_[{size, staging.memory}];
  if (spares.size() == kMostOfOneSize || spare_bytes_ + size > kMostSpareBytes) return false;
  spares.push_back({std::move(staging.buffer), serial});
  spare_bytes_ += size;
  return size > kLargestKeptWhenIdle;
} catch (const std::bad_alloc&) {
  return false;
}

void StagingPool::trim(bool everything) noexcept {
  decltype(spares_) dropped;  // destroyed after the lock is released
  std::lock_guard lock(mutex_);
  while (!spares_.empty() && (everything || spares_.rbegin()->first.first > kLargestKeptWhenIdle)) {
    auto largest = spares_.extract(std::prev(spares_.end()));
    spare_bytes_ -= largest.key().first * largest.mapped().size();
    dropped.insert(std::move(largest));
  }
}

void StagingPool::close() noexcept {
  {
    std::lock_guard lock(mutex_);
    closed_ = true;
  }
  trim(true);
}

}  // namespace gpulane
