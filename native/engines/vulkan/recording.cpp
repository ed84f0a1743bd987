#include "engines/vulkan/recording.h"

namespace gpulane::engine::vulkan {
namespace {

constexpr size_t kMostSpares = 256;
constexpr size_t kSparesWhenIdle = 16;

}  // namespace

Recordings::Recordings(const Context& vk, Allocator& allocator) : vk_(vk), allocator_(allocator) {
  spare_.reserve(kMostSpares);
}

std::unique_ptr<Recording> Recordings::create() const {
  auto recording = std::make_unique<Recording>();
  VkCommandPoolCreateInfo pool_info{VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, nullptr,
                                    VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT, vk_.family};
  recording->pool = GPULANE_VK_MAKE(vk_, CommandPool, pool_info);
  VkEventCreateInfo event_info{VK_STRUCTURE_TYPE_EVENT_CREATE_INFO};
  recording->end_mark = GPULANE_VK_MAKE(vk_, Event, event_info);
  return recording;
}

Timers Recordings::create_timers(uint32_t count) const {
  VkQueryPoolCreateInfo info{VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO, nullptr, 0, VK_QUERY_TYPE_TIMESTAMP,
                             2 * count};
  Timers timers{count, GPULANE_VK_MAKE(vk_, QueryPool, info)};
  // lavapipe's vkGetQueryPoolResults waits until the whole queue is idle.
  if (!vk_.features.v12.hostQueryReset || vk_.properties.driver.driverID == VK_DRIVER_ID_MESA_LLVMPIPE)
    timers.copied = allocator_.create_buffer(2 * count * sizeof(uint64_t), Memory::download);
  return timers;
}

std::unique_ptr<Recording> Recordings::borrow() {
  std::unique_lock lock(mutex_);
  if (spare_.empty()) {
    lock.unlock();
    return create();
  }
  std::unique_ptr<Recording> recording = std::move(spare_.back());
  spare_.pop_back();
  return recording;
}

void Recordings::give_back(std::unique_ptr<Recording> recording) noexcept {
  std::lock_guard lock(mutex_);
  if (spare_.size() < kMostSpares) spare_.push_back(std::move(recording));
}

void Recordings::trim() noexcept {
  for (;;) {
    std::unique_ptr<Recording> surplus;  // destroyed after the lock is released
    std::lock_guard lock(mutex_);
    if (spare_.size() <= kSparesWhenIdle) return;
    surplus = std::move(spare_.back());
    spare_.pop_back();
  }
}

}  // namespace gpulane::engine::vulkan
