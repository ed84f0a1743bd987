// Spare staging buffers, by kind of memory and by size in powers of two. Safe from any thread.
#pragma once

#include <deque>

#include "runtime/queue/resources.h"

namespace gpulane {

struct StagingBuffer {
  Owned<engine::Buffer> buffer;
  engine::Memory memory = engine::Memory::upload;

  engine::Buffer* get() const { return buffer.get(); }
  engine::Buffer* operator->() const { return buffer.get(); }
  explicit operator bool() const { return bool(buffer); }
};

class StagingPool {
 public:
  // The size of the buffer that take() gives for `bytes`.
  static uint64_t size_for(uint64_t bytes);

  // A buffer that the GPU is not using. It never waits for one.
  StagingBuffer take(const EngineUse& use, engine::Memory memory, uint64_t bytes);
  // For reuse once `serial` has finished. Returns whether the pool is now worth trimming when it goes idle.
  bool give_back(StagingBuffer staging, Serial serial) noexcept;
  // Drops every spare buffer, or only the large ones.
  void trim(bool everything) noexcept;
  // When the device closes. Buffers that come back later are dropped.
  void close() noexcept;

 private:
  struct Spare {
    Owned<engine::Buffer> buffer;
    Serial serial = 0;
  };

  std::mutex mutex_;
  std::map<std::pair<uint64_t, engine::Memory>, std::deque<Spare>> spares_;  // the longest unused first
  uint64_t spare_bytes_ = 0;
  bool closed_ = false;
};

}  // namespace gpulane
