#include "base/error.h"
#include "engines/vulkan/allocator.h"
#include "engines/vulkan/pipeline.h"
#include "engines/vulkan/program.h"

namespace gpulane::engine {
namespace vulkan {
namespace {

class VulkanEngine final : public Engine {
 public:
  VulkanEngine(const drivers::VulkanInstance& instance, const drivers::VulkanDevice& physical,
               const DebugOptions& debug)
      : vk_(instance, physical),
        allocator_(vk_, debug),
        layouts_(vk_),
        recordings_(vk_, allocator_),
        compiler_(physical.adapter) {
    name = "vulkan";
    reports_bounds = true;
    adapter = physical.adapter;
    if (!vk_.timestamp_bits) std::erase(adapter.features, "timestamp-query");
    encodes_each_time = false;
    languages = {Language::wgsl, Language::spirv};
    cache_identity = concat(drivers::dawn_identity(), " ", hex(physical.properties.pipelineCacheUUID), " ",
                            hex(vk_.properties.id.driverUUID), " ", physical.properties.driverVersion);
    for (const char* extension : vk_.features.extensions) cache_identity += extension;

    VkSemaphoreTypeCreateInfo type{VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO, nullptr,
                                   VK_SEMAPHORE_TYPE_TIMELINE};
    VkSemaphoreCreateInfo info{VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, &type};
    timeline_ = GPULANE_VK_MAKE(vk_, Semaphore, info);
  }

  std::unique_ptr<Buffer> create_buffer(uint64_t size, Memory memory) override {
    return allocator_.create_buffer(size, memory);
  }

  std::unique_ptr<Buffer> create_shared_buffer(uint64_t size, const Sharing& sharing) override {
    return allocator_.create_shared_buffer(size, sharing);
  }

  void check_wgsl(std::string_view source) override { compiler_.check(source); }

  std::unique_ptr<Pipeline> compile(std::shared_ptr<const Source> source,
                                    shader::CacheEntry& cached) override {
    Layout& layout = layouts_.get(source->signature);
    return std::make_unique<VulkanPipeline>(vk_, layout, compiler_, std::move(source), cached);
  }

  std::unique_ptr<Program> record(std::span<const Command> commands, bool once) override {
    auto program = std::make_unique<VulkanProgram>(vk_, recordings_, once);
    program->record(commands);
    return program;
  }

  Serial submit(Program& program, bool timed) override {
    Serial serial = submitted_ + 1;
    VkCommandBuffer commands = static_cast<VulkanProgram&>(program).prepare_submission(timed);
    VkSemaphore timeline = timeline_;
    VkTimelineSemaphoreSubmitInfo value{
        VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO, nullptr, 0, nullptr, 1, &serial};
    VkSubmitInfo info{VK_STRUCTURE_TYPE_SUBMIT_INFO, &value, 0, nullptr, nullptr, 1, &commands, 1, &timeline};
    check(vk_.QueueSubmit(vk_.queue, 1, &info, VK_NULL_HANDLE), "vkQueueSubmit");
    return submitted_ = serial;
  }

  Serial wait(Serial serial, std::chrono::nanoseconds timeout) override {
    VkSemaphore timeline = timeline_;
    if (timeout.count() > 0) {
      VkSemaphoreWaitInfo info{VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO, nullptr, 0, 1, &timeline, &serial};
      check(vk_.WaitSemaphores(vk_.device, &info, timeout.count()), "vkWaitSemaphores");
    }
    Serial finished = 0;
    check(vk_.GetSemaphoreCounterValue(vk_.device, timeline, &finished), "vkGetSemaphoreCounterValue");
    // Some drivers release waiters on a lost device by setting the largest value.
    if (finished == UINT64_MAX) fail_with(VK_ERROR_DEVICE_LOST, "vkGetSemaphoreCounterValue");
    return finished;
  }

  void drain() noexcept override { vk_.DeviceWaitIdle(vk_.device); }

  void trim() noexcept override {
    recordings_.trim();
    allocator_.trim();
  }

  std::optional<uint64_t> reserved_bytes() override { return allocator_.reserved_bytes(); }

 private:
  Context vk_;
  Allocator allocator_;
  Layouts layouts_;
  Recordings recordings_;
  drivers::WgslCompiler compiler_;
  Handle<VkSemaphore> timeline_;
  Serial submitted_ = 0;
};

}  // namespace
}  // namespace vulkan

std::unique_ptr<Engine> open_vulkan(const Adapter& adapter, const DebugOptions& debug) {
  if (adapter.backend != "vulkan") {
    fail(ErrorKind::unsupported, "The vulkan engine cannot open ", quote(adapter.name), ", which is a ",
         adapter.backend, " adapter.");
  }
  drivers::VulkanResult vulkan = drivers::compute_vulkan();
  if (!vulkan.instance) fail(ErrorKind::no_device, "Vulkan is not available: ", vulkan.problem, ".");
  for (const drivers::VulkanDevice& device : vulkan.instance->devices) {
    const Adapter& found = device.adapter;
    // An adapter that Dawn described has no PCI address, and another spelling of its driver.
    if (found.uuid != adapter.uuid || found.name != adapter.name || !device.unusable.empty() ||
        (adapter.pci_address &&
         (found.pci_address != adapter.pci_address || found.driver != adapter.driver))) {
      continue;
    }
    uint32_t version = std::min(device.properties.apiVersion, vulkan.instance->loader_version);
    if (version < VK_API_VERSION_1_3) {
      fail(ErrorKind::unsupported, "The vulkan engine needs Vulkan 1.3, but the driver or the loader for ",
           quote(adapter.name), " offers 1.", VK_API_VERSION_MINOR(version),
           ". Update it, or use engine=\"dawn\".");
    }
    return std::make_unique<vulkan::VulkanEngine>(*vulkan.instance, device, debug);
  }
  fail(ErrorKind::unsupported, "The vulkan engine finds no Vulkan device that is ", quote(adapter.name), ".");
}

}  // namespace gpulane::engine
