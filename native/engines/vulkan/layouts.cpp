#include "engines/vulkan/layouts.h"

#include "base/numbers.h"
#include "engines/host_room.h"
#include "engines/vulkan/allocator.h"

namespace gpulane::engine::vulkan {
namespace {

constexpr size_t kMostBindings = 16 + 12;  // the most that any adapter's limits allow
constexpr size_t kFewestSets = 4;
constexpr size_t kMostSets = 256;

}  // namespace

Layout::Layout(const Context& vk, std::vector<VkDescriptorType> types, uint32_t immediate_bytes)
    : vk_(vk), types_(std::move(types)) {
  std::vector<VkDescriptorSetLayoutBinding> bindings;
  for (uint32_t i = 0; i < types_.size(); ++i)
    bindings.push_back({i, types_[i], 1, VK_SHADER_STAGE_COMPUTE_BIT});
  VkDescriptorSetLayoutCreateInfo set_info{VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO, nullptr, 0,
                                           static_cast<uint32_t>(bindings.size()), bindings.data()};
  set_layout_ = GPULANE_VK_MAKE(vk, DescriptorSetLayout, set_info);
  VkDescriptorSetLayout set_layout = set_layout_;
  VkPushConstantRange immediate{VK_SHADER_STAGE_COMPUTE_BIT, 0, immediate_bytes};
  VkPipelineLayoutCreateInfo info{VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                  nullptr,
                                  0,
                                  1,
                                  &set_layout,
                                  immediate_bytes ? 1u : 0u,
                                  &immediate};
  pipeline_layout_ = GPULANE_VK_MAKE(vk, PipelineLayout, info);
}

SetPool Layout::create_sets(uint32_t count) const {
  check_room_for_sets(vk_.physical.adapter, count);
  std::vector<VkDescriptorPoolSize> sizes;
  for (VkDescriptorType type : types_) sizes.push_back({type, count});
  VkDescriptorPoolCreateInfo pool_info{VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO, nullptr,     0, count,
                                       static_cast<uint32_t>(sizes.size()),           sizes.data()};
  SetPool made{GPULANE_VK_MAKE(vk_, DescriptorPool, pool_info), std::vector<VkDescriptorSet>(count)};
  std::vector<VkDescriptorSetLayout> layouts(count, set_layout_);
  VkDescriptorSetAllocateInfo info{VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, nullptr, made.pool, count,
                                   layouts.data()};
  check(vk_.AllocateDescriptorSets(vk_.device, &info, made.sets.data()), "vkAllocateDescriptorSets");
  return made;
}

void Layout::write_set(VkDescriptorSet set, std::span<const Range> bindings, bool only_parameters) const {
  std::array<VkDescriptorBufferInfo, kMostBindings> buffers;
  std::array<VkWriteDescriptorSet, kMostBindings> writes;
  uint32_t count = 0;
  for (uint32_t i = 0; i < bindings.size(); ++i) {
    if (only_parameters && !bindings[i].parameter) continue;
    // Tint reads a uniform buffer 16 bytes at a time.
    uint64_t size =
        types_[i] == VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER ? round_up(bindings[i].size, 16) : bindings[i].size;
    buffers[i] = {handle_of(bindings[i].buffer), bindings[i].offset, size};
    writes[count++] = {
        VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET, nullptr, set, i, 0, 1, types_[i], nullptr, &buffers[i]};
  }
  vk_.UpdateDescriptorSets(vk_.device, count, writes.data(), 0, nullptr);
}

VkDescriptorSet Layout::borrow_set() {
  std::unique_lock lock(mutex_);
  if (spare_.empty()) {
    auto count = static_cast<uint32_t>(std::clamp(set_count_, kFewestSets, kMostSets));
    lock.unlock();
    SetPool more = create_sets(count);
    lock.lock();
    spare_.reserve(set_count_ + count);  // so that return_set() never allocates
    pools_.push_back(std::move(more.pool));
    spare_.insert(spare_.end(), more.sets.begin(), more.sets.end());
    set_count_ += count;
  }
  VkDescriptorSet set = spare_.back();
  spare_.pop_back();
  return set;
}

void Layout::return_set(VkDescriptorSet set) noexcept {
  std::lock_guard lock(mutex_);
  spare_.push_back(set);
}

Layout& Layouts::get(const shader::Signature& signature) {
  std::vector<VkDescriptorType> types;
  for (const shader::Binding& binding : signature.bindings) {
    types.push_back(binding.space == shader::Space::uniform ? VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER
                                                            : VK_DESCRIPTOR_TYPE_STORAGE_BUFFER);
  }
  auto immediate_bytes =
      static_cast<uint32_t>(signature.immediate ? round_up(signature.immediate->type->size, 4) : 0);
  std::lock_guard lock(mutex_);
  return layouts_.try_emplace({types, immediate_bytes}, vk_, types, immediate_bytes).first->second;
}

}  // namespace gpulane::engine::vulkan
