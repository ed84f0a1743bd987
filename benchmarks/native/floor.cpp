// The least that Vulkan allows: a command buffer recorded once, memory that stays mapped, one fence.
// _floor.py compiles and calls this. Any failure ends the benchmark.

#include <dlfcn.h>
#include <glad/vulkan.h>

#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <vector>

namespace {

using Clock = std::chrono::steady_clock;

void require(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "bare Vulkan loop: %s failed\n", what);
  std::_Exit(1);
}

#define CHECK(call) require((call) == VK_SUCCESS, #call)
// Setup looks a function up at each call. The timed loops keep theirs, straight from the driver.
#define VK(name) reinterpret_cast<PFN_vk##name>(lookup_(instance_, "vk" #name))
#define DRIVER(name) reinterpret_cast<PFN_vk##name>(VK(GetDeviceProcAddr)(device_, "vk" #name))

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

class Loop {
 public:
  Loop(const char* adapter, const char* code, uint32_t code_bytes, uint32_t bytes, uint32_t workgroups,
       uint32_t dispatches)
      : bytes_(bytes) {
    open_device(adapter);
    for (Mapped& one : buffers_) allocate(one);
    create_pipeline(code, code_bytes);
    VkDescriptorSet set = bind_buffers();
    single_ = record(set, workgroups, 1);
    commands_ = record(set, workgroups, dispatches);
  }
  Loop(const Loop&) = delete;

  ~Loop() {
    VK(DestroyFence)(device_, fence_, nullptr);
    VK(DestroyCommandPool)(device_, command_pool_, nullptr);
    VK(DestroyDescriptorPool)(device_, descriptor_pool_, nullptr);
    VK(DestroyPipeline)(device_, pipeline_, nullptr);
    VK(DestroyPipelineLayout)(device_, layout_, nullptr);
    VK(DestroyDescriptorSetLayout)(device_, set_layout_, nullptr);
    for (Mapped& one : buffers_) {
      VK(DestroyBuffer)(device_, one.buffer, nullptr);
      VK(FreeMemory)(device_, one.memory, nullptr);
    }
    VK(DestroyDevice)(device_, nullptr);
    VK(DestroyInstance)(instance_, nullptr);
  }

  void* memory(uint32_t index) const { return buffers_.at(index).data; }

  // `warmups` single dispatches and a pause go first, off the clock.
  double submit(bool round_trip, uint32_t warmups, double pause_s) {
    for (uint32_t i = 0; i < warmups; ++i) send(single_), wait(), reset();
    for (Clock::time_point start = Clock::now(); seconds_since(start) < pause_s;) continue;
    Clock::time_point start = Clock::now();
    send(commands_);
    double host_s = seconds_since(start);
    wait();
    double total_s = seconds_since(start);
    reset();
    return round_trip ? total_s : host_s;
  }

  double request(const void* x, void* y) {
    Clock::time_point start = Clock::now();
    run(x, y);
    return seconds_since(start);
  }

  // A round trip that the caller times. Without `x` and `y` nothing is copied.
  void run(const void* x, void* y) {
    if (x) std::memcpy(buffers_[0].data, x, bytes_);
    send(commands_);
    wait();
    if (y) std::memcpy(y, buffers_[1].data, bytes_);
    reset();
  }

  double spin_s = 0;  // how long a wait polls before it blocks

 private:
  struct Mapped {
    VkBuffer buffer{};
    VkDeviceMemory memory{};
    void* data = nullptr;
  };

  void send(VkCommandBuffer commands) {
    VkSubmitInfo info{
        .sType = VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &commands};
    CHECK(queue_submit_(queue_, 1, &info, fence_));
  }
  void wait() {
    for (Clock::time_point start = Clock::now(); spin_s > 0 && seconds_since(start) < spin_s;) {
      if (fence_status_(device_, fence_) == VK_SUCCESS) return;
    }
    CHECK(wait_for_fences_(device_, 1, &fence_, VK_TRUE, UINT64_MAX));
  }
  void reset() { CHECK(reset_fences_(device_, 1, &fence_)); }

