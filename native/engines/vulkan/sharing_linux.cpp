// Buffers whose memory other processes import, through VK_KHR_external_memory_fd.
#include <fcntl.h>

#include <cstring>

#include "base/error.h"
#include "base/offer.h"
#include "engines/host_room.h"
#include "engines/vulkan/allocator.h"

namespace gpulane::engine::vulkan {
namespace {

constexpr VkExternalMemoryHandleTypeFlagBits kHandleType = VK_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD_BIT;

// What a holder sends with the descriptor. An import must repeat the export's size and memory type.
struct Description {
  uint32_t version = 1;
  uint32_t memory_type = 0;
  uint64_t buffer_bytes = 0;
  uint64_t allocation_bytes = 0;
  Uuid device{}, driver{};
};

Description describe(const Context& vk, uint64_t size) {
  return {.buffer_bytes = size,
          .device = std::to_array(vk.properties.id.deviceUUID),
          .driver = std::to_array(vk.properties.id.driverUUID)};
}

// `own` describes the buffer that this device would make.
Description read_description(const std::string& message, const Description& own, const Adapter& adapter) {
  Description sent{.version = 0};
  if (message.size() == sizeof sent) std::memcpy(&sent, message.data(), sizeof sent);
  if (sent.version != own.version) {
    fail(ErrorKind::unsupported,
         "The buffer was shared by another version of gpulane. Run the same version in every process.");
  }
  if (sent.device != own.device || sent.driver != own.driver) {
    fail(ErrorKind::unsupported, "The buffer was shared on another GPU or driver than this device's, ",
         quote(adapter.name), " with ", quote(adapter.driver),
         ". Open the GPU that the handle names, with the same driver, or upload a copy.");
  }
  if (sent.buffer_bytes != own.buffer_bytes)
    fail(ErrorKind::argument,
         "The handle does not describe the buffer at its address. Take a new one with share().");
  return sent;
}

void check_support(const Context& vk) {
  VkPhysicalDeviceExternalBufferInfo info{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_EXTERNAL_BUFFER_INFO, nullptr, 0,
                                          kBufferUsage, kHandleType};
  VkExternalBufferProperties found{VK_STRUCTURE_TYPE_EXTERNAL_BUFFER_PROPERTIES};
  if (vk.GetMemoryFdKHR)
    vk.instance.GetPhysicalDeviceExternalBufferProperties(vk.physical.handle, &info, &found);
  VkFlags needed = VK_EXTERNAL_MEMORY_FEATURE_EXPORTABLE_BIT | VK_EXTERNAL_MEMORY_FEATURE_IMPORTABLE_BIT;
  if ((found.externalMemoryProperties.externalMemoryFeatures & needed) != needed) {
    fail(ErrorKind::unsupported, "The driver of ", quote(vk.physical.adapter.name),
         " cannot share buffers through VK_KHR_external_memory_fd. Upload a copy in each process.");
  }
}

// Some drivers share only memory that is dedicated to one buffer, and every driver allows that.
VkResult allocate_for(const Context& vk, VkBuffer buffer, const Description& description, const void* next,
                      Handle<VkDeviceMemory>& memory) {
  VkMemoryDedicatedAllocateInfo dedicated{VK_STRUCTURE_TYPE_MEMORY_DEDICATED_ALLOCATE_INFO, next,
                                          VK_NULL_HANDLE, buffer};
  VkMemoryAllocateInfo info{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &dedicated, description.allocation_bytes,
                            description.memory_type};
  VkDeviceMemory made = VK_NULL_HANDLE;
  VkResult result = vk.AllocateMemory(vk.device, &info, nullptr, &made);
  if (result == VK_SUCCESS) memory = {vk.device, made, vk.FreeMemory};
  return result;
}

Descriptor export_memory(const Context& vk, VkDeviceMemory memory) {
  VkMemoryGetFdInfoKHR info{VK_STRUCTURE_TYPE_MEMORY_GET_FD_INFO_KHR, nullptr, memory, kHandleType};
  int fd = -1;
  check(vk.GetMemoryFdKHR(vk.device, &info, &fd), "vkGetMemoryFdKHR");
  if (fd < 0) fail(ErrorKind::out_of_memory, "The driver gave no descriptor. Raise `ulimit -n`.");
  return duplicate(Descriptor(fd).get());  // not every driver sets close-on-exec
}

Handle<VkDeviceMemory> import_memory(const Context& vk, VkBuffer buffer, const Description& description,
                                     int shared) {
  // lavapipe reads a header at the file's position, which all holders share, so two imports at once would
  // disturb each other. It gets the file opened afresh. It also closes the descriptor when it fails.
  bool lavapipe = vk.properties.driver.driverID == VK_DRIVER_ID_MESA_LLVMPIPE;
  Descriptor own(lavapipe ? open(concat("/proc/self/fd/", shared).c_str(), O_RDWR | O_CLOEXEC) : -1);
  if (!own) own.reset(duplicate(shared).release());
  VkImportMemoryFdInfoKHR import{VK_STRUCTURE_TYPE_IMPORT_MEMORY_FD_INFO_KHR, nullptr, kHandleType,
                                 own.get()};
  Handle<VkDeviceMemory> memory;
  VkResult result = allocate_for(vk, buffer, description, &import, memory);
  if (result == VK_SUCCESS || lavapipe) own.release();
  if (result == VK_ERROR_INVALID_EXTERNAL_HANDLE) {
    fail(ErrorKind::unsupported, "The driver of ", quote(vk.physical.adapter.name),
         " would not import the shared memory. Upload a copy in each process.");
  }
  check(result, "vkAllocateMemory");
  return memory;
}

// The host never maps it, so every transfer is a copy on the GPU, in order with the rest.
class SharedBuffer final : public VulkanBuffer {
 public:
  ~SharedBuffer() override {
    if (reserved) *reserved -= reserved_bytes;
  }

