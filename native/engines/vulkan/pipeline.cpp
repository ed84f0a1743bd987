#include "engines/vulkan/pipeline.h"

#include <cstring>

#include "base/error.h"
#include "engines/vulkan/spirv_support.h"
#include "engines/wgsl_program.h"
#include "shader/packing.h"

namespace gpulane::engine::vulkan {
namespace {

// The sections of a cache entry.
enum Section { kCode, kSubgroupSize, kDriverCache, kSectionCount };

struct Specialization {
  std::vector<VkSpecializationMapEntry> entries;
  std::vector<uint64_t> values;
};

Specialization specialize(const shader::Signature& signature) {
  using shader::Scalar;
  Specialization out;
  for (const shader::Override& constant : signature.overrides) {
    if (!constant.value || !constant.id) continue;
    Scalar type = constant.type == Scalar::boolean ? Scalar::u32 : constant.type;
    out.entries.push_back(
        {*constant.id, static_cast<uint32_t>(out.values.size() * 8), shader::size_of(type)});
    out.values.push_back(shader::constant_bits(constant));
  }
  return out;
}

drivers::WgslCompiler::Purpose tint_mode(const Source& source) {
  using drivers::WgslCompiler;
  if (source.reports_bounds) return WgslCompiler::kInstrumentable;
  return source.bounds_checks ? WgslCompiler::kChecked : WgslCompiler::kUnchecked;
}

double number_of(const VkPipelineExecutableStatisticKHR& statistic) {
  switch (statistic.format) {
    case VK_PIPELINE_EXECUTABLE_STATISTIC_FORMAT_BOOL32_KHR:
      return statistic.value.b32;
    case VK_PIPELINE_EXECUTABLE_STATISTIC_FORMAT_INT64_KHR:
      return static_cast<double>(statistic.value.i64);
    case VK_PIPELINE_EXECUTABLE_STATISTIC_FORMAT_UINT64_KHR:
      return static_cast<double>(statistic.value.u64);
    default:
      return statistic.value.f64;
  }
}

}  // namespace

VulkanPipeline::VulkanPipeline(const Context& vk, Layout& layout, drivers::WgslCompiler& compiler,
                               std::shared_ptr<const Source> source, shader::CacheEntry& cached)
    : layout(layout), vk_(vk), source_(std::move(source)) {
  bool warm = cached.size() == kSectionCount && cached[kSubgroupSize].size() == sizeof subgroup_size_;
  if (!warm) {
    drivers::TintSpirv tint;
    if (source_->language == Language::wgsl)
      tint = compiler.to_spirv(wgsl_program(*source_), tint_mode(*source_));
    cached.assign(kSectionCount, "");
    cached[kCode].assign(reinterpret_cast<const char*>(tint.words.data()), tint.words.size() * 4);
    cached[kSubgroupSize].assign(reinterpret_cast<const char*>(&tint.subgroup_size), sizeof subgroup_size_);
    cached[kDriverCache] = std::move(tint.pipeline_cache);
  }
  code_ = source_->language == Language::wgsl ? cached[kCode] : source_->code;
  std::memcpy(&subgroup_size_, cached[kSubgroupSize].data(), sizeof subgroup_size_);
  prepare(warm ? nullptr : &compiler);

  std::string& blob = cached[kDriverCache];
  VkPipelineCacheCreateInfo info{VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO, nullptr, 0, blob.size(),
                                 blob.data()};
  Handle<VkPipelineCache> cache = GPULANE_VK_MAKE(vk, PipelineCache, info);
  handle_ = create(cache, 0);
  if (warm) return;
  size_t size = 0;
  if (vk.GetPipelineCacheData(vk.device, cache, &size, nullptr) != VK_SUCCESS) return;
  blob.resize(size);
  blob.resize(vk.GetPipelineCacheData(vk.device, cache, &size, blob.data()) == VK_SUCCESS ? size : 0);
}

void VulkanPipeline::prepare(drivers::WgslCompiler* validator) {
  const shader::Signature& signature = source_->signature;
  bool from_tint = source_->language == Language::wgsl;
  words_.resize(code_.size() / 4);
  std::memcpy(words_.data(), code_.data(), words_.size() * 4);
  shader::Constants constants;
  for (const shader::Override& constant : signature.overrides) {
    if (!from_tint && constant.value && constant.id)
      constants[std::to_string(*constant.id)] = *constant.value;
  }
  shader::SpirvModule module =
      shader::reflect_spirv(words_, from_tint ? std::nullopt : std::optional(signature.entry), constants);
  entry_ = module.signature.entry;
  if (!from_tint) require_support(vk_, module);
  if (!from_tint && validator) require_valid(vk_, *validator, words_, constants);
  if (module.signature.workgroup_size != signature.workgroup_size) {
    fail(ErrorKind::unsupported,
         "gpulane and Tint disagree on its workgroup size. Write the size as a plain number.");
  }

  std::vector<shader::BindPoint> points;
  for (const shader::Binding& binding : signature.bindings) {
    bool same_group = !points.empty() && points.back().group == binding.group;
    uint32_t rank = same_group ? points.back().binding + 1 : 0;
    points.push_back({binding.group, from_tint ? rank : binding.binding});
  }
  shader::flatten_bindings(words_, points);
  if (source_->reports_bounds) {
    checked_ = shader::add_bounds_checks(words_, entry_, static_cast<uint32_t>(points.size() - 1),
                                         vk_.features.robustness.robustBufferAccess2);
  }

  choose_subgroups(std::ranges::count(module.capabilities, shader::kCooperativeMatrixCapability));
}

// The settings that Dawn gives its pipelines, and that Tint's code counts on. A caller's SPIR-V gets Vulkan's
// defaults.
void VulkanPipeline::choose_subgroups(bool matrices) {
  const shader::Signature& signature = source_->signature;
  bool from_tint = source_->language == Language::wgsl;
  if (subgroup_size_ && !vk_.physical.adapter.has("subgroup-size-control"))
    fail(ErrorKind::unsupported, "@subgroup_size needs the feature 'subgroup-size-control'.");
  if (matrices || subgroup_size_ || signature.subgroup_size)
    stage_flags_ |= VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
  if (from_tint && !subgroup_size_) subgroup_size_ = vk_.properties.preferred_subgroup_size();
  if (!vk_.properties.takes_subgroup_size()) subgroup_size_ = 0;
  if (from_tint && !subgroup_size_ && vk_.features.v13.subgroupSizeControl)
    stage_flags_ |= VK_PIPELINE_SHADER_STAGE_CREATE_ALLOW_VARYING_SUBGROUP_SIZE_BIT;
  if (matrices && !from_tint && signature.workgroup_size[0] % vk_.properties.subgroups.subgroupSize) {
    fail(ErrorKind::compile,
         "cooperative matrices need a workgroup width that is a multiple of the subgroup size, ",
         vk_.properties.subgroups.subgroupSize, ".");
  }
}

Handle<VkPipeline> VulkanPipeline::create(VkPipelineCache cache, VkPipelineCreateFlags flags) const {
  VkShaderModuleCreateInfo module_info{VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, nullptr, 0,
                                       words_.size() * 4, words_.data()};
  Handle<VkShaderModule> module = GPULANE_VK_MAKE(vk_, ShaderModule, module_info);
  Specialization constants =
      source_->language == Language::spirv ? specialize(source_->signature) : Specialization{};
  VkSpecializationInfo specialization{static_cast<uint32_t>(constants.entries.size()),
                                      constants.entries.data(), constants.values.size() * 8,
                                      constants.values.data()};
  VkPipelineShaderStageRequiredSubgroupSizeCreateInfo subgroups{
      VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO, nullptr, subgroup_size_};
  VkPipelineRobustnessCreateInfoEXT unchecked{VK_STRUCTURE_TYPE_PIPELINE_ROBUSTNESS_CREATE_INFO_EXT,
                                              nullptr,
                                              VK_PIPELINE_ROBUSTNESS_BUFFER_BEHAVIOR_DISABLED_EXT,
                                              VK_PIPELINE_ROBUSTNESS_BUFFER_BEHAVIOR_DISABLED_EXT,
                                              VK_PIPELINE_ROBUSTNESS_BUFFER_BEHAVIOR_DISABLED_EXT,
                                              VK_PIPELINE_ROBUSTNESS_IMAGE_BEHAVIOR_DISABLED_EXT};
  VkComputePipelineCreateInfo info{VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO, nullptr, flags};
  if (!source_->bounds_checks && vk_.features.pipeline_robustness.pipelineRobustness) info.pNext = &unchecked;
  info.stage = {VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                subgroup_size_ ? &subgroups : nullptr,
                stage_flags_,
                VK_SHADER_STAGE_COMPUTE_BIT,
                module,
                entry_.c_str(),
                constants.entries.empty() ? nullptr : &specialization};
  info.layout = layout.handle();
  VkPipeline pipeline = VK_NULL_HANDLE;
  VkResult result = vk_.CreateComputePipelines(vk_.device, cache, 1, &info, nullptr, &pipeline);
  if (result == VK_ERROR_UNKNOWN || result == VK_ERROR_INITIALIZATION_FAILED ||
      result == VK_ERROR_FEATURE_NOT_PRESENT) {
    fail(ErrorKind::compile, "the driver refused it, with VkResult ", int{result}, ".");
  }
  check(result, "vkCreateComputePipelines");
  return {vk_.device, pipeline, vk_.DestroyPipeline};
}

PipelineResources VulkanPipeline::resources() {
  PipelineResources out;
  if (subgroup_size_) out.execution_width = subgroup_size_;
  if (!vk_.features.statistics.pipelineExecutableInfo) return out;
  // A twin, because some drivers bypass their caches for a pipeline that keeps statistics.
  Handle<VkPipeline> twin = create(VK_NULL_HANDLE, VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR);
  VkPipelineInfoKHR pipeline{VK_STRUCTURE_TYPE_PIPELINE_INFO_KHR, nullptr, twin};
  VkPipelineExecutablePropertiesKHR first{VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_PROPERTIES_KHR};
  uint32_t count = 1;
  check(vk_.GetPipelineExecutablePropertiesKHR(vk_.device, &pipeline, &count, &first),
        "vkGetPipelineExecutablePropertiesKHR");
  if (!count) return out;
  if (first.subgroupSize) out.execution_width = first.subgroupSize;

  VkPipelineExecutableInfoKHR executable{VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_INFO_KHR, nullptr, twin, 0};
  auto query = [&](VkPipelineExecutableStatisticKHR* into) {
    check(vk_.GetPipelineExecutableStatisticsKHR(vk_.device, &executable, &count, into),
          "vkGetPipelineExecutableStatisticsKHR");
  };
  query(nullptr);
  std::vector<VkPipelineExecutableStatisticKHR> statistics(
      count, {VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_STATISTIC_KHR});
  query(statistics.data());
  for (const auto& statistic : statistics) out.statistics[statistic.name] = number_of(statistic);
  return out;
}

}  // namespace gpulane::engine::vulkan
