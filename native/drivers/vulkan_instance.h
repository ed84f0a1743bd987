// The Vulkan loader, and the one instance that discovery and the Vulkan engine share.
#pragma once

#include <glad/vulkan.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/exit_guard.h"
#include "drivers/adapter.h"
#include "drivers/software_driver.h"

namespace gpulane::drivers {

#define GPULANE_VULKAN_INSTANCE_FUNCTIONS(X)         \
  X(CreateDevice)                                    \
  X(DestroyInstance)                                 \
  X(EnumerateDeviceExtensionProperties)              \
  X(EnumeratePhysicalDevices)                        \
  X(GetDeviceProcAddr)                               \
  X(GetPhysicalDeviceCooperativeMatrixPropertiesKHR) \
  X(GetPhysicalDeviceExternalBufferProperties)       \
  X(GetPhysicalDeviceFeatures2)                      \
  X(GetPhysicalDeviceMemoryProperties2)              \
  X(GetPhysicalDeviceProperties)                     \
  X(GetPhysicalDeviceProperties2)                    \
  X(GetPhysicalDeviceQueueFamilyProperties)

struct VulkanDevice {
  VkPhysicalDevice handle = nullptr;
  VkPhysicalDeviceProperties properties{};
  std::vector<std::string> extensions;
  bool layered = false;  // implemented on another API, as Dozen is on D3D12
  Adapter adapter;
  std::string unusable;  // why Dawn would refuse it; empty if it would not

  bool has_extension(std::string_view name) const;
};

struct VulkanInstance {
  ~VulkanInstance();

  VkInstance handle = nullptr;
  uint32_t loader_version = 0;
  std::vector<VulkanDevice> devices;
  // Present if a device is Mesa's. Mesa's drivers start threads when they list a device, and register an exit
  // handler that joins them (util/u_queue.c). In a forked child, which has no such threads, that crashes.
  std::optional<ChildExitGuard> mesa_guard;
#define GPULANE_MEMBER(name) PFN_vk##name name = nullptr;
  GPULANE_VULKAN_INSTANCE_FUNCTIONS(GPULANE_MEMBER)
#undef GPULANE_MEMBER
};

// Null on failure, and `why` then has the reason. It may take as long as a driver likes.
std::unique_ptr<VulkanInstance> create_vulkan_instance(PFN_vkGetInstanceProcAddr get, std::string& why);

bool is_mesa(const Adapter& adapter);

struct VulkanResult {
  const VulkanInstance* instance = nullptr;
  bool loader_found = false;
  std::string problem;  // why there is no instance, or why it lacks the software driver
};

// Calls `use` with the system's drivers alone, which are loaded first if need be. The instance and its
// handles are valid only during the call, because a fork may release them.
void with_system_vulkan(const std::function<void(const VulkanResult&)>& use);

// Says where the software driver is, without loading it.
void set_software_driver(const SoftwareDriver& driver);

// The drivers to compute on: the system's, and the software driver too where those offer no usable GPU.
// From this call on, the instance lives as long as the process.
VulkanResult compute_vulkan();

// The usable devices of compute_vulkan(), listed without keeping the instance alive.
struct VulkanAdapters {
  std::vector<Adapter> adapters;
  std::vector<std::string> problems;  // why a driver or a device is not among them
};
VulkanAdapters vulkan_adapters();

// The way to create another instance with the drivers of compute_vulkan().
struct VulkanLoader {
  PFN_vkGetInstanceProcAddr entry = nullptr;  // null if there is no loader
  bool has_software_driver = false;
};
VulkanLoader compute_vulkan_loader();

// Call these on the thread that forks, before the fork and after it in the parent. Unless a device has been
// opened, they stop Mesa's threads, so that the child needs no guard and ends as any other process does. The
// next use loads the drivers again.
void release_vulkan_before_fork();
void resume_vulkan_after_fork();

// Call this once a device is open: some of Mesa's drivers start their threads only then.
void protect_children_from_mesa_exit(const Adapter& adapter);

}  // namespace gpulane::drivers
