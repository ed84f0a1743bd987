#include "engines/vulkan/context.h"

#include "base/error.h"
#include "drivers/tint_assumptions.h"

namespace gpulane::engine::vulkan {

void fail_with(VkResult result, const char* call) {
  switch (result) {
    case VK_ERROR_OUT_OF_HOST_MEMORY:
    case VK_ERROR_MEMORY_MAP_FAILED:
      fail(ErrorKind::out_of_memory, call, " ran out of host memory.");
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
    case VK_ERROR_OUT_OF_POOL_MEMORY:
    case VK_ERROR_FRAGMENTED_POOL:
    case VK_ERROR_TOO_MANY_OBJECTS:
      fail(ErrorKind::out_of_memory, call, " ran out of device memory.");
    case VK_ERROR_DEVICE_LOST:
      fail(ErrorKind::device_lost, call, " returned VK_ERROR_DEVICE_LOST.");
    default:
      fail(ErrorKind::internal, call, " failed with VkResult ", int{result}, ".");
  }
}

Context::Context(const drivers::VulkanInstance& instance, const drivers::VulkanDevice& physical)
    : instance(instance), physical(physical), properties(instance, physical), features(instance, physical) {
  uint32_t count = 0;
  instance.GetPhysicalDeviceQueueFamilyProperties(physical.handle, &count, nullptr);
  std::vector<VkQueueFamilyProperties> families(count);
  instance.GetPhysicalDeviceQueueFamilyProperties(physical.handle, &count, families.data());
  // A compute-only queue does not wait behind the desktop, but it must be able to keep time.
  auto rank = [](const VkQueueFamilyProperties& f) {
    return std::tuple(bool(f.queueFlags & VK_QUEUE_COMPUTE_BIT), f.timestampValidBits > 0,
                      !(f.queueFlags & VK_QUEUE_GRAPHICS_BIT));
  };
  auto best = std::ranges::max_element(families, {}, rank);
  if (best == families.end() || !(best->queueFlags & VK_QUEUE_COMPUTE_BIT)) {
    fail(ErrorKind::unsupported, quote(physical.adapter.name), " has no compute queue.");
  }
  family = static_cast<uint32_t>(best - families.begin());
  timestamp_bits = best->timestampValidBits;

  drivers::drop_unwanted(features);
  if (physical.has_extension(VK_KHR_EXTERNAL_MEMORY_FD_EXTENSION_NAME))
    features.extensions.push_back(VK_KHR_EXTERNAL_MEMORY_FD_EXTENSION_NAME);
  features.add_shader_extensions(instance, physical);
  float priority = 1;
  VkDeviceQueueCreateInfo queue_info{
      VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, nullptr, 0, family, 1, &priority};
  VkDeviceCreateInfo info{VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, &features.core, 0, 1, &queue_info};
  info.enabledExtensionCount = static_cast<uint32_t>(features.extensions.size());
  info.ppEnabledExtensionNames = features.extensions.data();
  VkResult result = instance.CreateDevice(physical.handle, &info, nullptr, &device);
  if (result == VK_ERROR_OUT_OF_HOST_MEMORY || result == VK_ERROR_OUT_OF_DEVICE_MEMORY)
    fail_with(result, "vkCreateDevice");
  if (result != VK_SUCCESS) {
    fail(ErrorKind::no_device, "The driver would not open ", quote(physical.adapter.name),
         ": vkCreateDevice failed with VkResult ", int{result}, ".");
  }
#define GPULANE_LOAD(name) \
  name = reinterpret_cast<PFN_vk##name>(instance.GetDeviceProcAddr(device, "vk" #name));
  GPULANE_VULKAN_DEVICE_FUNCTIONS(GPULANE_LOAD)
#undef GPULANE_LOAD
  GetDeviceQueue(device, family, 0, &queue);
}

Context::~Context() { DestroyDevice(device, nullptr); }

}  // namespace gpulane::engine::vulkan
