// A Vulkan driver that wraps lavapipe (the macro LAVAPIPE is its path) and offers as little as a virtual Mac:
// no timestamps, no subgroups and Metal's limits. Both engines end in it.
// With WEAK_DRIVER_CLOCK set it has timestamps, and they are wrong: "zero" gives only zeros, and "wild" makes
// every duration two years.
#include <dlfcn.h>
#include <glad/vulkan.h>
#include <stdlib.h>
#include <string.h>

static PFN_vkGetPhysicalDeviceProperties real_GetPhysicalDeviceProperties;
static PFN_vkGetPhysicalDeviceProperties2 real_GetPhysicalDeviceProperties2;
static PFN_vkGetPhysicalDeviceQueueFamilyProperties real_GetPhysicalDeviceQueueFamilyProperties;
static PFN_vkEnumerateDeviceExtensionProperties real_EnumerateDeviceExtensionProperties;
static PFN_vkGetDeviceProcAddr real_GetDeviceProcAddr;
static PFN_vkGetQueryPoolResults real_GetQueryPoolResults;
static PFN_vkCmdCopyQueryPoolResults real_CmdCopyQueryPoolResults;
static PFN_vkCmdFillBuffer real_CmdFillBuffer;

static const char* wrong_clock(void) { return getenv("WEAK_DRIVER_CLOCK"); }

// Each byte of a timestamp.
static int wrong_byte(uint32_t query) { return query % 2 && !strcmp(wrong_clock(), "wild"); }

static void weaken(VkPhysicalDeviceLimits* limits) {
  limits->timestampComputeAndGraphics = wrong_clock() != NULL;
  limits->maxPerStageDescriptorStorageBuffers = 10;
  limits->minStorageBufferOffsetAlignment = limits->minUniformBufferOffsetAlignment = 256;
}

static void GetPhysicalDeviceProperties(VkPhysicalDevice device, VkPhysicalDeviceProperties* properties) {
  real_GetPhysicalDeviceProperties(device, properties);
  weaken(&properties->limits);
}

static void GetPhysicalDeviceProperties2(VkPhysicalDevice device, VkPhysicalDeviceProperties2* properties) {
  real_GetPhysicalDeviceProperties2(device, properties);
  weaken(&properties->properties.limits);
  for (VkBaseOutStructure* link = properties->pNext; link; link = link->pNext) {
    if (link->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES)
      ((VkPhysicalDeviceSubgroupProperties*)link)->supportedOperations = VK_SUBGROUP_FEATURE_BASIC_BIT;
  }
}

static void GetPhysicalDeviceQueueFamilyProperties(VkPhysicalDevice device, uint32_t* count,
                                                   VkQueueFamilyProperties* families) {
  real_GetPhysicalDeviceQueueFamilyProperties(device, count, families);
  for (uint32_t i = 0; families && !wrong_clock() && i < *count; ++i) families[i].timestampValidBits = 0;
}

// Renaming an extension hides it, and leaves the count as it was.
static VkResult EnumerateDeviceExtensionProperties(VkPhysicalDevice device, const char* layer,
                                                   uint32_t* count, VkExtensionProperties* extensions) {
  VkResult result = real_EnumerateDeviceExtensionProperties(device, layer, count, extensions);
  for (uint32_t i = 0; extensions && i < *count; ++i) {
    if (!strcmp(extensions[i].extensionName, VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME))
      strcpy(extensions[i].extensionName, "VK_KHR_hidden");
  }
  return result;
}

static VkResult GetQueryPoolResults(VkDevice device, VkQueryPool pool, uint32_t first, uint32_t count,
                                    size_t size, void* data, VkDeviceSize stride, VkQueryResultFlags flags) {
  VkResult result = real_GetQueryPoolResults(device, pool, first, count, size, data, stride, flags);
  for (uint32_t i = 0; i < count; ++i)
    memset((char*)data + i * stride, wrong_byte(first + i), sizeof(uint64_t));
  return result;
}

static void CmdCopyQueryPoolResults(VkCommandBuffer commands, VkQueryPool pool, uint32_t first,
                                    uint32_t count, VkBuffer buffer, VkDeviceSize offset, VkDeviceSize stride,
                                    VkQueryResultFlags flags) {
  for (uint32_t i = 0; i < count; ++i)
    real_CmdFillBuffer(commands, buffer, offset + i * stride, sizeof(uint64_t),
                       0x01010101 * wrong_byte(first + i));
}

#define WRAP(function)                                                                  \
  if (real && (!strcmp(name, "vk" #function) || !strcmp(name, "vk" #function "KHR"))) { \
    real_##function = (PFN_vk##function)real;                                           \
    return (PFN_vkVoidFunction)function;                                                \
  }

static PFN_vkVoidFunction GetDeviceProcAddr(VkDevice device, const char* name) {
  PFN_vkVoidFunction real = real_GetDeviceProcAddr(device, name);
  real_CmdFillBuffer = (PFN_vkCmdFillBuffer)real_GetDeviceProcAddr(device, "vkCmdFillBuffer");
  WRAP(GetDeviceProcAddr)
  WRAP(GetQueryPoolResults)
  WRAP(CmdCopyQueryPoolResults)
  return real;
}

PFN_vkVoidFunction vk_icdGetInstanceProcAddr(VkInstance instance, const char* name) {
  PFN_vkGetInstanceProcAddr get = (PFN_vkGetInstanceProcAddr)dlsym(dlopen(LAVAPIPE, RTLD_NOW), __func__);
  PFN_vkVoidFunction real = get(instance, name);
  WRAP(GetPhysicalDeviceProperties)
  WRAP(GetPhysicalDeviceProperties2)
  WRAP(GetPhysicalDeviceQueueFamilyProperties)
  WRAP(EnumerateDeviceExtensionProperties)
  WRAP(GetDeviceProcAddr)
  return real;
}
