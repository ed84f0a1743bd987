// A Vulkan driver that wraps lavapipe and fails on request. Both engines end in it, Dawn's own calls too.
// faulty_driver.py builds and steers it.
#include <dlfcn.h>
#include <glad/vulkan.h>

#include <algorithm>
#include <condition_variable>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <set>
#include <span>
#include <string>
#include <vector>

#define EXPORT extern "C" __attribute__((visibility("default")))
#define REAL(name) reinterpret_cast<PFN_##name>(real(#name))

namespace {

using Lock = std::unique_lock<std::recursive_mutex>;

struct Submission {
  VkQueue queue;
  VkFence fence;
  std::vector<VkCommandBuffer> commands;
  std::vector<VkSemaphore> signals;
  std::vector<uint64_t> values;
};

struct Memory {
  uint64_t size = 0;
  uint32_t type = 0;
  char* mapped = nullptr;
  std::vector<char> cache;  // what the host sees of memory that is not coherent
};

struct State {
  std::recursive_mutex mutex;
  std::condition_variable_any changed;
  std::map<std::string, PFN_vkVoidFunction, std::less<>> functions;
  std::map<std::string, int64_t> calls;  // that succeeded
  std::map<VkQueue, VkDevice> queues;
  std::set<VkDevice> lost;
  std::map<VkDeviceMemory, Memory> memories;
  uint64_t budget = UINT64_MAX;
  uint64_t held_by_others = 0;
  bool holding = false;
  bool hides_loss = false;
  std::vector<Submission> held;
  std::string failing;  // the start of a name
  int64_t skip = 0, failures = 0;
  std::string stalling;  // the start of a name
  const bool discrete = std::getenv("FAULTY_DRIVER_DISCRETE");
};
State& state = *new State;  // threads may call in while the process exits

PFN_vkVoidFunction real(std::string_view name) {
  Lock lock(state.mutex);
  return state.functions.find(name)->second;
}

void count(const char* name, int by = 1) {
  Lock lock(state.mutex);
  state.calls[name] += by;
}

bool should_fail(std::string_view name) {
  Lock lock(state.mutex);
  if (!state.failures || !name.starts_with(state.failing) || state.skip-- > 0) return false;
  --state.failures;
  count("failures");
  return true;
}

// Call it without the lock.
void stall_if_asked(std::string_view name) {
  Lock lock(state.mutex);
  if (state.stalling.empty() || !name.starts_with(state.stalling) || state.calls["stalled"]) return;
  ++state.calls["stalled"];
  state.changed.wait(lock, [] { return state.stalling.empty(); });
  --state.calls["stalled"];
}

template <class Call>
VkResult attempt(const char* name, Call call) {
  VkResult result = should_fail(name) ? VK_ERROR_OUT_OF_DEVICE_MEMORY : call();
  if (result == VK_SUCCESS) count(name);
  return result;
}

// The queue.

bool is_lost(VkDevice device) {
  Lock lock(state.mutex);
  return state.lost.contains(device);
}

VkResult send(const Submission& work) {
  auto size = [](const auto& items) { return static_cast<uint32_t>(items.size()); };
  VkTimelineSemaphoreSubmitInfo values{VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
                                       nullptr,
                                       0,
                                       nullptr,
                                       size(work.values),
                                       work.values.data()};
  VkSubmitInfo info{VK_STRUCTURE_TYPE_SUBMIT_INFO,
                    work.values.empty() ? nullptr : &values,
                    0,
                    nullptr,
                    nullptr,
                    size(work.commands),
                    work.commands.data(),
                    size(work.signals),
                    work.signals.data()};
  return REAL(vkQueueSubmit)(work.queue, 1, &info, work.fence);
}

VkResult queue_submit(VkQueue queue, uint32_t batches, const VkSubmitInfo* info, VkFence fence) {
  if (batches != 1 || info->waitSemaphoreCount) std::abort();  // neither engine does that
  stall_if_asked("vkQueueSubmit");
  Submission work{queue,
                  fence,
                  {info->pCommandBuffers, info->pCommandBuffers + info->commandBufferCount},
                  {info->pSignalSemaphores, info->pSignalSemaphores + info->signalSemaphoreCount}};
  if (auto* timeline = static_cast<const VkTimelineSemaphoreSubmitInfo*>(info->pNext))
    work.values.assign(timeline->pSignalSemaphoreValues,
                       timeline->pSignalSemaphoreValues + work.signals.size());
  Lock lock(state.mutex);
  if (is_lost(state.queues[queue])) return VK_ERROR_DEVICE_LOST;
  return attempt("vkQueueSubmit",
                 [&] { return state.holding ? state.held.push_back(work), VK_SUCCESS : send(work); });
}

bool is_lost_in_silence(VkDevice device) {
  Lock lock(state.mutex);
  return state.hides_loss && is_lost(device);
}

VkResult counter_value(VkDevice device, VkSemaphore semaphore, uint64_t* value) {
  count("polls");
  if (!is_lost(device)) return REAL(vkGetSemaphoreCounterValue)(device, semaphore, value);
  *value = UINT64_MAX;
  return is_lost_in_silence(device) ? VK_SUCCESS : VK_ERROR_DEVICE_LOST;
}

// In slices, so that a loss ends it.
template <class Wait>
VkResult wait_for(VkDevice device, uint64_t timeout, Wait wait) {
  count("waiters");
  VkResult result;
  do {
    uint64_t slice = std::min<uint64_t>(timeout, 5'000'000);
    result = is_lost(device) ? VK_ERROR_DEVICE_LOST : wait(slice);
    timeout -= slice;
  } while (result == VK_TIMEOUT && timeout);
  count("waiters", -1);
  return is_lost_in_silence(device) ? VK_SUCCESS : result;
}

VkResult wait_idle(VkDevice device) {
  Lock lock(state.mutex);
  state.changed.wait(lock, [&] {
    return std::ranges::none_of(state.held,
                                [&](const Submission& work) { return state.queues[work.queue] == device; });
  });
  return is_lost(device) ? VK_ERROR_DEVICE_LOST : REAL(vkDeviceWaitIdle)(device);
}

// Memory. A discrete GPU has these types, which all stand for lavapipe's one.

enum : uint32_t { kVideo, kSystem, kCachedNotCoherent, kWindow, kTypeCount };
constexpr uint64_t kAtom = 128;

void present_memory(VkPhysicalDeviceMemoryProperties& memory) {
  if (!state.discrete) return;
  constexpr uint32_t kLocal = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT,
                     kVisible = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT,
                     kCoherent = VK_MEMORY_PROPERTY_HOST_COHERENT_BIT,
                     kCached = VK_MEMORY_PROPERTY_HOST_CACHED_BIT;
  memory = {
      kTypeCount,
      {{kLocal, 0}, {kVisible | kCoherent, 1}, {kVisible | kCached, 1}, {kLocal | kVisible | kCoherent, 2}},
      3,
      {{4ull << 30, VK_MEMORY_HEAP_DEVICE_LOCAL_BIT},
       {8ull << 30, 0},
       {256 << 20, VK_MEMORY_HEAP_DEVICE_LOCAL_BIT}}};
}

// As on AMD's cards, the budget is reported and not enforced.
void present_budget(VkPhysicalDeviceMemoryProperties2& properties) {
  auto* out = static_cast<VkPhysicalDeviceMemoryBudgetPropertiesEXT*>(properties.pNext);
  if (!out) return;
  Lock lock(state.mutex);
  const VkPhysicalDeviceMemoryProperties& memory = properties.memoryProperties;
  for (uint32_t heap = 0; heap < memory.memoryHeapCount; ++heap) {
    uint64_t size = memory.memoryHeaps[heap].size;
    out->heapBudget[heap] = size - std::min(size - 1, state.held_by_others);
    out->heapUsage[heap] = 0;
  }
  for (const auto& [handle, one] : state.memories)
    out->heapUsage[memory.memoryTypes[one.type].heapIndex] += one.size;
}

void present_device(VkPhysicalDeviceProperties& device) {
  if (!state.discrete) return;
  device.deviceType = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
  device.limits.minStorageBufferOffsetAlignment = device.limits.minUniformBufferOffsetAlignment = 256;
  device.limits.nonCoherentAtomSize = kAtom;
  device.limits.maxComputeWorkGroupCount[0] = INT32_MAX;
}

VkResult allocate(VkDevice device, const VkMemoryAllocateInfo* wanted, const VkAllocationCallbacks*,
                  VkDeviceMemory* out) {
  stall_if_asked("vkAllocateMemory");
  Lock lock(state.mutex);
  VkMemoryAllocateInfo info = *wanted;
  info.memoryTypeIndex = 0;
  if (state.calls["bytes"] + info.allocationSize > state.budget) return VK_ERROR_OUT_OF_DEVICE_MEMORY;
  VkResult result =
      attempt("vkAllocateMemory", [&] { return REAL(vkAllocateMemory)(device, &info, nullptr, out); });
  if (result != VK_SUCCESS) return result;
  Memory& memory = state.memories[*out] = {info.allocationSize, wanted->memoryTypeIndex};
  state.calls["bytes"] += memory.size;
  state.calls["bytes of type " + std::to_string(memory.type)] += memory.size;
  REAL(vkMapMemory)(device, *out, 0, VK_WHOLE_SIZE, 0, reinterpret_cast<void**>(&memory.mapped));
  if (!state.discrete) return result;
  std::memset(memory.mapped, 0xcd, memory.size);  // a GPU's memory does not start as zeros
  if (memory.type == kCachedNotCoherent) memory.cache.assign(memory.size, 0x5a);
  return result;
}

void free_memory(VkDevice device, VkDeviceMemory handle, const VkAllocationCallbacks*) {
  stall_if_asked("vkFreeMemory");
  Lock lock(state.mutex);
  auto memory = state.memories.extract(handle);
  if (!memory) return;
  state.calls["bytes"] -= memory.mapped().size;
  state.calls["bytes of type " + std::to_string(memory.mapped().type)] -= memory.mapped().size;
  count("vkFreeMemory");
  REAL(vkFreeMemory)(device, handle, nullptr);
}

VkResult map(VkDevice, VkDeviceMemory handle, VkDeviceSize offset, VkDeviceSize, VkMemoryMapFlags,
             void** out) {
  Lock lock(state.mutex);
  Memory& memory = state.memories.at(handle);
  if (state.discrete && memory.type == kVideo) std::abort();
  return attempt("vkMapMemory", [&] {
    *out = (memory.cache.empty() ? memory.mapped : memory.cache.data()) + offset;
    return VK_SUCCESS;
  });
}

template <bool kToHost>
VkResult synchronize(VkDevice, uint32_t range_count, const VkMappedMemoryRange* ranges) {
  Lock lock(state.mutex);
  for (const VkMappedMemoryRange& range : std::span(ranges, range_count)) {
    Memory& memory = state.memories.at(range.memory);
    if (memory.cache.empty()) continue;
    uint64_t size = range.size == VK_WHOLE_SIZE ? memory.size - range.offset : range.size,
             end = range.offset + size;
    if (range.offset % kAtom || end > memory.size || (end % kAtom && end != memory.size)) std::abort();
    char *host = memory.cache.data() + range.offset, *gpu = memory.mapped + range.offset;
    std::memcpy(kToHost ? host : gpu, kToHost ? gpu : host, size);
    if (kToHost) count("vkInvalidateMappedMemoryRanges");
  }
  return VK_SUCCESS;
}

// The table of wrappers.

PFN_vkVoidFunction wrap(const char* name, PFN_vkVoidFunction function);

#define HOOK(name, ...) {#name, reinterpret_cast<PFN_vkVoidFunction>(static_cast<PFN_##name>(__VA_ARGS__))}
#define FALLIBLE(name)                                               \
  HOOK(name, [](auto... arguments) {                                 \
    stall_if_asked(#name);                                           \
    return attempt(#name, [&] { return REAL(name)(arguments...); }); \
  })
#define OBJECT(type) FALLIBLE(vkCreate##type), DESTROY(vkDestroy##type)
#define DESTROY(name)                                       \
  HOOK(name, [](auto device, auto handle, auto allocator) { \
    stall_if_asked(#name);                                  \
    if (handle) count(#name);                               \
    REAL(name)(device, handle, allocator);                  \
  })
#define UNLESS_LOST(name)                                                        \
  HOOK(name, [](VkDevice device, auto... rest) {                                 \
    count("polls");                                                              \
    return is_lost(device) ? VK_ERROR_DEVICE_LOST : REAL(name)(device, rest...); \
  })
#define THEN(name, ...) HOOK(name, [](auto first, auto* out) { REAL(name)(first, out), __VA_ARGS__; })

const auto& kHooks = *new std::map<std::string, PFN_vkVoidFunction>{
    // clang-format off
    OBJECT(Buffer), OBJECT(CommandPool), OBJECT(DescriptorPool), OBJECT(DescriptorSetLayout), OBJECT(Fence),
    OBJECT(PipelineCache), OBJECT(PipelineLayout), OBJECT(QueryPool), OBJECT(Semaphore), OBJECT(ShaderModule),
    FALLIBLE(vkCreateComputePipelines), DESTROY(vkDestroyPipeline), FALLIBLE(vkCreateDevice),
    FALLIBLE(vkAllocateCommandBuffers), FALLIBLE(vkAllocateDescriptorSets), FALLIBLE(vkBindBufferMemory),
    FALLIBLE(vkBeginCommandBuffer),
    HOOK(vkGetSemaphoreCounterValue, counter_value), UNLESS_LOST(vkGetFenceStatus),
    THEN(vkGetPhysicalDeviceProperties, present_device(*out)),
    THEN(vkGetPhysicalDeviceProperties2, present_device(out->properties)),
    THEN(vkGetPhysicalDeviceMemoryProperties, present_memory(*out)),
    THEN(vkGetPhysicalDeviceMemoryProperties2, present_memory(out->memoryProperties), present_budget(*out)),
    HOOK(vkAllocateMemory, allocate), HOOK(vkFreeMemory, free_memory), HOOK(vkMapMemory, map),
    HOOK(vkUnmapMemory, [](VkDevice, VkDeviceMemory) {}),
    HOOK(vkFlushMappedMemoryRanges, synchronize<false>), HOOK(vkInvalidateMappedMemoryRanges, synchronize<true>),
    HOOK(vkQueueSubmit, queue_submit), HOOK(vkDeviceWaitIdle, wait_idle),
    HOOK(vkQueueWaitIdle, [](VkQueue queue) {
      VkDevice device = (Lock(state.mutex), state.queues[queue]);
      return wait_idle(device);
    }),
    HOOK(vkWaitSemaphores, [](VkDevice device, auto* info, uint64_t timeout) {
      return wait_for(device, timeout, [&](uint64_t slice) { return REAL(vkWaitSemaphores)(device, info, slice); });
    }),
    HOOK(vkWaitForFences, [](VkDevice device, uint32_t n, auto* fences, VkBool32 all, uint64_t timeout) {
      return wait_for(device, timeout, [&](uint64_t slice) { return REAL(vkWaitForFences)(device, n, fences, all, slice); });
    }),
    HOOK(vkGetBufferMemoryRequirements, [](VkDevice device, VkBuffer buffer, auto* out) {
      REAL(vkGetBufferMemoryRequirements)(device, buffer, out);
      if (state.discrete) out->memoryTypeBits = (1 << kTypeCount) - 1;
    }),
    HOOK(vkGetDeviceQueue, [](VkDevice device, uint32_t family, uint32_t index, VkQueue* out) {
      REAL(vkGetDeviceQueue)(device, family, index, out);
      Lock(state.mutex), state.queues[*out] = device;
    }),
    HOOK(vkDestroyDevice, [](VkDevice device, auto* allocator) {
      Lock lock(state.mutex);
      state.lost.erase(device);
      std::erase_if(state.queues, [&](auto& entry) { return entry.second == device; });
      count("vkDestroyDevice");
      REAL(vkDestroyDevice)(device, allocator);
    }),
    HOOK(vkGetDeviceProcAddr, [](VkDevice device, const char* name) {
      return wrap(name, REAL(vkGetDeviceProcAddr)(device, name));
    }),
    // clang-format on
};

PFN_vkVoidFunction wrap(const char* name, PFN_vkVoidFunction function) {
  std::string core = name;
  if (core.ends_with("KHR")) core.resize(core.size() - 3);
  auto hook = kHooks.find(core);
  if (!function || hook == kHooks.end()) return function;
  Lock lock(state.mutex);
  state.functions[core] = function;
  return hook->second;
}

template <class Function>
Function from_lavapipe(const char* name) {
  static void* library = dlopen(std::getenv("FAULTY_DRIVER_WRAPS"), RTLD_NOW);
  return reinterpret_cast<Function>(dlsym(library, name));
}

}  // namespace

EXPORT VkResult vk_icdNegotiateLoaderICDInterfaceVersion(uint32_t* version) {
  *version = std::min(*version, 5u);
  return from_lavapipe<VkResult (*)(uint32_t*)>(__func__)(version);
}

EXPORT PFN_vkVoidFunction vk_icdGetInstanceProcAddr(VkInstance instance, const char* name) {
  return wrap(name, from_lavapipe<PFN_vkGetInstanceProcAddr>(__func__)(instance, name));
}

EXPORT PFN_vkVoidFunction vk_icdGetPhysicalDeviceProcAddr(VkInstance instance, const char* name) {
  return wrap(name, from_lavapipe<PFN_vkGetInstanceProcAddr>(__func__)(instance, name));
}

EXPORT void faulty_fail(const char* name, int64_t skip, int64_t failures) {
  Lock lock(state.mutex);
  std::tie(state.failing, state.skip, state.failures) = std::tuple(name, skip, failures);
}

EXPORT void faulty_stall(const char* name) {
  Lock lock(state.mutex);
  state.stalling = name;
  state.changed.notify_all();
}

EXPORT void faulty_budget(uint64_t bytes) { Lock(state.mutex), state.budget = bytes; }

EXPORT void faulty_share(uint64_t bytes) { Lock(state.mutex), state.held_by_others = bytes; }

EXPORT void faulty_hold(bool holding) {
  Lock lock(state.mutex);
  state.holding = holding;
  if (holding) return;
  for (const Submission& work : state.held) send(work);
  state.held.clear();
  state.changed.notify_all();
}

// Loses every open device. Held work never runs.
EXPORT void faulty_lose(bool silently) {
  Lock lock(state.mutex);
  state.hides_loss = silently;
  state.held.clear();
  for (auto [queue, device] : state.queues) {
    REAL(vkDeviceWaitIdle)(device);
    state.lost.insert(device);
  }
  faulty_hold(false);
}

EXPORT const char* faulty_counts() {
  thread_local std::string text;
  Lock lock(state.mutex);
  text = "held=" + std::to_string(state.held.size());
  for (const auto& [name, calls] : state.calls) text += "," + name + "=" + std::to_string(calls);
  return text.c_str();
}
