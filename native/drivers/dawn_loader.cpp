#include "drivers/dawn_loader.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <string_view>

#include "base/error.h"
#include "base/library.h"
#include "base/process.h"
#include "drivers/vulkan_instance.h"

namespace gpulane::drivers {
namespace {

struct Relay {
  std::mutex mutex;
  std::string path;
};

std::atomic<PFN_vkGetInstanceProcAddr> loader_instance_entry;
std::atomic<PFN_vkGetDeviceProcAddr> loader_device_entry;
thread_local bool without_pipelines = false;

// Destroying a null pipeline is valid, and does nothing.
VkResult VKAPI_CALL create_no_pipelines(VkDevice, VkPipelineCache, uint32_t count,
                                        const VkComputePipelineCreateInfo*, const VkAllocationCallbacks*,
                                        VkPipeline* pipelines) {
  std::fill_n(pipelines, count, VkPipeline{});
  return VK_SUCCESS;
}

// Dawn looks up a device's functions once, as it opens the device.
PFN_vkVoidFunction VKAPI_CALL get_device_proc_addr(VkDevice device, const char* name) {
  if (without_pipelines && std::string_view(name) == "vkCreateComputePipelines")
    return reinterpret_cast<PFN_vkVoidFunction>(create_no_pipelines);
  return loader_device_entry.load()(device, name);
}

PFN_vkVoidFunction VKAPI_CALL get_instance_proc_addr(VkInstance instance, const char* name) {
  PFN_vkVoidFunction function = loader_instance_entry.load()(instance, name);
  if (!function || std::string_view(name) != "vkGetDeviceProcAddr") return function;
  loader_device_entry = reinterpret_cast<PFN_vkGetDeviceProcAddr>(function);
  return reinterpret_cast<PFN_vkVoidFunction>(get_device_proc_addr);
}

}  // namespace

void set_vulkan_relay(std::string path) {
  Relay& relay = per_process<Relay>();
  std::lock_guard lock(relay.mutex);
  relay.path = std::move(path);
}

std::optional<std::string> vulkan_folder_for_dawn() {
  VulkanLoader loader = compute_vulkan_loader();
  Relay& relay = per_process<Relay>();
  std::lock_guard lock(relay.mutex);
  if (!loader.entry || relay.path.empty()) return std::nullopt;
  std::string why = "it is not gpulane's";
  std::optional<Library> library = Library::open(relay.path, &why);
  auto relay_to = library ? library->find<void (*)(PFN_vkGetInstanceProcAddr)>("gpulane_relay_to") : nullptr;
  if (!relay_to && loader.has_software_driver)
    fail(ErrorKind::no_device, "The software driver needs ", relay.path, ", which does not load: ", why, ".");
  if (!relay_to) return std::nullopt;  // Dawn finds the system's loader by itself
  loader_instance_entry = loader.entry;
  relay_to(get_instance_proc_addr);
  return relay.path.substr(0, relay.path.rfind('/') + 1);
}

WithoutVulkanPipelines::WithoutVulkanPipelines() { without_pipelines = true; }

WithoutVulkanPipelines::~WithoutVulkanPipelines() { without_pipelines = false; }

}  // namespace gpulane::drivers