  std::string shared_address() const override { return offer->address(); }

  Handle<VkDeviceMemory> memory;
  Handle<VkBuffer> buffer;
  std::optional<Offer> offer;
  std::atomic<uint64_t>* reserved = nullptr;  // the allocator's count for its heap
  uint64_t reserved_bytes = 0;
};

}  // namespace

std::unique_ptr<Buffer> Allocator::create_shared_buffer(uint64_t size, const Sharing& sharing) {
  Description description = describe(vk_, size);
  if (sharing.received()) description = read_description(sharing.message, description, vk_.physical.adapter);
  check_support(vk_);
  check_room_for_descriptors();  // a driver that finds none says that it is out of memory

  auto shared = std::make_unique<SharedBuffer>();
  VkExternalMemoryBufferCreateInfo external{VK_STRUCTURE_TYPE_EXTERNAL_MEMORY_BUFFER_CREATE_INFO, nullptr,
                                            kHandleType};
  VkBufferCreateInfo info{VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, &external, 0, size, kBufferUsage};
  shared->handle = shared->buffer = GPULANE_VK_MAKE(vk_, Buffer, info);
  shared->size = size;
  VkMemoryRequirements needs;
  vk_.GetBufferMemoryRequirements(vk_.device, shared->handle, &needs);

  if (sharing.received()) {
    check_room_for_memory(vk_.physical.adapter, size);
    shared->memory = import_memory(vk_, shared->handle, description, sharing.memory);
  } else {
    check_room_for_memory(vk_.physical.adapter, needs.size);
    VkExportMemoryAllocateInfo exported{VK_STRUCTURE_TYPE_EXPORT_MEMORY_ALLOCATE_INFO, nullptr, kHandleType};
    description.allocation_bytes = needs.size;
    uint64_t most_room = 0;
    VkResult result = VK_ERROR_OUT_OF_DEVICE_MEMORY;
    for (uint32_t type : types_for(Memory::device, size, needs.memoryTypeBits)) {
      uint64_t room = room_in(heap_of(type));
      most_room = std::max(most_room, room);
      description.memory_type = type;
      if (room >= needs.size)
        result = allocate_for(vk_, shared->handle, description, &exported, shared->memory);
      if (result == VK_SUCCESS) break;
    }
    if (result == VK_ERROR_OUT_OF_DEVICE_MEMORY) fail_for_room(needs.size, most_room);
    check(result, "vkAllocateMemory");
  }
  check(vk_.BindBufferMemory(vk_.device, shared->handle, shared->memory, 0), "vkBindBufferMemory");
  shared->reserved = &reserved_[heap_of(description.memory_type)];
  *shared->reserved += shared->reserved_bytes = description.allocation_bytes;

  if (sharing.received()) {
    shared->offer.emplace(duplicate(sharing.memory), sharing.message, duplicate(sharing.listener));
  } else {
    std::string message(reinterpret_cast<const char*>(&description), sizeof description);
    shared->offer.emplace(export_memory(vk_, shared->memory), std::move(message));
  }
  return shared;
}

}  // namespace gpulane::engine::vulkan
