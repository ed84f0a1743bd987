#include "runtime/open.h"

#include "base/error.h"
#include "base/log.h"
#include "base/process.h"
#include "drivers/dawn_library.h"
#include "drivers/vulkan_instance.h"

namespace gpulane {
namespace {

constexpr bool kVulkanPlatform = GPULANE_VULKAN_PLATFORM;

// One more than the fork generation of the process that first opened an engine; 0 if none has.
std::atomic<uint32_t> opened_in = 0;

std::unique_ptr<engine::Engine> open_named(const Adapter& adapter, std::string_view name,
                                           const engine::DebugOptions& debug) {
  if (name == "metal") return engine::open_metal(adapter);
  if (name == "vulkan") return engine::open_vulkan(adapter, debug);
  try {
    if (name == "auto" && adapter.backend == "vulkan") return engine::open_vulkan(adapter, debug);
  } catch (const Error& error) {
    if (error.kind != ErrorKind::unsupported) throw;
    log(LogLevel::warning, concat("Using the dawn engine. ", error.what()));
  }
  return engine::open_dawn(adapter);
}

}  // namespace

void refuse_if_forked() {
  if (opened_in == 0 || opened_in == fork_generation() + 1) return;
  fail(ErrorKind::fork,
       "This process was forked from one that had opened a device, and GPU drivers do not survive that. Open "
       "devices only after forking, or start processes with the 'spawn' method.");
}

AdapterList list_adapters() {
  refuse_if_forked();
  AdapterList list;
  if (!kVulkanPlatform) {
    for (drivers::DawnAdapter& found : drivers::dawn_adapters(WGPUBackendType_Undefined))
      list.adapters.push_back(std::move(found.adapter));
    return list;
  }
  drivers::VulkanAdapters vulkan = drivers::vulkan_adapters();
  return {std::move(vulkan.adapters), std::move(vulkan.problems)};
}

std::unique_ptr<engine::Engine> open_engine(const Adapter& adapter, std::string_view name,
                                            const engine::DebugOptions& debug) {
  refuse_if_forked();
  opened_in = fork_generation() + 1;
  std::unique_ptr<engine::Engine> engine = open_named(adapter, name, debug);
  drivers::protect_children_from_mesa_exit(adapter);
  engine->executes = !debug.unexecuted;
  Limits& limits = engine->adapter.limits;
  if (debug.align256) limits.storage_alignment_bytes = limits.uniform_alignment_bytes = 256;
  return engine;
}

}  // namespace gpulane
