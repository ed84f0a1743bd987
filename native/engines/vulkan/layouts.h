// Every kernel's buffers are bindings 0, 1, 2... of one descriptor set, so kernels with the same kinds of
// buffer share a layout.
#pragma once

#include <mutex>

#include "engines/vulkan/context.h"

namespace gpulane::engine::vulkan {

// A descriptor pool, all of whose sets have one layout. They are freed with it.
struct SetPool {
  Handle<VkDescriptorPool> pool;
  std::vector<VkDescriptorSet> sets;
};

// Safe from any thread.
class Layout {
 public:
  Layout(const Context& vk, std::vector<VkDescriptorType> types, uint32_t immediate_bytes);

  VkPipelineLayout handle() const { return pipeline_layout_; }

  SetPool create_sets(uint32_t count) const;
  void write_set(VkDescriptorSet set, std::span<const Range> bindings, bool only_parameters = false) const;

  // A stock of sets, so that a program which is submitted once creates none. It grows to the most that were
  // borrowed at one time. Return a set once the GPU is done with it.
  VkDescriptorSet borrow_set();
  void return_set(VkDescriptorSet set) noexcept;

 private:
  const Context& vk_;
  const std::vector<VkDescriptorType> types_;
  Handle<VkDescriptorSetLayout> set_layout_;
  Handle<VkPipelineLayout> pipeline_layout_;

  std::mutex mutex_;  // for the stock
  std::vector<Handle<VkDescriptorPool>> pools_;
  std::vector<VkDescriptorSet> spare_;
  size_t set_count_ = 0;
};

class Layouts {
 public:
  explicit Layouts(const Context& vk) : vk_(vk) {}

  Layout& get(const shader::Signature& signature);

 private:
  const Context& vk_;
  std::mutex mutex_;
  std::map<std::pair<std::vector<VkDescriptorType>, uint32_t>, Layout> layouts_;
};

}  // namespace gpulane::engine::vulkan
