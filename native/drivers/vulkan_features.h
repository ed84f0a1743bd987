// The features of a Vulkan device that compute shaders can use, and the Adapter that follows from them.
#pragma once

#include <map>

#include "drivers/vulkan_instance.h"

namespace gpulane::drivers {

// A pNext chain of what the device supports, which vkCreateDevice takes as it is.
struct VulkanFeatures {
  VulkanFeatures(const VulkanInstance& instance, const VulkanDevice& device);
  VulkanFeatures(const VulkanFeatures&) = delete;

  VkPhysicalDeviceFeatures2 core{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2};
  VkPhysicalDeviceVulkan11Features v11{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES};
  VkPhysicalDeviceVulkan12Features v12{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
  VkPhysicalDeviceVulkan13Features v13{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES};
  VkPhysicalDeviceRobustness2FeaturesEXT robustness{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_ROBUSTNESS_2_FEATURES_EXT};
  VkPhysicalDevicePipelineRobustnessFeaturesEXT pipeline_robustness{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PIPELINE_ROBUSTNESS_FEATURES_EXT};
  VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrices{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR};
  VkPhysicalDeviceShaderMaximalReconvergenceFeaturesKHR reconvergence{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_MAXIMAL_RECONVERGENCE_FEATURES_KHR};
  VkPhysicalDeviceShaderSubgroupUniformControlFlowFeaturesKHR uniform_flow{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SUBGROUP_UNIFORM_CONTROL_FLOW_FEATURES_KHR};
  VkPhysicalDeviceShaderAtomicFloatFeaturesEXT float_atomics{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_ATOMIC_FLOAT_FEATURES_EXT};
  VkPhysicalDevicePipelineExecutablePropertiesFeaturesKHR statistics{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PIPELINE_EXECUTABLE_PROPERTIES_FEATURES_KHR};
  std::vector<const char*> extensions;  // those that the chain needs

  // Adds the extensions that only a caller's SPIR-V can use.
  void add_shader_extensions(const VulkanInstance& instance, const VulkanDevice& device);
  // Whether the device has one of those, and the feature at that place in the extension's struct.
  bool has(std::string_view extension, size_t feature = 0) const;

 private:
  // The layout of every struct of features. Vulkan's headers need not know the extension.
  struct Flags {
    VkStructureType sType;
    void* pNext = nullptr;
    std::array<VkBool32, 12> flags{};
  };
  std::map<std::string_view, Flags> shader_extensions_;
};

struct VulkanProperties {
  VulkanProperties(const VulkanInstance& instance, const VulkanDevice& device);
  VulkanProperties(const VulkanProperties&) = delete;

  VkPhysicalDeviceIDProperties id{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_ID_PROPERTIES};
  VkPhysicalDeviceSubgroupProperties subgroups{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES};
  VkPhysicalDeviceMaintenance3Properties allocation{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES};
  VkPhysicalDeviceDriverProperties driver{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRIVER_PROPERTIES};
  VkPhysicalDeviceVulkan13Properties v13{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_PROPERTIES};
  VkPhysicalDeviceFloatControlsProperties floats{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FLOAT_CONTROLS_PROPERTIES};
  VkPhysicalDevicePCIBusInfoPropertiesEXT pci{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PCI_BUS_INFO_PROPERTIES_EXT};
  VkPhysicalDeviceLayeredDriverPropertiesMSFT layered{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_LAYERED_DRIVER_PROPERTIES_MSFT};

  // Whether a compute pipeline may require a subgroup size.
  bool takes_subgroup_size() const { return v13.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT; }
  // The subgroup size that Dawn requires of a pipeline where the device offers a choice; otherwise 0.
  uint32_t preferred_subgroup_size() const;
};

// Dawn's rules for features and limits, applied without loading Dawn.
VulkanDevice describe_device(const VulkanInstance& instance, VkPhysicalDevice handle);

}  // namespace gpulane::drivers
