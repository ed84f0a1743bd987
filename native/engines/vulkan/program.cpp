#include "engines/vulkan/program.h"

#include <cstring>

#include "engines/vulkan/encoder.h"

namespace gpulane::engine::vulkan {

VulkanProgram::~VulkanProgram() {
  if (once_ && recorded_) recordings_.give_back(std::move(recording_));
}

void VulkanProgram::record(std::span<const Command> commands) {
  auto ends_timer = [](const Command& command) { return std::holds_alternative<EndTimer>(command); };
  auto timer_count = static_cast<uint32_t>(std::ranges::count_if(commands, ends_timer));
  ticks_.resize(2 * timer_count);
  sets_.create(commands, once_);
  recording_ = once_ ? recordings_.borrow() : recordings_.create();
  // A program that may be submitted with or without its timers is recorded both ways.
  if (!timer_count || !once_) encode_into(recording_->plain, commands, nullptr);
  if (timer_count) {
    if (recording_->timers.count != timer_count) recording_->timers = recordings_.create_timers(timer_count);
    encode_into(recording_->timed, commands, &recording_->timers);
  }
  recorded_ = true;
}

bool VulkanProgram::rebind(std::span<const Command> commands, bool timed) {
  sets_.rebind(commands);
  timed = timed && !ticks_.empty();
  encode_into(timed ? recording_->timed : recording_->plain, commands, timed ? &recording_->timers : nullptr);
  return true;
}

void VulkanProgram::encode_into(VkCommandBuffer& out, std::span<const Command> commands,
                                const Timers* timers) {
  VkCommandBufferAllocateInfo info{VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, nullptr, recording_->pool,
                                   VK_COMMAND_BUFFER_LEVEL_PRIMARY, 1};
  if (!out) check(vk_.AllocateCommandBuffers(vk_.device, &info, &out), "vkAllocateCommandBuffers");
  VkCommandBufferUsageFlags usage = once_ ? VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT : 0;
  encode(vk_, out, {commands, sets_.by_dispatch(), timers, recording_->end_mark, usage});
}

VkCommandBuffer VulkanProgram::prepare_submission(bool timed) {
  check(vk_.ResetEvent(vk_.device, recording_->end_mark), "vkResetEvent");
  timed_ = !ticks_.empty() && (timed || once_);
  if (!timed_) return recording_->plain;
  const Timers& timers = recording_->timers;
  if (!timers.copied) vk_.ResetQueryPool(vk_.device, timers.queries, 0, 2 * timers.count);
  return recording_->timed;
}

bool VulkanProgram::ran_to_end() {
  VkResult status = vk_.GetEventStatus(vk_.device, recording_->end_mark);
  check(status, "vkGetEventStatus");
  return status == VK_EVENT_SET;
}

void VulkanProgram::read_timers(std::vector<Interval>& intervals) {
  intervals.clear();
  if (!timed_) return;
  const Timers& timers = recording_->timers;
  size_t bytes = ticks_.size() * sizeof(uint64_t);
  if (timers.copied) {
    std::memcpy(ticks_.data(), timers.copied->read(), bytes);
  } else {
    VkResult result = vk_.GetQueryPoolResults(vk_.device, timers.queries, 0, 2 * timers.count, bytes,
                                              ticks_.data(), sizeof(uint64_t), VK_QUERY_RESULT_64_BIT);
    check(result, "vkGetQueryPoolResults");
    if (result == VK_NOT_READY) std::ranges::fill(ticks_, 0);  // on a driver that executes nothing
  }
  double tick_s = vk_.physical.properties.limits.timestampPeriod * 1e-9;
  auto between = [&](uint64_t from, uint64_t to) {
    return static_cast<double>(ticks_between(from, to, vk_.timestamp_bits)) * tick_s;
  };
  for (size_t i = 0; i < ticks_.size(); i += 2)
    intervals.push_back({between(ticks_[0], ticks_[i]), between(ticks_[i], ticks_[i + 1])});
}

}  // namespace gpulane::engine::vulkan
