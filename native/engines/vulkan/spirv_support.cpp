#include "engines/vulkan/spirv_support.h"

#include <cstring>

#include "base/error.h"

namespace gpulane::engine::vulkan {
namespace {

constexpr uint32_t kFirstFloatControl = 4464;  // the capability DenormPreserve

// `mode` is as in SpirvModule::float_controls.
bool has_float_control(const Context& vk, uint32_t mode, uint32_t bits) {
  const VkPhysicalDeviceFloatControlsProperties& p = vk.properties.floats;
  const VkBool32 table[][3] = {
      {p.shaderDenormPreserveFloat16, p.shaderDenormPreserveFloat32, p.shaderDenormPreserveFloat64},
      {p.shaderDenormFlushToZeroFloat16, p.shaderDenormFlushToZeroFloat32, p.shaderDenormFlushToZeroFloat64},
      {p.shaderSignedZeroInfNanPreserveFloat16, p.shaderSignedZeroInfNanPreserveFloat32,
       p.shaderSignedZeroInfNanPreserveFloat64},
      {p.shaderRoundingModeRTEFloat16, p.shaderRoundingModeRTEFloat32, p.shaderRoundingModeRTEFloat64},
      {p.shaderRoundingModeRTZFloat16, p.shaderRoundingModeRTZFloat32, p.shaderRoundingModeRTZFloat64},
  };
  return (bits == 16 || bits == 32 || bits == 64) && table[mode][bits / 32];
}

// Every capability that the engine enables where the device has it. Those of images and of other stages are
// here for modules that also hold other entry points.
std::map<std::string_view, VkBool32> capabilities_of(const Context& vk) {
  const drivers::VulkanFeatures& f = vk.features;
  const VkPhysicalDeviceFeatures& core = f.core.features;
  auto subgroups = [&](VkSubgroupFeatureFlags bit) {
    return vk.properties.subgroups.supportedOperations & bit;
  };
  // The struct has a feature for buffers, and five places on, one for workgroup memory.
  auto atomics = [&](size_t feature) {
    return f.has("VK_EXT_shader_atomic_float2", feature) || f.has("VK_EXT_shader_atomic_float2", feature + 5);
  };
  auto any_width = [&](uint32_t mode) {
    return has_float_control(vk, mode, 16) || has_float_control(vk, mode, 32) ||
           has_float_control(vk, mode, 64);
  };
  return {
      {"Matrix", true},
      {"Shader", true},
      {"Float16", f.v12.shaderFloat16},
      {"Float64", core.shaderFloat64},
      {"Int64", core.shaderInt64},
      {"Int64Atomics", f.v12.shaderBufferInt64Atomics},
      {"Int16", core.shaderInt16},
      {"UniformBufferArrayDynamicIndexing", core.shaderUniformBufferArrayDynamicIndexing},
      {"SampledImageArrayDynamicIndexing", core.shaderSampledImageArrayDynamicIndexing},
      {"StorageBufferArrayDynamicIndexing", core.shaderStorageBufferArrayDynamicIndexing},
      {"StorageImageArrayDynamicIndexing", core.shaderStorageImageArrayDynamicIndexing},
      {"ClipDistance", core.shaderClipDistance},
      {"CullDistance", core.shaderCullDistance},
      {"ImageCubeArray", core.imageCubeArray},
      {"SampleRateShading", core.sampleRateShading},
      {"Int8", f.v12.shaderInt8},
      {"InputAttachment", true},
      {"Sampled1D", true},
      {"Image1D", true},
      {"SampledCubeArray", core.imageCubeArray},
      {"SampledBuffer", true},
      {"ImageBuffer", true},
      {"StorageImageExtendedFormats", true},
      {"ImageQuery", true},
      {"DerivativeControl", true},
      {"StorageImageReadWithoutFormat", core.shaderStorageImageReadWithoutFormat},
      {"StorageImageWriteWithoutFormat", core.shaderStorageImageWriteWithoutFormat},
      {"GroupNonUniform", subgroups(VK_SUBGROUP_FEATURE_BASIC_BIT)},
      {"GroupNonUniformVote", subgroups(VK_SUBGROUP_FEATURE_VOTE_BIT)},
      {"GroupNonUniformArithmetic", subgroups(VK_SUBGROUP_FEATURE_ARITHMETIC_BIT)},
      {"GroupNonUniformBallot", subgroups(VK_SUBGROUP_FEATURE_BALLOT_BIT)},
      {"GroupNonUniformShuffle", subgroups(VK_SUBGROUP_FEATURE_SHUFFLE_BIT)},
      {"GroupNonUniformShuffleRelative", subgroups(VK_SUBGROUP_FEATURE_SHUFFLE_RELATIVE_BIT)},
      {"GroupNonUniformClustered", subgroups(VK_SUBGROUP_FEATURE_CLUSTERED_BIT)},
      {"GroupNonUniformQuad", subgroups(VK_SUBGROUP_FEATURE_QUAD_BIT)},
      {"Float8EXT", f.has("VK_EXT_shader_float8")},
      {"Float8CooperativeMatrixEXT", f.has("VK_EXT_shader_float8", 1)},
      {"SubgroupBallotKHR", f.has("VK_EXT_shader_subgroup_ballot")},
      {"DrawParameters", f.v11.shaderDrawParameters},
      {"WorkgroupMemoryExplicitLayoutKHR", f.has("VK_KHR_workgroup_memory_explicit_layout")},
      {"WorkgroupMemoryExplicitLayout8BitAccessKHR", f.has("VK_KHR_workgroup_memory_explicit_layout", 2)},
      {"WorkgroupMemoryExplicitLayout16BitAccessKHR", f.has("VK_KHR_workgroup_memory_explicit_layout", 3)},
      {"SubgroupVoteKHR", f.has("VK_EXT_shader_subgroup_vote")},
      {"StorageBuffer16BitAccess", f.v11.storageBuffer16BitAccess},
      {"UniformAndStorageBuffer16BitAccess", f.v11.uniformAndStorageBuffer16BitAccess},
      {"StoragePushConstant16", f.v11.storagePushConstant16},
      {"StorageInputOutput16", f.v11.storageInputOutput16},
      {"DeviceGroup", true},
      {"VariablePointersStorageBuffer", f.v11.variablePointersStorageBuffer},
      {"VariablePointers", f.v11.variablePointers},
      {"StorageBuffer8BitAccess", f.v12.storageBuffer8BitAccess},
      {"UniformAndStorageBuffer8BitAccess", f.v12.uniformAndStorageBuffer8BitAccess},
      {"StoragePushConstant8", f.v12.storagePushConstant8},
      {"DenormPreserve", any_width(0)},
      {"DenormFlushToZero", any_width(1)},
      {"SignedZeroInfNanPreserve", any_width(2)},
      {"RoundingModeRTE", any_width(3)},
      {"RoundingModeRTZ", any_width(4)},
      {"ShaderClockKHR", f.has("VK_KHR_shader_clock")},
      {"QuadControlKHR", f.has("VK_KHR_shader_quad_control")},
      {"BFloat16TypeKHR", f.has("VK_KHR_shader_bfloat16")},
      {"BFloat16DotProductKHR", f.has("VK_KHR_shader_bfloat16", 1)},
      {"BFloat16CooperativeMatrixKHR", f.has("VK_KHR_shader_bfloat16", 2)},
      {"ComputeDerivativeGroupQuadsKHR", f.has("VK_KHR_compute_shader_derivatives")},
      {"GroupNonUniformPartitionedEXT", f.has("VK_NV_shader_subgroup_partitioned")},
      {"ShaderNonUniform", true},
      {"RuntimeDescriptorArray", f.v12.runtimeDescriptorArray},
      {"VulkanMemoryModel", f.v12.vulkanMemoryModel},
      {"VulkanMemoryModelDeviceScope", f.v12.vulkanMemoryModelDeviceScope},
      {"ComputeDerivativeGroupLinearKHR", f.has("VK_KHR_compute_shader_derivatives", 1)},
      {"ShaderSMBuiltinsNV", f.has("VK_NV_shader_sm_builtins")},
      {"DemoteToHelperInvocation", f.v13.shaderDemoteToHelperInvocation},
      {"AtomicFloat16VectorNV", f.has("VK_NV_shader_atomic_float16_vector")},
      {"IntegerFunctions2INTEL", f.has("VK_INTEL_shader_integer_functions2")},
      {"AtomicFloat32MinMaxEXT", atomics(3)},
      {"AtomicFloat64MinMaxEXT", atomics(4)},
      {"AtomicFloat16MinMaxEXT", atomics(2)},
      {"ExpectAssumeKHR", f.has("VK_KHR_shader_expect_assume")},
      {"DotProductInputAll", f.v13.shaderIntegerDotProduct},
      {"DotProductInput4x8Bit", f.v13.shaderIntegerDotProduct},
      {"DotProductInput4x8BitPacked", f.v13.shaderIntegerDotProduct},
      {"DotProduct", f.v13.shaderIntegerDotProduct},
      {"CooperativeMatrixKHR", vk.physical.adapter.has("subgroup-matrix")},
      {"ReplicatedCompositesEXT", f.has("VK_EXT_shader_replicated_composites")},
      {"GroupNonUniformRotateKHR", f.has("VK_KHR_shader_subgroup_rotate")},
      {"FloatControls2", f.has("VK_KHR_shader_float_controls2")},
      {"AtomicFloat32AddEXT", f.float_atomics.shaderBufferFloat32AtomicAdd},
      {"AtomicFloat64AddEXT", f.float_atomics.shaderBufferFloat64AtomicAdd},
      {"AtomicFloat16AddEXT", atomics(1)},
  };
}

}  // namespace

void require_support(const Context& vk, const shader::SpirvModule& module) {
  if (module.version > 0x00010600) fail(ErrorKind::unsupported, "its SPIR-V version is above 1.6.");
  const auto known = capabilities_of(vk);
  std::set<std::string> lacking, never_enabled;
  for (uint32_t number : module.capabilities) {
    std::string name = shader::capability_name(number);
    auto found = known.find(name);
    if (found == known.end()) {
      never_enabled.insert(name);
    } else if (!found->second) {
      lacking.insert(name);
    }
  }
  for (auto [mode, bits] : module.float_controls) {
    std::string name = shader::capability_name(kFirstFloatControl + mode);
    if (!lacking.contains(name) && !has_float_control(vk, mode, bits))
      lacking.insert(concat(name, " for ", bits, "-bit floats"));
  }
  const drivers::VulkanFeatures& f = vk.features;
  for (const std::string& name : module.extensions) {
    if ((name == "SPV_KHR_maximal_reconvergence" && !f.reconvergence.shaderMaximalReconvergence) ||
        (name == "SPV_KHR_subgroup_uniform_control_flow" &&
         !f.uniform_flow.shaderSubgroupUniformControlFlow)) {
      lacking.insert(name);
    }
  }

  std::string needs;
  auto add = [&](const std::set<std::string>& names, const std::string& why) {
    if (!names.empty())
      needs += concat(needs.empty() ? "" : ", and ", quote_all(std::vector(names.begin(), names.end())), why);
  };
  add(lacking, concat(", which ", quote(vk.physical.adapter.name), " lacks"));
  add(never_enabled, ", which gpulane does not enable on any device");
  if (!needs.empty()) fail(ErrorKind::unsupported, "of SPIR-V's capabilities it needs ", needs, ".");
}

void require_valid(const Context& vk, drivers::WgslCompiler& validator, std::span<const uint32_t> words,
                   const shader::Constants& constants) {
  shader::check_spirv_limits(words, constants);
  std::vector<uint32_t> copy = shader::copy_for_validation(
      words, constants, vk.features.v12.scalarBlockLayout, drivers::WgslCompiler::kStopExtension);
  try {
    validator.validate_spirv(copy);
  } catch (const Error& error) {
    // naga gives workgroup memory the layout decorations of buffers. Drivers ignore them, but the validator
    // stops there, late in its work. It does the rest on a copy in which they are allowed.
    if (!std::strstr(error.what(), "VUID-StandaloneSpirv-None-10684")) throw;
    shader::make_workgroup_memory_private(copy);
    validator.validate_spirv(copy);
  }
}

}  // namespace gpulane::engine::vulkan
