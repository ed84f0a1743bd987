#include "drivers/vulkan_features.h"

#include <cstdio>
#include <cstring>

#include "base/text.h"
#include "drivers/tint_assumptions.h"

namespace gpulane::drivers {
namespace {

template <class Head, class Link>
void chain(Head& head, Link& link) {
  link.pNext = head.pNext;
  head.pNext = &link;
}

const char* kind_of(VkPhysicalDeviceType type) {
  if (type == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU) return "discrete";
  if (type == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU) return "integrated";
  return type == VK_PHYSICAL_DEVICE_TYPE_CPU ? "software" : "unknown";
}

std::string missing_for_dawn(const VkPhysicalDeviceFeatures& has) {
  const std::pair<bool, const char*> needs[] = {
      {has.robustBufferAccess, "robustBufferAccess"},
      {has.shaderUniformBufferArrayDynamicIndexing && has.shaderStorageBufferArrayDynamicIndexing &&
           has.shaderSampledImageArrayDynamicIndexing && has.shaderStorageImageArrayDynamicIndexing,
       "shader*ArrayDynamicIndexing"},
      {has.textureCompressionBC || (has.textureCompressionETC2 && has.textureCompressionASTC_LDR),
       "textureCompressionBC"},
      {has.fullDrawIndexUint32, "fullDrawIndexUint32"},
  };
  for (auto [met, name] : needs) {
    if (!met) return concat("its driver is too old: it lacks the Vulkan feature ", name);
  }
  return "";
}

Limits limits_of(const VkPhysicalDeviceProperties& core, const VulkanProperties& more) {
  const VkPhysicalDeviceLimits& vk = core.limits;
  Limits limits;
  limits.max_buffer_bytes = more.allocation.maxMemoryAllocationSize;
  if (more.v13.maxBufferSize)
    limits.max_buffer_bytes = std::min(limits.max_buffer_bytes, more.v13.maxBufferSize);
  uint64_t range = vk.maxStorageBufferRange;
  // NVIDIA's drivers compute arrayLength wrongly from 2 GiB up.
  if (core.vendorID == 0x10de) range = std::min<uint64_t>(range, 0x7ffffffc);
  limits.max_storage_binding_bytes = std::min(range, limits.max_buffer_bytes) / 4 * 4;
  limits.max_uniform_binding_bytes =
      std::min<uint64_t>(vk.maxUniformBufferRange, limits.max_buffer_bytes) / 16 * 16;
  limits.storage_alignment_bytes = std::max(4u, static_cast<uint32_t>(vk.minStorageBufferOffsetAlignment));
  limits.uniform_alignment_bytes = std::max(16u, static_cast<uint32_t>(vk.minUniformBufferOffsetAlignment));
  // The constants are Dawn's own ceilings, which its compiler enforces.
  limits.max_bind_groups = std::min(vk.maxBoundDescriptorSets, 4u);
  limits.max_storage_buffers = std::min(vk.maxPerStageDescriptorStorageBuffers, 16u);
  limits.max_uniform_buffers = std::min(vk.maxPerStageDescriptorUniformBuffers, 12u);
  limits.max_immediate_bytes = 64;
  limits.max_workgroup_memory_bytes = vk.maxComputeSharedMemorySize;
  limits.max_workgroup_threads = vk.maxComputeWorkGroupInvocations;
  if (uint32_t size = more.preferred_subgroup_size()) {
    limits.max_workgroup_threads = static_cast<uint32_t>(std::min<uint64_t>(
        limits.max_workgroup_threads, uint64_t{size} * more.v13.maxComputeWorkgroupSubgroups));
  }
  std::copy_n(vk.maxComputeWorkGroupSize, 3, limits.max_workgroup_size.begin());
  std::copy_n(vk.maxComputeWorkGroupCount, 3, limits.max_workgroup_count.begin());
  return limits;
}

const char* component_name(VkComponentTypeKHR type, bool f16) {
  switch (type) {
    case VK_COMPONENT_TYPE_FLOAT16_KHR:
      return f16 ? "f16" : nullptr;
    case VK_COMPONENT_TYPE_FLOAT32_KHR:
      return "f32";
    case VK_COMPONENT_TYPE_UINT32_KHR:
      return "u32";
    case VK_COMPONENT_TYPE_SINT32_KHR:
      return "i32";
    case VK_COMPONENT_TYPE_UINT8_KHR:
      return "u8";
    case VK_COMPONENT_TYPE_SINT8_KHR:
      return "i8";
    default:
      return nullptr;
  }
}

std::vector<SubgroupMatrixConfig> matrix_configs(const VulkanInstance& vk, VkPhysicalDevice handle,
                                                 bool f16) {
  uint32_t count = 0;
  vk.GetPhysicalDeviceCooperativeMatrixPropertiesKHR(handle, &count, nullptr);
  std::vector<VkCooperativeMatrixPropertiesKHR> offered(
      count, {VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR});
  vk.GetPhysicalDeviceCooperativeMatrixPropertiesKHR(handle, &count, offered.data());
  std::vector<SubgroupMatrixConfig> configs;
  for (const auto& p : offered) {
    const char* component = component_name(p.AType, f16);
    const char* result = component_name(p.ResultType, f16);
    if (component && result && p.AType == p.BType && p.CType == p.ResultType &&
        p.scope == VK_SCOPE_SUBGROUP_KHR && !p.saturatingAccumulation) {
      configs.push_back({component, result, p.MSize, p.NSize, p.KSize});
    }
  }
  return configs;
}

// Dawn withholds subgroups there: subgroupBroadcast on f16 is wrong.
bool is_intel_gen9(const VkPhysicalDeviceProperties& core) {
  constexpr uint32_t kFamilies[] = {0x1900, 0x3100, 0x3e00, 0x5900, 0x5a00, 0x8700, 0x9b00};
  return core.vendorID == 0x8086 && std::ranges::count(kFamilies, core.deviceID & 0xff00);
}

void add_features(const VulkanInstance& vk, VulkanDevice& device, const VulkanFeatures& has,
                  const VulkanProperties& more) {
  constexpr VkSubgroupFeatureFlags kOperations =
      VK_SUBGROUP_FEATURE_BASIC_BIT | VK_SUBGROUP_FEATURE_BALLOT_BIT | VK_SUBGROUP_FEATURE_SHUFFLE_BIT |
      VK_SUBGROUP_FEATURE_SHUFFLE_RELATIVE_BIT | VK_SUBGROUP_FEATURE_ARITHMETIC_BIT |
      VK_SUBGROUP_FEATURE_QUAD_BIT;
  constexpr VkShaderStageFlags kStages = VK_SHADER_STAGE_COMPUTE_BIT | VK_SHADER_STAGE_FRAGMENT_BIT;
  Adapter& adapter = device.adapter;

  bool f16 = has.v12.shaderFloat16 && has.core.features.shaderInt16 && has.v11.storageBuffer16BitAccess;
  bool subgroups = (more.subgroups.supportedOperations & kOperations) == kOperations &&
                   (more.subgroups.supportedStages & kStages) == kStages && has.v13.subgroupSizeControl &&
                   (!f16 || has.v12.shaderSubgroupExtendedTypes) && more.v13.minSubgroupSize >= 4 &&
                   more.v13.maxSubgroupSize <= 128 && !is_intel_gen9(device.properties);
  bool full_subgroups = subgroups && has.v13.computeFullSubgroups;
  bool broken_matrices = more.driver.driverID == VK_DRIVER_ID_INTEL_OPEN_SOURCE_MESA &&
                         device.properties.driverVersion < VK_MAKE_API_VERSION(0, 25, 2, 0);
  bool matrices = full_subgroups && has.matrices.cooperativeMatrix && has.v12.vulkanMemoryModel &&
                  has.v12.vulkanMemoryModelDeviceScope && !broken_matrices &&
                  vk.GetPhysicalDeviceCooperativeMatrixPropertiesKHR;

  if (has.v13.shaderIntegerDotProduct && more.v13.integerDotProduct4x8BitPackedSignedAccelerated)
    adapter.features.push_back("integer-dot-product");
  if (f16) adapter.features.push_back("shader-f16");
  if (matrices) {
    adapter.features.push_back("subgroup-matrix");
    adapter.subgroup_matrices = matrix_configs(vk, device.handle, f16);
  }
  bool one_size = more.v13.minSubgroupSize == more.v13.maxSubgroupSize;
  if (full_subgroups && (one_size || more.takes_subgroup_size())) {
    adapter.features.push_back("subgroup-size-control");
    adapter.fixed_subgroup_size = !more.takes_subgroup_size();
  }
  if (subgroups) {
    adapter.features.push_back("subgroups");
    adapter.min_subgroup_size = more.v13.minSubgroupSize;
    adapter.max_subgroup_size = more.v13.maxSubgroupSize;
  }
  if (device.properties.limits.timestampComputeAndGraphics) adapter.features.push_back("timestamp-query");
}

}  // namespace

bool VulkanDevice::has_extension(std::string_view name) const {
  return std::find(extensions.begin(), extensions.end(), name) != extensions.end();
}

VulkanFeatures::VulkanFeatures(const VulkanInstance& instance, const VulkanDevice& device) {
  if (device.properties.apiVersion >= VK_API_VERSION_1_2) {
    chain(core, v11);
    chain(core, v12);
  }
  if (device.properties.apiVersion >= VK_API_VERSION_1_3) chain(core, v13);
  auto optional = [&](const char* extension, auto& link) {
    if (!device.has_extension(extension)) return;
    extensions.push_back(extension);
    chain(core, link);
  };
  optional(VK_EXT_ROBUSTNESS_2_EXTENSION_NAME, robustness);
  optional(VK_EXT_PIPELINE_ROBUSTNESS_EXTENSION_NAME, pipeline_robustness);
  optional(VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME, matrices);
  optional(VK_KHR_SHADER_MAXIMAL_RECONVERGENCE_EXTENSION_NAME, reconvergence);
  optional(VK_KHR_SHADER_SUBGROUP_UNIFORM_CONTROL_FLOW_EXTENSION_NAME, uniform_flow);
  optional(VK_EXT_SHADER_ATOMIC_FLOAT_EXTENSION_NAME, float_atomics);
  optional(VK_KHR_PIPELINE_EXECUTABLE_PROPERTIES_EXTENSION_NAME, statistics);
  instance.GetPhysicalDeviceFeatures2(device.handle, &core);
}

VulkanProperties::VulkanProperties(const VulkanInstance& instance, const VulkanDevice& device) {
  VkPhysicalDeviceProperties2 all{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2};
  chain(all, id);
  chain(all, subgroups);
  chain(all, allocation);
  if (device.properties.apiVersion >= VK_API_VERSION_1_2) {
    chain(all, driver);
    chain(all, floats);
  }
  if (device.properties.apiVersion >= VK_API_VERSION_1_3) chain(all, v13);
  if (device.has_extension(VK_EXT_PCI_BUS_INFO_EXTENSION_NAME)) chain(all, pci);
  if (device.has_extension(VK_MSFT_LAYERED_DRIVER_EXTENSION_NAME)) chain(all, layered);
  instance.GetPhysicalDeviceProperties2(device.handle, &all);
}

uint32_t VulkanProperties::preferred_subgroup_size() const {
  return v13.minSubgroupSize == v13.maxSubgroupSize ? 0
                                                    : std::min(v13.minSubgroupSize * 2, v13.maxSubgroupSize);
}

VulkanDevice describe_device(const VulkanInstance& instance, VkPhysicalDevice handle) {
  VulkanDevice device{handle};
  instance.GetPhysicalDeviceProperties(handle, &device.properties);
  uint32_t count = 0;
  instance.EnumerateDeviceExtensionProperties(handle, nullptr, &count, nullptr);
  std::vector<VkExtensionProperties> extensions(count);
  instance.EnumerateDeviceExtensionProperties(handle, nullptr, &count, extensions.data());
  for (const auto& extension : extensions) device.extensions.push_back(extension.extensionName);

  Adapter& adapter = device.adapter;
  adapter.name = device.properties.deviceName;
  adapter.backend = "vulkan";
  adapter.kind = kind_of(device.properties.deviceType);
  adapter.vendor_id = device.properties.vendorID;
  adapter.device_id = device.properties.deviceID;
  if (device.properties.apiVersion < VK_API_VERSION_1_1) {
    device.unusable = "its driver is too old: it offers Vulkan 1.0, and 1.1 is needed";
    return device;
  }

  VulkanProperties more(instance, device);
  VulkanFeatures features(instance, device);
  adapter.driver = more.driver.driverName[0] ? concat(more.driver.driverName, " ", more.driver.driverInfo)
                                             : concat("version ", device.properties.driverVersion);
  adapter.uuid = std::to_array(more.id.deviceUUID);
  if (more.id.deviceLUIDValid) std::memcpy(&adapter.luid.emplace(), more.id.deviceLUID, VK_LUID_SIZE);
  if (device.has_extension(VK_EXT_PCI_BUS_INFO_EXTENSION_NAME)) {
    char address[40];
    std::snprintf(address, sizeof address, "%04x:%02x:%02x.%x", more.pci.pciDomain, more.pci.pciBus,
                  more.pci.pciDevice, more.pci.pciFunction);
    adapter.pci_address = address;
  }
  device.layered = more.layered.underlyingAPI != VK_LAYERED_DRIVER_UNDERLYING_API_NONE_MSFT ||
                   more.driver.driverID == VK_DRIVER_ID_MESA_DOZEN;
  device.unusable = missing_for_dawn(features.core.features);
  adapter.limits = limits_of(device.properties, more);
  add_features(instance, device, features, more);
  if (device.properties.apiVersion >= VK_API_VERSION_1_3) {  // older ones have only the Dawn engine
    drop_unwanted(features);
    adapter.dawn_toggles = toggles_for(features);
  }
  return device;
}

}  // namespace gpulane::drivers
