// Which Vulkan instances the process has, and for how long.
#include <chrono>
#include <future>
#include <map>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

#include "base/library.h"
#include "base/process.h"
#include "base/text.h"
#include "drivers/vulkan_instance.h"

namespace gpulane::drivers {
namespace {

constexpr const char* kLoaderName = GPULANE_VULKAN_LOADER;
constexpr std::chrono::seconds kLongestForkDelay{2};

struct Loaded {
  std::timed_mutex mutex;
  std::unique_ptr<VulkanInstance> system;
  std::unique_ptr<VulkanInstance> with_software;
  std::optional<SoftwareDriver> software;
  PFN_vkGetInstanceProcAddr system_entry = nullptr;
  PFN_vkGetInstanceProcAddr software_entry = nullptr;  // set for good once the software driver has loaded
  std::atomic<bool> in_use = false;                    // an engine or Dawn holds on to the drivers
  std::atomic<std::thread::id> forking;                // the thread that holds `mutex` across a fork
  std::atomic<bool> stuck = false;                     // the last fork gave up on waiting for `mutex`
};

VulkanResult load_system(Loaded& loaded, const std::string& loader_name = kLoaderName) {
  if (loaded.system) return {loaded.system.get(), true, ""};
  std::string why;
  std::optional<Library> loader = Library::open(loader_name, &why);
  if (!loader) return {nullptr, false, concat("no Vulkan loader is installed (", why, ")")};
  auto get = loader->find<PFN_vkGetInstanceProcAddr>("vkGetInstanceProcAddr");
  if (!get) return {nullptr, false, concat(loader_name, " is not a Vulkan loader")};
  loaded.system_entry = get;
  loaded.system = create_vulkan_instance(get, why);
  return {loaded.system.get(), true, why};
}

bool is_gpu(const Adapter& adapter) { return adapter.kind != "software"; }

std::vector<Adapter> usable_adapters(const VulkanInstance* instance) {
  if (!instance) return {};
  std::vector<Adapter> adapters;
  for (const VulkanDevice& device : instance->devices) {
    // The software driver's loader may find the driver a second time, by a manifest in its own folder.
    auto same_software = [&](const Adapter& other) {
      return !is_gpu(other) && other.name == device.adapter.name && other.driver == device.adapter.driver;
    };
    if (device.unusable.empty() && std::ranges::none_of(adapters, same_software))
      adapters.push_back(device.adapter);
  }
  return adapters;
}

VulkanResult with_problem(VulkanResult result, const std::string& problem) {
  result.problem += concat(result.problem.empty() ? "" : ", and ", problem);
  return result;
}

VulkanResult load_for_compute(Loaded& loaded) {
  std::string why;
  if (!loaded.software_entry) {
    VulkanResult system = load_system(loaded);
    std::vector<Adapter> usable = usable_adapters(system.instance);
    if (!loaded.software || std::ranges::any_of(usable, is_gpu)) return system;

    // A caller who names the drivers gets exactly those.
    for (const char* variable : {"VK_DRIVER_FILES", "VK_ICD_FILENAMES"}) {
      if (!get_env(variable)) continue;
      return with_problem(system.loader_found ? system : load_system(loaded, loaded.software->loader),
                          concat("only the drivers in ", variable, " are used"));
    }
    loaded.software_entry = load_software_driver(*loaded.software, /*alone=*/usable.empty(), why);
    if (!loaded.software_entry) {
      return with_problem(system, concat("the software driver does not load (", why, ")"));
    }
  }
  if (!loaded.with_software) loaded.with_software = create_vulkan_instance(loaded.software_entry, why);
  if (loaded.with_software) return {loaded.with_software.get(), true, ""};
  return {nullptr, true, concat("the software driver does not start (", why, ")")};
}

// On another thread, so that a driver that is stuck cannot hang the caller.
void destroy_if_mesa(std::unique_ptr<VulkanInstance>& instance) {
  if (!instance || !instance->mesa_guard) return;
  std::packaged_task<void()> destroy([doomed = std::move(instance)]() mutable { doomed.reset(); });
  std::future<void> done = destroy.get_future();
  try {
    std::thread thread(std::move(destroy));
    done.wait_for(kLongestForkDelay) == std::future_status::ready ? thread.join() : thread.detach();
  } catch (const std::system_error&) {
    // At the limit of threads, the task has destroyed the instance on this one.
  }
}

}  // namespace

void with_system_vulkan(const std::function<void(const VulkanResult&)>& use) {
  Loaded& loaded = per_process<Loaded>();
  std::lock_guard lock(loaded.mutex);
  use(load_system(loaded));
}

void set_software_driver(const SoftwareDriver& driver) {
  Loaded& loaded = per_process<Loaded>();
  std::lock_guard lock(loaded.mutex);
  if (!loaded.software_entry) loaded.software = driver;
}

VulkanAdapters vulkan_adapters() {
  Loaded& loaded = per_process<Loaded>();
  std::lock_guard lock(loaded.mutex);
  VulkanResult vulkan = load_for_compute(loaded);
  VulkanAdapters list{usable_adapters(vulkan.instance)};
  auto report = [&](const std::string& problem) {
    if (std::ranges::count(list.problems, problem) == 0) list.problems.push_back(problem);
  };
  if (!vulkan.problem.empty()) report(vulkan.problem);
  if (vulkan.instance && vulkan.instance->devices.empty()) report("no Vulkan driver found a device");
  for (const VulkanInstance* instance : {loaded.system.get(), loaded.with_software.get()}) {
    if (!instance) continue;
    for (const VulkanDevice& device : instance->devices) {
      if (device.unusable.empty()) continue;
      report(concat(quote(device.adapter.name), " (", device.adapter.driver, ") cannot be used, as ",
                    device.unusable));
    }
  }
  return list;
}

VulkanResult compute_vulkan() {
  Loaded& loaded = per_process<Loaded>();
  std::lock_guard lock(loaded.mutex);
  loaded.in_use = true;
  return load_for_compute(loaded);
}

VulkanLoader compute_vulkan_loader() {
  Loaded& loaded = per_process<Loaded>();
  std::lock_guard lock(loaded.mutex);
  loaded.in_use = true;
  if (loaded.software) load_for_compute(loaded);
  if (loaded.software_entry) return {loaded.software_entry, true};
  return {loaded.system_entry, false};
}

void release_vulkan_before_fork() {
  Loaded& loaded = per_process<Loaded>();
  if (loaded.in_use) return;
  // ThreadSanitizer does not know the call behind a wait on the steady clock.
  auto deadline = std::chrono::system_clock::now() + kLongestForkDelay * !loaded.stuck;
  if ((loaded.stuck = !loaded.mutex.try_lock_until(deadline))) return;
  loaded.forking = std::this_thread::get_id();
  if (loaded.in_use) return;
  destroy_if_mesa(loaded.with_software);
  destroy_if_mesa(loaded.system);
}

void resume_vulkan_after_fork() {
  Loaded& loaded = per_process<Loaded>();
  if (loaded.forking != std::this_thread::get_id()) return;
  loaded.forking = std::thread::id();
  loaded.mutex.unlock();
}

void protect_children_from_mesa_exit(const Adapter& adapter) {
  struct Guards {
    std::mutex mutex;
    std::map<std::string, ChildExitGuard> by_driver;
  };
  if (!is_mesa(adapter)) return;
  Guards& guards = per_process<Guards>();
  std::lock_guard lock(guards.mutex);
  guards.by_driver.try_emplace(adapter.driver);
}

}  // namespace gpulane::drivers
