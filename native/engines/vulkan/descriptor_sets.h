// The descriptor sets of one program's dispatches.
#pragma once

#include "engines/vulkan/layouts.h"

namespace gpulane::engine::vulkan {

class DescriptorSets {
 public:
  DescriptorSets() = default;
  DescriptorSets(const DescriptorSets&) = delete;
  ~DescriptorSets();

  // A short program that is submitted `once` borrows its sets. Any other has its own, which go with it.
  void create(std::span<const Command> commands, bool once);
  // Points its own sets at the buffers that the commands' parameters now have.
  void rebind(std::span<const Command> commands);

  // One for each dispatch, in order; null for a dispatch that binds nothing.
  std::span<const VkDescriptorSet> by_dispatch() const { return by_dispatch_; }

 private:
  void borrow(std::span<const Command> commands);
  void create_own(std::span<const Command> commands);

  std::vector<VkDescriptorSet> by_dispatch_;
  std::vector<bool> rebinds_;  // by dispatch: whether it is the first with its set, and has a parameter
  std::vector<std::pair<Layout*, VkDescriptorSet>> borrowed_;
  std::vector<Handle<VkDescriptorPool>> pools_;
};

}  // namespace gpulane::engine::vulkan
