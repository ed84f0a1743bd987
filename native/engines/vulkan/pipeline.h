// A compute pipeline from Tint's SPIR-V or the caller's.
#pragma once

#include "drivers/wgsl_compiler.h"
#include "engines/vulkan/layouts.h"

namespace gpulane::engine::vulkan {

class VulkanPipeline final : public Pipeline {
 public:
  VulkanPipeline(const Context& vk, Layout& layout, drivers::WgslCompiler& compiler,
                 std::shared_ptr<const Source> source, shader::CacheEntry& cached);

  VkPipeline handle() const { return handle_; }
  std::string native_code() override { return code_; }
  PipelineResources resources() override;
  std::span<const shader::CheckedIndex> checked_indices() const override { return checked_; }

  Layout& layout;

 private:
  void prepare(drivers::WgslCompiler* validator);  // null for code that an earlier process validated
  void choose_subgroups(bool matrices);
  Handle<VkPipeline> create(VkPipelineCache cache, VkPipelineCreateFlags flags) const;

  const Context& vk_;
  const std::shared_ptr<const Source> source_;
  std::string code_;             // as it was compiled or given
  std::vector<uint32_t> words_;  // with the bindings of `layout`
  std::string entry_;
  std::vector<shader::CheckedIndex> checked_;
  uint32_t subgroup_size_ = 0;  // 0 leaves it to the driver
  VkPipelineShaderStageCreateFlags stage_flags_ = 0;
  Handle<VkPipeline> handle_;
};

}  // namespace gpulane::engine::vulkan
