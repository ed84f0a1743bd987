// The parts of Dawn's native API that its WebGPU header leaves out. They are not a stable ABI: these are
// the layouts since 14 August 2026.
#pragma once

#include <webgpu.h>

#include <span>
#include <string_view>

namespace gpulane::drivers {

constexpr auto kDawnInstanceDescriptor = static_cast<WGPUSType>(0x00050006);
constexpr auto kDawnCacheDescriptor = static_cast<WGPUSType>(0x00050007);

enum class DawnLogType : uint32_t { verbose = 1, info, warning, error };

struct DawnLoggingCallbackInfo {
  WGPUChainedStruct* next = nullptr;
  void (*callback)(DawnLogType, WGPUStringView, void*, void*) = nullptr;
  void* userdata[2] = {};
};

struct DawnInstanceDescriptor {
  WGPUChainedStruct chain{nullptr, kDawnInstanceDescriptor};
  std::span<std::string_view> search_paths;  // folders in which to look first for the Vulkan loader
  void* platform = nullptr;
  int validation_level = 2;  // disabled
  bool capture_on_startup = false;
  DawnLoggingCallbackInfo logging;
};

struct DawnCacheDescriptor {
  WGPUChainedStruct chain{nullptr, kDawnCacheDescriptor};
  WGPUStringView isolation_key{"", 0};
  struct {
    WGPUChainedStruct* next = nullptr;
    size_t (*callback)(size_t key_size, const uint8_t* key, size_t size, uint8_t* value, void*,
                       void*) = nullptr;
    void* userdata[2] = {};
  } load;
  struct {
    WGPUChainedStruct* next = nullptr;
    void (*callback)(size_t key_size, const uint8_t* key, size_t size, const uint8_t* value, void*,
                     void*) = nullptr;
    void* userdata[2] = {};
  } store;
};

// Declared for its type alone: like every Dawn function, it is found at run time.
void wgpuDeviceSetLoggingCallback(WGPUDevice, DawnLoggingCallbackInfo);

}  // namespace gpulane::drivers
