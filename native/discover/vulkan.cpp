// Any vendor's GPUs, through Vulkan.
#include "base/text.h"
#include "discover/catalog.h"
#include "discover/parse.h"
#include "discover/probes.h"
#include "drivers/vulkan_instance.h"

namespace gpulane::discover {
namespace {

std::string version_text(uint32_t version) {
  return concat(VK_API_VERSION_MAJOR(version), ".", VK_API_VERSION_MINOR(version), ".",
                VK_API_VERSION_PATCH(version));
}

// The largest device-local heap. A smaller one may be a window onto the same memory.
Memory read_heap(const drivers::VulkanInstance& instance, const drivers::VulkanDevice& device,
                 bool has_budget) {
  VkPhysicalDeviceMemoryBudgetPropertiesEXT budget{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
  VkPhysicalDeviceMemoryProperties2 properties{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2,
                                               has_budget ? &budget : nullptr};
  instance.GetPhysicalDeviceMemoryProperties2(device.handle, &properties);
  Memory memory;
  uint32_t count = std::min<uint32_t>(properties.memoryProperties.memoryHeapCount, VK_MAX_MEMORY_HEAPS);
  for (uint32_t i = 0; i < count; ++i) {
    const VkMemoryHeap& heap = properties.memoryProperties.memoryHeaps[i];
    if (!(heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) || heap.size <= memory.total.value_or(0)) continue;
    memory.total = heap.size;
    if (has_budget) memory.free = less_or_zero(budget.heapBudget[i], budget.heapUsage[i]);
  }
  cap(memory.free, memory.total);
  return memory;
}

// A fork may have replaced the instance since the scan, so the device is found again by what identifies it.
Memory read_heap_again(const Adapter& wanted, bool has_budget) {
  Memory memory;
  drivers::with_system_vulkan([&](const drivers::VulkanResult& vulkan) {
    if (!vulkan.instance) return;
    auto same = [&](const drivers::VulkanDevice& device) {
      const Adapter& found = device.adapter;
      return found.uuid == wanted.uuid && found.luid == wanted.luid &&
             found.pci_address == wanted.pci_address && found.name == wanted.name &&
             found.driver == wanted.driver;
    };
    auto device = std::ranges::find_if(vulkan.instance->devices, same);
    if (device != vulkan.instance->devices.end()) memory = read_heap(*vulkan.instance, *device, has_budget);
  });
  return memory;
}

Gpu describe(const drivers::VulkanInstance& instance, const drivers::VulkanDevice& device) {
  const Adapter& adapter = device.adapter;
  Gpu gpu{.name = adapter.name,
          .vendor = std::string(gpu_vendor(adapter.vendor_id)),
          .family = "vulkan",
          .driver_version = adapter.driver,
          .api_version = version_text(device.properties.apiVersion),
          .device_id = adapter.device_id,
          .identity = {.luid = adapter.luid, .pci_address = adapter.pci_address.value_or("")},
          .layered = device.layered};
  if (gpu.vendor.empty()) gpu.vendor = "unknown";
  if (adapter.kind != "unknown") gpu.integrated = adapter.kind == "integrated";
  if (gpu.integrated == true) gpu.sharing = Sharing::pool;

  if (std::string uuid = adapter.uuid ? to_uuid(hex(*adapter.uuid)) : ""; !uuid.empty()) {
    gpu.identity.uuids = {uuid};
    // NVIDIA's own driver gives the UUID that NVML does. Other drivers make theirs up.
    if (gpu.vendor == "nvidia" && !gpu.layered && lower(adapter.driver).starts_with("nvidia")) {
      gpu.selectors = {gpu.id = "GPU-" + dashed_uuid(uuid)};
    }
  }

  if (adapter.has("shader-f16")) gpu.capabilities.emplace_back("fp16");
  if (adapter.has("subgroup-matrix")) gpu.capabilities.emplace_back("matrix");
  if (device.has_extension("VK_KHR_shader_bfloat16")) gpu.capabilities.emplace_back("bf16");
  if (device.has_extension("VK_EXT_shader_float8")) gpu.capabilities.emplace_back("fp8");

  if (instance.GetPhysicalDeviceMemoryProperties2 && device.properties.apiVersion >= VK_API_VERSION_1_1) {
    bool has_budget = device.has_extension("VK_EXT_memory_budget");
    gpu.read_memory = [adapter, has_budget] { return read_heap_again(adapter, has_budget); };
    gpu.memory = read_heap(instance, device, has_budget);
  }
  if (!device.unusable.empty()) {
    gpu.exclusion = {"unsupported", concat("Its Vulkan driver cannot run kernels: ", device.unusable),
                     "Update the GPU's Vulkan driver."};
  }
  return gpu;
}

ProbeResult describe_all(const drivers::VulkanResult& vulkan) {
  if (!vulkan.instance) {
    return no_gpus("missing", concat("Vulkan is not available: ", vulkan.problem, "."),
                   vulkan.loader_found
                       ? "Install the GPU's Vulkan driver (mesa-vulkan-drivers, for most)."
                       : "Install the Vulkan loader (libvulkan1) and the GPU's Vulkan driver.");
  }
  ProbeResult result{{.version = version_text(vulkan.instance->loader_version)}};
  for (bool layered : {false, true}) {  // a native driver's word counts first
    for (const drivers::VulkanDevice& device : vulkan.instance->devices) {
      if (device.layered != layered || device.adapter.kind == "software") continue;
      result.gpus.push_back(describe(*vulkan.instance, device));
    }
  }
  if (result.gpus.empty()) {
    result.status.detail =
        vulkan.instance->devices.empty() ? "It has no device." : "It has only software devices.";
  }
  return result;
}

}  // namespace

ProbeResult scan_vulkan(const Sources&) {
  ProbeResult result;
  drivers::with_system_vulkan([&](const drivers::VulkanResult& vulkan) { result = describe_all(vulkan); });
  return result;
}

}  // namespace gpulane::discover
