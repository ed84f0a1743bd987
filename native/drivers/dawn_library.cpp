#include "drivers/dawn_library.h"

#include <atomic>
#include <cstring>
#include <mutex>

#include "base/error.h"
#include "base/log.h"
#include "base/process.h"
#include "base/quiet.h"
#include "drivers/dawn_loader.h"
#include "drivers/metal_devices.h"

namespace gpulane::drivers {

DawnFunctions wgpu;

namespace {

struct Loaded {
  std::mutex source_mutex;  // never held while Dawn loads
  std::string identity;
  std::function<DawnEntryPoints()> load;

  std::mutex mutex;
  DawnEntryPoints entry;
  std::atomic<WGPUInstance> instance;
};

constexpr std::pair<WGPUFeatureName, const char*> kFeatures[] = {
    {WGPUFeatureName_ShaderF16, "shader-f16"},
    {WGPUFeatureName_ChromiumExperimentalSubgroupMatrix, "subgroup-matrix"},
    {WGPUFeatureName_SubgroupSizeControl, "subgroup-size-control"},
    {WGPUFeatureName_Subgroups, "subgroups"},
    {WGPUFeatureName_TimestampQuery, "timestamp-query"},
};

// Subgroup matrices count as unsafe, and f16 on NVIDIA is off unless it is asked for.
WGPUDawnTogglesDescriptor adapter_toggles() {
  static constexpr const char* kEnabled[] = {"allow_unsafe_apis", "vulkan_enable_f16_on_nvidia"};
  return {{nullptr, static_cast<WGPUSType>(WGPUSType_DawnTogglesDescriptor)}, std::size(kEnabled), kEnabled};
}

void bind_functions(const DawnEntryPoints& entry) {
  auto find = [&]<class F>(F& function, const char* name) {
    function = reinterpret_cast<F>(entry.get_proc_address(dawn_text(name)));
    if (!function) fail(ErrorKind::unsupported, "This Dawn is not compatible: it lacks ", name, ".");
  };
#define GPULANE_FIND(name) find(wgpu.name, "wgpu" #name);
  GPULANE_DAWN_FUNCTIONS(GPULANE_FIND)
#undef GPULANE_FIND
#define GPULANE_FIND(name) find(wgpu.name##Release, "wgpu" #name "Release");
  GPULANE_DAWN_OBJECTS(GPULANE_FIND)
#undef GPULANE_FIND
}

WGPUInstance create_instance() {
  DawnInstanceDescriptor native;
  native.logging = dawn_logging();
  std::optional<std::string> folder = vulkan_folder_for_dawn();
  std::vector<std::string_view> search_paths;
  if (folder) search_paths.push_back(*folder);
  native.search_paths = search_paths;
  WGPUDawnTogglesDescriptor toggles = adapter_toggles();
  toggles.chain.next = &native.chain;
  const WGPUInstanceFeatureName features[] = {WGPUInstanceFeatureName_TimedWaitAny,
                                              WGPUInstanceFeatureName_ShaderSourceSPIRV};
  WGPUInstanceDescriptor descriptor{&toggles.chain, std::size(features), features};
  WGPUInstance instance = wgpu.CreateInstance(&descriptor);
  if (!instance) fail(ErrorKind::no_device, "Dawn (", dawn_identity(), ") could not create an instance.");
  return instance;
}

const char* backend_name(WGPUBackendType type) {
  if (type == WGPUBackendType_Vulkan) return "vulkan";
  if (type == WGPUBackendType_Metal) return "metal";
  return type == WGPUBackendType_D3D12 ? "d3d12" : nullptr;
}

const char* kind_name(WGPUAdapterType type) {
  if (type == WGPUAdapterType_DiscreteGPU) return "discrete";
  if (type == WGPUAdapterType_IntegratedGPU) return "integrated";
  return type == WGPUAdapterType_CPU ? "software" : "unknown";
}

Limits limits_of(WGPUAdapter handle) {
  WGPULimits l{};
  wgpu.AdapterGetLimits(handle, &l);
  return {
      .max_buffer_bytes = l.maxBufferSize,
      .max_storage_binding_bytes = l.maxStorageBufferBindingSize / 4 * 4,
      .max_uniform_binding_bytes = l.maxUniformBufferBindingSize,
      .storage_alignment_bytes = std::max(4u, l.minStorageBufferOffsetAlignment),
      .uniform_alignment_bytes = std::max(16u, l.minUniformBufferOffsetAlignment),
      .max_bind_groups = l.maxBindGroups,
      .max_storage_buffers = l.maxStorageBuffersPerShaderStage,
      .max_uniform_buffers = l.maxUniformBuffersPerShaderStage,
      .max_immediate_bytes = l.maxImmediateSize,
      .max_workgroup_memory_bytes = l.maxComputeWorkgroupStorageSize,
      .max_workgroup_threads = l.maxComputeInvocationsPerWorkgroup,
      .max_workgroup_size = {l.maxComputeWorkgroupSizeX, l.maxComputeWorkgroupSizeY,
                             l.maxComputeWorkgroupSizeZ},
      .max_workgroup_count = {l.maxComputeWorkgroupsPerDimension, l.maxComputeWorkgroupsPerDimension,
                              l.maxComputeWorkgroupsPerDimension},
  };
}

std::vector<SubgroupMatrixConfig> matrix_configs(WGPUAdapter handle) {
  auto name = [](WGPUSubgroupMatrixComponentType type) {
    constexpr const char* kNames[] = {"unknown", "f32", "f16", "u32", "i32", "u8", "i8"};
    return kNames[static_cast<size_t>(type) < std::size(kNames) ? type : 0];
  };
  WGPUAdapterPropertiesSubgroupMatrixConfigs offered{
      {nullptr, WGPUSType_AdapterPropertiesSubgroupMatrixConfigs}};
  WGPUAdapterInfo info{&offered.chain};
  if (wgpu.AdapterGetInfo(handle, &info) != WGPUStatus_Success) return {};
  std::vector<SubgroupMatrixConfig> configs;
  for (const auto& c : std::span(offered.configs, offered.configCount)) {
    configs.push_back({name(c.componentType), name(c.resultComponentType), c.M, c.N, c.K});
  }
  wgpu.AdapterPropertiesSubgroupMatrixConfigsFreeMembers(offered);
  wgpu.AdapterInfoFreeMembers(info);
  return configs;
}

// False for an adapter of a backend that gpulane does not use.
bool describe(DawnAdapter& found, const DawnEntryPoints& entry) {
  WGPUAdapter handle = found.handle.get();
  WGPUAdapterPropertiesD3D d3d{{nullptr, static_cast<WGPUSType>(WGPUSType_AdapterPropertiesD3D)}};
  bool has_luid =
      wgpu.AdapterHasFeature(handle, static_cast<WGPUFeatureName>(WGPUFeatureName_AdapterPropertiesD3D));
  WGPUAdapterInfo info{has_luid ? &d3d.chain : nullptr};
  if (wgpu.AdapterGetInfo(handle, &info) != WGPUStatus_Success) return false;
  const char* backend = backend_name(info.backendType);
  Adapter& adapter = found.adapter;
  adapter = {from_dawn(info.device),      backend ? backend : "", kind_name(info.adapterType),
             from_dawn(info.description), info.vendorID,          info.deviceID};
  wgpu.AdapterInfoFreeMembers(info);
  if (!backend) return false;

  if (has_luid) adapter.luid = uint64_t{d3d.adapterLUIDHighPart} << 32 | d3d.adapterLUIDLowPart;
  uint8_t uuids[32];
  if (adapter.backend == "vulkan" && entry.vulkan_uuids && entry.vulkan_uuids(handle, uuids)) {
    std::memcpy(adapter.uuid.emplace().data(), uuids, sizeof(Uuid));
  }
  for (auto [feature, name] : kFeatures) {
    if (!wgpu.AdapterHasFeature(handle, feature)) continue;
    found.features.push_back(feature);
    adapter.features.push_back(name);
  }
  adapter.limits = limits_of(handle);
  if (adapter.has("subgroups")) {
    adapter.min_subgroup_size = info.subgroupMinSize;
    adapter.max_subgroup_size = info.subgroupMaxSize;
  }
  if (adapter.has("subgroup-matrix")) adapter.subgroup_matrices = matrix_configs(handle);
  return true;
}

}  // namespace

std::string from_dawn(WGPUStringView text) {
  if (!text.data) return "";
  return text.length == SIZE_MAX ? std::string(text.data) : std::string(text.data, text.length);
}

void set_dawn_source(std::string identity, std::function<DawnEntryPoints()> load) {
  Loaded& loaded = per_process<Loaded>();
  std::lock_guard lock(loaded.source_mutex);
  if (loaded.instance) return;
  loaded.identity = std::move(identity);
  loaded.load = std::move(load);
}

std::string dawn_identity() {
  Loaded& loaded = per_process<Loaded>();
  std::lock_guard lock(loaded.source_mutex);
  return loaded.identity;
}

WGPUInstance dawn_instance() {
  Loaded& loaded = per_process<Loaded>();
  if (WGPUInstance instance = loaded.instance) return instance;
  std::lock_guard lock(loaded.mutex);
  if (loaded.instance) return loaded.instance;
  auto load = [&] {
    std::lock_guard source_lock(loaded.source_mutex);
    return loaded.load;
  }();
  if (!load) fail(ErrorKind::unsupported, "No Dawn library has been named.");
  loaded.entry = load();
  bind_functions(loaded.entry);
  return loaded.instance = create_instance();
}

bool dawn_wait(WGPUFuture future, uint64_t timeout_ns) {
  WGPUFutureWaitInfo info{future, false};
  WGPUWaitStatus status = wgpu.InstanceWaitAny(dawn_instance(), 1, &info, timeout_ns);
  if (status == WGPUWaitStatus_Error) fail(ErrorKind::internal, "Dawn refused a wait.");
  return info.completed;
}

DawnLoggingCallbackInfo dawn_logging() {
  // Dawn warns of things that are no fault of the caller's, such as drivers that it passes over.
  return {nullptr, [](DawnLogType type, WGPUStringView message, void*, void*) {
            log(type == DawnLogType::error ? LogLevel::info : LogLevel::debug, "Dawn: " + from_dawn(message));
          }};
}

std::vector<DawnAdapter> dawn_adapters(WGPUBackendType backend) {
  std::vector<MetalDeviceInfo> metal = metal_devices();  // first: it refuses a fork in which Dawn would abort
  WGPUInstance instance = dawn_instance();
  Loaded& loaded = per_process<Loaded>();
  std::lock_guard lock(loaded.mutex);
  WGPUDawnTogglesDescriptor toggles = adapter_toggles();
  WGPURequestAdapterOptions options{&toggles.chain, WGPUFeatureLevel_Core};
  options.backendType = backend;
  std::vector<WGPUAdapter> handles;
  auto enumerate = [&] {
    handles.resize(loaded.entry.enumerate_adapters(instance, &options, nullptr, 0));
    size_t count = loaded.entry.enumerate_adapters(instance, &options, handles.data(), handles.size());
    handles.resize(std::min(count, handles.size()));
    std::erase(handles, nullptr);
  };
  // Dawn's warnings about limits that it lowers bypass its logging callback.
  with_stderr_logged(enumerate);
  std::vector<DawnAdapter> adapters;
  for (WGPUAdapter handle : handles) {
    DawnAdapter found{DawnPtr<WGPUAdapter>(handle)};
    if (!describe(found, loaded.entry)) continue;
    if (found.adapter.backend == "metal") {
      std::vector<uint64_t> ids = registry_ids_of(found.adapter.name, metal);
      if (ids.size() == 1) found.adapter.luid = ids[0];
      for (const DawnAdapter& earlier : adapters)
        found.adapter.twin += earlier.adapter.name == found.adapter.name;
    }
    adapters.push_back(std::move(found));
  }
  return adapters;
}

}  // namespace gpulane::drivers
