// Buffers, carved out of a few large allocations: drivers allow few, and make each one slowly.
#pragma once

#include <list>
#include <mutex>
#include <set>

#include "engines/vulkan/context.h"

namespace gpulane::engine::vulkan {

constexpr VkBufferUsageFlags kBufferUsage =
    VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT | VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
    VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT | VK_BUFFER_USAGE_INDIRECT_BUFFER_BIT;

class VulkanBuffer : public Buffer {
 public:
  VkBuffer handle = VK_NULL_HANDLE;
};

inline VkBuffer handle_of(Buffer* buffer) { return static_cast<VulkanBuffer*>(buffer)->handle; }

// Safe from any thread. Its lock is not held while the driver allocates or frees memory.
class Allocator {
 public:
  Allocator(const Context& vk, const DebugOptions& debug);

  std::unique_ptr<Buffer> create_buffer(uint64_t size, Memory memory);
  std::unique_ptr<Buffer> create_shared_buffer(uint64_t size, const Sharing& sharing);
  uint64_t reserved_bytes() const;
  // Frees the large blocks that are empty.
  void trim() noexcept;

 private:
  struct Block {
    Handle<VkDeviceMemory> memory;
    uint32_t type = 0;
    uint64_t size = 0;
    uint64_t used = 0;
    bool shared = true;  // false if it was made for one large buffer
    std::byte* host = nullptr;
    std::map<uint64_t, uint64_t> holes;               // offset to size; no two touch
    std::set<std::pair<uint64_t, uint64_t>> by_size;  // the same, as (size, offset)

    void add_hole(uint64_t offset, uint64_t bytes);
    void remove_hole(uint64_t offset, uint64_t bytes);
  };
  struct Piece {
    std::list<Block>::iterator block;
    uint64_t offset = 0;
    uint64_t size = 0;
  };
  class Allocation;

  std::vector<uint32_t> types_for(Memory memory, uint64_t size, uint32_t allowed) const;
  std::optional<Piece> take(uint32_t type, uint64_t size, uint64_t alignment);
  [[noreturn]] static void fail_for_room(uint64_t needed, uint64_t most_room);
  uint64_t room_in(uint32_t heap) const;
  std::optional<Piece> carve(std::list<Block>::iterator block, uint64_t size, uint64_t alignment);
  std::list<Block> create_block(uint32_t type, uint64_t size, bool shared);
  void give_back(const Piece& piece);
  void remove_block(std::list<Block>::iterator block, std::list<Block>& removed);
  uint32_t heap_of(uint32_t type) const { return memory_.memoryTypes[type].heapIndex; }
  VkMemoryPropertyFlags flags(uint32_t type) const { return memory_.memoryTypes[type].propertyFlags; }

  const Context& vk_;
  const DebugOptions debug_;
  VkPhysicalDeviceMemoryProperties memory_;
  std::mutex mutex_;  // for the blocks
  std::list<Block> blocks_;
  std::array<std::atomic<uint64_t>, VK_MAX_MEMORY_HEAPS> reserved_{};
};

}  // namespace gpulane::engine::vulkan
