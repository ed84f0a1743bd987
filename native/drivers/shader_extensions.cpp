// The extensions that add to what SPIR-V may do, and cost nothing where it does not.
#include <utility>

#include "drivers/vulkan_features.h"

namespace gpulane::drivers {
namespace {

struct ShaderExtension {
  const char* name;
  int features_type = 0;  // the sType of its struct of features, if it has one
  const char* needs = nullptr;
};

constexpr ShaderExtension kShaderExtensions[] = {
    {"VK_EXT_shader_atomic_float2", 1000273000, "VK_EXT_shader_atomic_float"},
    {"VK_EXT_shader_float8", 1000567000},
    {"VK_EXT_shader_replicated_composites", 1000564000},
    {"VK_EXT_shader_subgroup_ballot"},
    {"VK_EXT_shader_subgroup_vote"},
    {"VK_GOOGLE_decorate_string"},
    {"VK_GOOGLE_hlsl_functionality1"},
    {"VK_GOOGLE_user_type"},
    {"VK_INTEL_shader_integer_functions2", 1000209000},
    {"VK_KHR_compute_shader_derivatives", 1000201000},
    {"VK_KHR_shader_bfloat16", 1000141000},
    {"VK_KHR_shader_clock", 1000181000},
    {"VK_KHR_shader_expect_assume", 1000544000},
    {"VK_KHR_shader_float_controls2", 1000528000},
    {"VK_KHR_shader_quad_control", 1000235000, "VK_KHR_shader_maximal_reconvergence"},
    {"VK_KHR_shader_relaxed_extended_instruction", 1000558000},
    {"VK_KHR_shader_subgroup_rotate", 1000416000},
    {"VK_KHR_workgroup_memory_explicit_layout", 1000336000},
    {"VK_NV_shader_atomic_float16_vector", 1000563000},
    {"VK_NV_shader_sm_builtins", 1000154000},
    {"VK_NV_shader_subgroup_partitioned"},
};

}  // namespace

void VulkanFeatures::add_shader_extensions(const VulkanInstance& instance, const VulkanDevice& device) {
  VkPhysicalDeviceFeatures2 query{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2};
  Flags* last = nullptr;
  for (auto [name, features_type, needs] : kShaderExtensions) {
    if (!device.has_extension(name) || (needs && !device.has_extension(needs))) continue;
    extensions.push_back(name);
    Flags& added = shader_extensions_[name] = {static_cast<VkStructureType>(features_type)};
    added.flags[0] = true;
    if (!features_type) continue;
    added.pNext = std::exchange(query.pNext, &added);
    if (!last) last = &added;
  }
  instance.GetPhysicalDeviceFeatures2(device.handle, &query);
  if (last) last->pNext = std::exchange(core.pNext, query.pNext);
}

bool VulkanFeatures::has(std::string_view extension, size_t feature) const {
  auto found = shader_extensions_.find(extension);
  return found != shader_extensions_.end() && found->second.flags.at(feature);
}

}  // namespace gpulane::drivers