  void open_device(const char* adapter) {
    void* loader = dlopen("libvulkan.so.1", RTLD_NOW);
    require(loader, "loading libvulkan.so.1");
    lookup_ = reinterpret_cast<PFN_vkGetInstanceProcAddr>(dlsym(loader, "vkGetInstanceProcAddr"));
    VkApplicationInfo application{.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                  .apiVersion = VK_API_VERSION_1_1};
    VkInstanceCreateInfo instance{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                  .pApplicationInfo = &application};
    CHECK(VK(CreateInstance)(&instance, nullptr, &instance_));

    uint32_t count = 0;
    CHECK(VK(EnumeratePhysicalDevices)(instance_, &count, nullptr));
    std::vector<VkPhysicalDevice> devices(count);
    CHECK(VK(EnumeratePhysicalDevices)(instance_, &count, devices.data()));
    for (VkPhysicalDevice candidate : devices) {
      VkPhysicalDeviceProperties properties;
      VK(GetPhysicalDeviceProperties)(candidate, &properties);
      if (!physical_ && std::strcmp(properties.deviceName, adapter) == 0) physical_ = candidate;
    }
    require(physical_, "finding the adapter");

    VK(GetPhysicalDeviceQueueFamilyProperties)(physical_, &count, nullptr);
    std::vector<VkQueueFamilyProperties> families(count);
    VK(GetPhysicalDeviceQueueFamilyProperties)(physical_, &count, families.data());
    while (family_ < count && !(families[family_].queueFlags & VK_QUEUE_COMPUTE_BIT)) ++family_;
    require(family_ < count, "finding a compute queue");

    float priority = 1;
    VkDeviceQueueCreateInfo queue{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                  .queueFamilyIndex = family_,
                                  .queueCount = 1,
                                  .pQueuePriorities = &priority};
    VkDeviceCreateInfo device{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                              .queueCreateInfoCount = 1,
                              .pQueueCreateInfos = &queue};
    CHECK(VK(CreateDevice)(physical_, &device, nullptr, &device_));
    VK(GetDeviceQueue)(device_, family_, 0, &queue_);
    VkFenceCreateInfo fence{.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    CHECK(VK(CreateFence)(device_, &fence, nullptr, &fence_));
    queue_submit_ = DRIVER(QueueSubmit);
    wait_for_fences_ = DRIVER(WaitForFences);
    fence_status_ = DRIVER(GetFenceStatus);
    reset_fences_ = DRIVER(ResetFences);
  }

  // Cached memory where there is any: the host reads uncached memory very slowly.
  uint32_t memory_type(uint32_t allowed) const {
    VkPhysicalDeviceMemoryProperties memory;
    VK(GetPhysicalDeviceMemoryProperties)(physical_, &memory);
    constexpr uint32_t kMappable = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    for (uint32_t wanted : {kMappable | VK_MEMORY_PROPERTY_HOST_CACHED_BIT, kMappable}) {
      for (uint32_t i = 0; i < memory.memoryTypeCount; ++i) {
        if ((allowed >> i & 1) && (memory.memoryTypes[i].propertyFlags & wanted) == wanted) return i;
      }
    }
    require(false, "finding mappable memory");
    return 0;
  }

  void allocate(Mapped& one) {
    VkBufferCreateInfo buffer{.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                              .size = bytes_,
                              .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT};
    CHECK(VK(CreateBuffer)(device_, &buffer, nullptr, &one.buffer));
    VkMemoryRequirements needs;
    VK(GetBufferMemoryRequirements)(device_, one.buffer, &needs);
    VkMemoryAllocateInfo memory{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                .allocationSize = needs.size,
                                .memoryTypeIndex = memory_type(needs.memoryTypeBits)};
    CHECK(VK(AllocateMemory)(device_, &memory, nullptr, &one.memory));
    CHECK(VK(BindBufferMemory)(device_, one.buffer, one.memory, 0));
    CHECK(VK(MapMemory)(device_, one.memory, 0, VK_WHOLE_SIZE, 0, &one.data));
    std::memset(one.data, 0, bytes_);
  }

  void create_pipeline(const char* code, uint32_t code_bytes) {
    VkDescriptorSetLayoutBinding bindings[] = {
        {0, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1, VK_SHADER_STAGE_COMPUTE_BIT, nullptr},
        {1, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1, VK_SHADER_STAGE_COMPUTE_BIT, nullptr}};
    VkDescriptorSetLayoutCreateInfo set{.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                                        .bindingCount = 2,
                                        .pBindings = bindings};
    CHECK(VK(CreateDescriptorSetLayout)(device_, &set, nullptr, &set_layout_));
    VkPipelineLayoutCreateInfo layout{.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                      .setLayoutCount = 1,
                                      .pSetLayouts = &set_layout_};
    CHECK(VK(CreatePipelineLayout)(device_, &layout, nullptr, &layout_));

    std::vector<uint32_t> words(code_bytes / 4);
    std::memcpy(words.data(), code, words.size() * 4);
    VkShaderModuleCreateInfo source{.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                    .codeSize = words.size() * 4,
                                    .pCode = words.data()};
    VkComputePipelineCreateInfo pipeline{
        .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                  .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                  .pName = "main"},
        .layout = layout_};
    CHECK(VK(CreateShaderModule)(device_, &source, nullptr, &pipeline.stage.module));
    CHECK(VK(CreateComputePipelines)(device_, VK_NULL_HANDLE, 1, &pipeline, nullptr, &pipeline_));
    VK(DestroyShaderModule)(device_, pipeline.stage.module, nullptr);
  }

