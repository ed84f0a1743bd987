#include "drivers/vulkan_instance.h"

#include "base/text.h"
#include "drivers/vulkan_features.h"

namespace gpulane::drivers {

VulkanInstance::~VulkanInstance() {
  if (DestroyInstance) DestroyInstance(handle, nullptr);
}

bool is_mesa(const Adapter& adapter) { return adapter.driver.find("Mesa") != std::string::npos; }

std::unique_ptr<VulkanInstance> create_vulkan_instance(PFN_vkGetInstanceProcAddr get, std::string& why) {
  auto vk = std::make_unique<VulkanInstance>();
  auto version = reinterpret_cast<PFN_vkEnumerateInstanceVersion>(get(nullptr, "vkEnumerateInstanceVersion"));
  if (!version) {
    why = "the Vulkan loader is too old: it offers 1.0, and 1.1 is needed";
    return nullptr;
  }
  version(&vk->loader_version);

  VkApplicationInfo application{VK_STRUCTURE_TYPE_APPLICATION_INFO};
  application.pEngineName = "gpulane";
  application.apiVersion = VK_API_VERSION_1_3;
  VkInstanceCreateInfo info{VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO};
  info.pApplicationInfo = &application;
  VkResult result =
      reinterpret_cast<PFN_vkCreateInstance>(get(nullptr, "vkCreateInstance"))(&info, nullptr, &vk->handle);
  if (result != VK_SUCCESS) {
    why = result == VK_ERROR_INCOMPATIBLE_DRIVER ? "the Vulkan loader found no driver"
                                                 : concat("vkCreateInstance failed with ", int{result});
    return nullptr;
  }
#define GPULANE_LOAD(name) vk->name = reinterpret_cast<PFN_vk##name>(get(vk->handle, "vk" #name));
  GPULANE_VULKAN_INSTANCE_FUNCTIONS(GPULANE_LOAD)
#undef GPULANE_LOAD

  // Fails when drivers are installed but none finds its hardware: that is an empty list.
  uint32_t count = 0;
  if (vk->EnumeratePhysicalDevices(vk->handle, &count, nullptr) < 0) count = 0;
  std::vector<VkPhysicalDevice> handles(count);
  if (count && vk->EnumeratePhysicalDevices(vk->handle, &count, handles.data()) < 0) count = 0;
  for (uint32_t i = 0; i < count; ++i) {
    const VulkanDevice& device = vk->devices.emplace_back(describe_device(*vk, handles[i]));
    if (is_mesa(device.adapter) && !vk->mesa_guard) vk->mesa_guard.emplace();
  }
  return vk;
}

}  // namespace gpulane::drivers
