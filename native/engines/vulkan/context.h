// The engine's own VkDevice, its functions, and ownership of its handles.
#pragma once

#include <utility>

#include "drivers/vulkan_features.h"
#include "engines/engine.h"

namespace gpulane::engine::vulkan {

// clang-format off
#define GPULANE_VULKAN_DEVICE_FUNCTIONS(X) \
  X(AllocateCommandBuffers) X(AllocateDescriptorSets) X(AllocateMemory) X(BeginCommandBuffer) \
  X(BindBufferMemory) X(CmdBindDescriptorSets) X(CmdBindPipeline) X(CmdCopyBuffer) \
  X(CmdCopyQueryPoolResults) X(CmdDispatch) X(CmdDispatchIndirect) X(CmdFillBuffer) X(CmdPipelineBarrier) \
  X(CmdPushConstants) X(CmdResetQueryPool) X(CmdWriteTimestamp) X(CreateBuffer) X(CreateCommandPool) \
  X(CreateComputePipelines) X(CreateDescriptorPool) X(CreateDescriptorSetLayout) X(CreatePipelineCache) \
  X(CreatePipelineLayout) X(CreateQueryPool) X(CreateSemaphore) X(CreateShaderModule) X(DestroyBuffer) \
  X(DestroyCommandPool) X(DestroyDescriptorPool) X(DestroyDescriptorSetLayout) X(DestroyDevice) \
  X(DestroyPipeline) X(DestroyPipelineCache) X(DestroyPipelineLayout) X(DestroyQueryPool) \
  X(DestroySemaphore) X(DestroyShaderModule) X(DeviceWaitIdle) X(EndCommandBuffer) \
  X(FreeMemory) X(GetBufferMemoryRequirements) X(GetDeviceQueue) X(GetPipelineCacheData) \
  X(GetPipelineExecutablePropertiesKHR) X(GetPipelineExecutableStatisticsKHR) X(GetSemaphoreCounterValue) \
  X(InvalidateMappedMemoryRanges) X(MapMemory) X(QueueSubmit) X(UpdateDescriptorSets) X(WaitSemaphores) \
  X(CmdSetEvent) X(CreateEvent) X(DestroyEvent) X(GetEventStatus) X(GetQueryPoolResults) X(ResetEvent) \
  X(ResetQueryPool) X(GetMemoryFdKHR)
// clang-format on

[[noreturn]] void fail_with(VkResult result, const char* call);
inline void check(VkResult result, const char* call) {
  if (result < 0) fail_with(result, call);
}

template <class T>
class Handle {
 public:
  using Destroy = void(VKAPI_PTR*)(VkDevice, T, const VkAllocationCallbacks*);

  Handle() = default;
  Handle(VkDevice device, T value, Destroy destroy) : device_(device), value_(value), destroy_(destroy) {}
  Handle(Handle&& other) noexcept { *this = std::move(other); }
  Handle& operator=(Handle&& other) noexcept {
    std::swap(device_, other.device_);
    std::swap(value_, other.value_);
    std::swap(destroy_, other.destroy_);
    return *this;
  }
  ~Handle() {
    if (value_) destroy_(device_, value_, nullptr);
  }

  operator T() const { return value_; }

 private:
  VkDevice device_ = nullptr;
  T value_ = VK_NULL_HANDLE;
  Destroy destroy_ = nullptr;
};

struct Context {
  Context(const drivers::VulkanInstance& instance, const drivers::VulkanDevice& physical);
  ~Context();

  template <class Info, class T>
  Handle<T> make(VkResult(VKAPI_PTR* create)(VkDevice, const Info*, const VkAllocationCallbacks*, T*),
                 typename Handle<T>::Destroy destroy, const Info& info, const char* call) const {
    T value = VK_NULL_HANDLE;
    check(create(device, &info, nullptr, &value), call);
    return {device, value, destroy};
  }

  const drivers::VulkanInstance& instance;
  const drivers::VulkanDevice& physical;
  const drivers::VulkanProperties properties;
  drivers::VulkanFeatures features;  // as enabled
  VkDevice device = nullptr;
  VkQueue queue = nullptr;
  uint32_t family = 0;
  uint32_t timestamp_bits = 0;
#define GPULANE_MEMBER(name) PFN_vk##name name = nullptr;
  GPULANE_VULKAN_DEVICE_FUNCTIONS(GPULANE_MEMBER)
#undef GPULANE_MEMBER
};

#define GPULANE_VK_MAKE(vk, Type, info) \
  (vk).make((vk).Create##Type, (vk).Destroy##Type, info, "vkCreate" #Type)

}  // namespace gpulane::engine::vulkan
