// The driver's objects that one program is recorded into, and a stock of them for one-off programs.
#pragma once

#include "engines/vulkan/allocator.h"

namespace gpulane::engine::vulkan {

// Two timestamp queries for each timer. The host resets and reads them where it can, which adds no command to
// the submission. Otherwise the GPU resets them, and copies them to `copied`.
struct Timers {
  uint32_t count = 0;
  Handle<VkQueryPool> queries;
  std::unique_ptr<Buffer> copied;
};

// Each has its own command pool, so that threads record at the same time with no lock.
struct Recording {
  Handle<VkCommandPool> pool;
  VkCommandBuffer plain = nullptr;
  VkCommandBuffer timed = nullptr;  // the same commands with timestamps, which cost time
  Handle<VkEvent> end_mark;         // the last command sets it
  Timers timers;
};

// Safe from any thread.
class Recordings {
 public:
  Recordings(const Context& vk, Allocator& allocator);

  std::unique_ptr<Recording> create() const;
  Timers create_timers(uint32_t count) const;

  std::unique_ptr<Recording> borrow();
  // Once the GPU is done with it.
  void give_back(std::unique_ptr<Recording> recording) noexcept;
  // Frees most of the stock.
  void trim() noexcept;

 private:
  const Context& vk_;
  Allocator& allocator_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Recording>> spare_;
};

}  // namespace gpulane::engine::vulkan