  VkDescriptorSet bind_buffers() {
    VkDescriptorPoolSize size{VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 2};
    VkDescriptorPoolCreateInfo pool{.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                    .maxSets = 1,
                                    .poolSizeCount = 1,
                                    .pPoolSizes = &size};
    CHECK(VK(CreateDescriptorPool)(device_, &pool, nullptr, &descriptor_pool_));
    VkDescriptorSetAllocateInfo allocation{.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
                                           .descriptorPool = descriptor_pool_,
                                           .descriptorSetCount = 1,
                                           .pSetLayouts = &set_layout_};
    VkDescriptorSet set;
    CHECK(VK(AllocateDescriptorSets)(device_, &allocation, &set));
    for (uint32_t i = 0; i < buffers_.size(); ++i) {
      VkDescriptorBufferInfo buffer{buffers_[i].buffer, 0, VK_WHOLE_SIZE};
      VkWriteDescriptorSet write{.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                 .dstSet = set,
                                 .dstBinding = i,
                                 .descriptorCount = 1,
                                 .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                                 .pBufferInfo = &buffer};
      VK(UpdateDescriptorSets)(device_, 1, &write, 0, nullptr);
    }
    return set;
  }

  // Each dispatch depends on the one before, and the host reads what the last one wrote.
  VkCommandBuffer record(VkDescriptorSet set, uint32_t workgroups, uint32_t dispatches) {
    VkCommandPoolCreateInfo pool{.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                 .queueFamilyIndex = family_};
    if (!command_pool_) CHECK(VK(CreateCommandPool)(device_, &pool, nullptr, &command_pool_));
    VkCommandBufferAllocateInfo allocation{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                           .commandPool = command_pool_,
                                           .commandBufferCount = 1};
    CHECK(VK(AllocateCommandBuffers)(device_, &allocation, &commands_));
    VkCommandBufferBeginInfo begin{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
    CHECK(VK(BeginCommandBuffer)(commands_, &begin));
    VK(CmdBindPipeline)(commands_, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline_);
    VK(CmdBindDescriptorSets)(commands_, VK_PIPELINE_BIND_POINT_COMPUTE, layout_, 0, 1, &set, 0, nullptr);
    for (uint32_t i = 1; i <= dispatches; ++i) {
      VK(CmdDispatch)(commands_, workgroups, 1, 1);
      if (i < dispatches) {
        barrier(VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT);
      }
    }
    barrier(VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT);
    CHECK(VK(EndCommandBuffer)(commands_));
    return commands_;
  }

  void barrier(VkPipelineStageFlags stage, VkAccessFlags access) {
    VkMemoryBarrier info{VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, VK_ACCESS_SHADER_WRITE_BIT, access};
    VK(CmdPipelineBarrier)(commands_, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, stage, 0, 1, &info, 0, nullptr, 0,
                           nullptr);
  }

  uint32_t bytes_;
  uint32_t family_ = 0;
  PFN_vkGetInstanceProcAddr lookup_ = nullptr;
  PFN_vkQueueSubmit queue_submit_ = nullptr;
  PFN_vkWaitForFences wait_for_fences_ = nullptr;
  PFN_vkGetFenceStatus fence_status_ = nullptr;
  PFN_vkResetFences reset_fences_ = nullptr;
  VkInstance instance_{};
  VkPhysicalDevice physical_{};
  VkDevice device_{};
  VkQueue queue_{};
  VkFence fence_{};
  std::array<Mapped, 2> buffers_;
  VkDescriptorSetLayout set_layout_{};
  VkPipelineLayout layout_{};
  VkPipeline pipeline_{};
  VkDescriptorPool descriptor_pool_{};
  VkCommandPool command_pool_{};
  VkCommandBuffer commands_{}, single_{};
};

Loop& loop_at(void* handle) { return *static_cast<Loop*>(handle); }

}  // namespace

extern "C" {

void* floor_open(const char* adapter, const char* code, uint32_t code_bytes, uint32_t bytes,
                 uint32_t workgroups, uint32_t dispatches) {
  return std::make_unique<Loop>(adapter, code, code_bytes, bytes, workgroups, dispatches).release();
}

void floor_close(void* handle) { std::unique_ptr<Loop> owned(&loop_at(handle)); }

void floor_spin(void* handle, double spin_s) { loop_at(handle).spin_s = spin_s; }

void* floor_memory(void* handle, uint32_t index) { return loop_at(handle).memory(index); }

void floor_submit(void* handle, bool round_trip, uint32_t warmups, double pause_s, uint32_t count,
                  double* times_s) {
  for (uint32_t i = 0; i < count; ++i) times_s[i] = loop_at(handle).submit(round_trip, warmups, pause_s);
}

void floor_request(void* handle, const void* x, void* y, uint32_t count, double* times_s) {
  for (uint32_t i = 0; i < count; ++i) times_s[i] = loop_at(handle).request(x, y);
}

void floor_repeat(void* handle, const void* x, void* y, uint32_t count) {
  for (uint32_t i = 0; i < count; ++i) loop_at(handle).run(x, y);
}
}
