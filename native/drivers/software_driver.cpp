// The driver is handed to the loader with VK_LUNARG_direct_driver_loading. The alternative, setting
// VK_ADD_DRIVER_FILES, would race with every other thread that reads the environment.
#include "drivers/software_driver.h"

#include <atomic>
#include <string_view>
#include <vector>

#include "base/library.h"
#include "base/text.h"

namespace gpulane::drivers {
namespace {

std::atomic<PFN_vkGetInstanceProcAddr> loader_entry;
std::atomic<PFN_vkGetInstanceProcAddr> driver_entry;
std::atomic<VkDirectDriverLoadingModeLUNARG> loading_mode;

VkResult VKAPI_CALL create_instance(const VkInstanceCreateInfo* given, const VkAllocationCallbacks* allocator,
                                    VkInstance* instance) {
  VkDirectDriverLoadingInfoLUNARG driver{VK_STRUCTURE_TYPE_DIRECT_DRIVER_LOADING_INFO_LUNARG};
  driver.pfnGetInstanceProcAddr = driver_entry;
  VkDirectDriverLoadingListLUNARG list{VK_STRUCTURE_TYPE_DIRECT_DRIVER_LOADING_LIST_LUNARG,
                                       const_cast<void*>(given->pNext), loading_mode, 1, &driver};
  std::vector<const char*> extensions(given->ppEnabledExtensionNames,
                                      given->ppEnabledExtensionNames + given->enabledExtensionCount);
  extensions.push_back(VK_LUNARG_DIRECT_DRIVER_LOADING_EXTENSION_NAME);
  VkInstanceCreateInfo info = *given;
  info.pNext = &list;
  info.enabledExtensionCount = static_cast<uint32_t>(extensions.size());
  info.ppEnabledExtensionNames = extensions.data();
  auto create = reinterpret_cast<PFN_vkCreateInstance>(loader_entry.load()(nullptr, "vkCreateInstance"));
  return create(&info, allocator, instance);
}

// Dawn enables every extension that is listed, and the loader would list those of the system's drivers.
VkResult VKAPI_CALL list_extensions(const char* layer, uint32_t* count, VkExtensionProperties* extensions) {
  PFN_vkGetInstanceProcAddr get = layer ? loader_entry : driver_entry;
  auto list = reinterpret_cast<PFN_vkEnumerateInstanceExtensionProperties>(
      get(nullptr, "vkEnumerateInstanceExtensionProperties"));
  return list(layer, count, extensions);
}

PFN_vkVoidFunction VKAPI_CALL get_instance_proc_addr(VkInstance instance, const char* name) {
  if (std::string_view(name) == "vkCreateInstance")
    return reinterpret_cast<PFN_vkVoidFunction>(create_instance);
  if (std::string_view(name) == "vkEnumerateInstanceExtensionProperties")
    return reinterpret_cast<PFN_vkVoidFunction>(list_extensions);
  return loader_entry.load()(instance, name);
}

template <class FunctionPointer>
FunctionPointer load(const std::string& path, const char* symbol, std::string& why) {
  std::optional<Library> library = Library::open(path, &why);
  FunctionPointer function = library ? library->find<FunctionPointer>(symbol) : nullptr;
  if (library && !function) why = concat(path, " has no ", symbol);
  return function;
}

}  // namespace

PFN_vkGetInstanceProcAddr load_software_driver(const SoftwareDriver& driver, bool alone, std::string& why) {
  auto lavapipe = load<PFN_vkGetInstanceProcAddr>(driver.library, "vk_icdGetInstanceProcAddr", why);
  if (!lavapipe) return nullptr;
  auto loader = load<PFN_vkGetInstanceProcAddr>(driver.loader, "vkGetInstanceProcAddr", why);
  if (!loader) return nullptr;
  driver_entry = lavapipe;
  loader_entry = loader;
  loading_mode =
      alone ? VK_DIRECT_DRIVER_LOADING_MODE_EXCLUSIVE_LUNARG : VK_DIRECT_DRIVER_LOADING_MODE_INCLUSIVE_LUNARG;
  return get_instance_proc_addr;
}

}  // namespace gpulane::drivers
