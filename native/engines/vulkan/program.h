// Commands recorded once into a command buffer, and replayed by submitting it again.
#pragma once

#include "engines/vulkan/descriptor_sets.h"
#include "engines/vulkan/recording.h"

namespace gpulane::engine::vulkan {

// The time from one timestamp to another, on a counter of so many bits. It is right across one wrap of the
// counter, and 0 if the second timestamp is the earlier one.
constexpr uint64_t ticks_between(uint64_t from, uint64_t to, uint32_t bits) {
  uint64_t mask = bits >= 64 ? UINT64_MAX : (uint64_t{1} << bits) - 1, elapsed = (to - from) & mask;
  return elapsed > mask / 2 ? 0 : elapsed;
}

class VulkanProgram final : public Program {
 public:
  VulkanProgram(const Context& vk, Recordings& recordings, bool once)
      : vk_(vk), recordings_(recordings), once_(once) {}
  ~VulkanProgram() override;

  // Apart from the constructor, so that the destructor returns what a failure leaves behind.
  void record(std::span<const Command> commands);
  // Clears the last submission's end mark and timers, and returns the command buffer to submit.
  VkCommandBuffer prepare_submission(bool timed);

  bool rebind(std::span<const Command> commands, bool timed) override;
  bool ran_to_end() override;
  void read_timers(std::vector<Interval>& intervals) override;

 private:
  void encode_into(VkCommandBuffer& out, std::span<const Command> commands, const Timers* timers);

  const Context& vk_;
  Recordings& recordings_;
  const bool once_;
  DescriptorSets sets_;
  std::unique_ptr<Recording> recording_;
  bool recorded_ = false;
  bool timed_ = false;           // the last submission
  std::vector<uint64_t> ticks_;  // two for each timer
};

}  // namespace gpulane::engine::vulkan
