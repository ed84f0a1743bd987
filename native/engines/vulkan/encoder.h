// Commands into a command buffer.
#pragma once

#include "engines/vulkan/recording.h"

namespace gpulane::engine::vulkan {

struct Encoding {
  std::span<const Command> commands;
  std::span<const VkDescriptorSet> sets;  // one for each dispatch
  const Timers* timers = nullptr;         // without them, the commands' timers are passed over
  VkEvent end_mark = VK_NULL_HANDLE;      // set once every command has run
  VkCommandBufferUsageFlags usage = 0;
};

// Replaces what `out` held.
void encode(const Context& vk, VkCommandBuffer out, const Encoding& encoding);

}  // namespace gpulane::engine::vulkan
