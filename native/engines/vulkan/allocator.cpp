#include "engines/vulkan/allocator.h"

#include "base/error.h"
#include "base/numbers.h"
#include "engines/host_room.h"

namespace gpulane::engine::vulkan {
namespace {

constexpr uint64_t kSmallestBlock = 4 * MiB;
constexpr uint64_t kLargestBlock = 64 * MiB;
constexpr uint64_t kLargestShared = 16 * MiB;
// Without resizable BAR, the host reaches only a small window of video memory. Inputs up to this size go
// there.
constexpr uint64_t kLargestInWindow = 64 * KiB;
// Reading memory that the CPU does not cache is slow. Past this size it is quicker to have the GPU copy it.
constexpr uint64_t kLargestUncachedRead = 4 * KiB;

constexpr VkMemoryPropertyFlags kLocal = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
constexpr VkMemoryPropertyFlags kVisible = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT;
constexpr VkMemoryPropertyFlags kCoherent = VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
constexpr VkMemoryPropertyFlags kCached = VK_MEMORY_PROPERTY_HOST_CACHED_BIT;

constexpr bool has(VkMemoryPropertyFlags flags, VkMemoryPropertyFlags wanted) {
  return (flags & wanted) == wanted;
}

}  // namespace

class Allocator::Allocation final : public VulkanBuffer {
 public:
  Allocation(Allocator& allocator, Handle<VkBuffer> buffer, Piece piece, uint64_t bytes, Memory memory)
      : allocator_(allocator), buffer_(std::move(buffer)), piece_(piece) {
    handle = buffer_;
    size = bytes;
    VkMemoryPropertyFlags flags = allocator.flags(piece.block->type);
    bool for_kernels = memory == Memory::device || memory == Memory::input || memory == Memory::output;
    bool reachable = !for_kernels || (has(flags, kVisible | kCoherent) && !allocator.debug_.staging);
    if (reachable) host = piece.block->host + piece.offset;
    bool cached = has(flags, kCached) && !allocator.debug_.uncached;
    bool small_output = memory == Memory::output && bytes <= kLargestUncachedRead;
    readable = memory == Memory::download || (reachable && (cached || small_output));
    stale_ = memory == Memory::download && (!has(flags, kCoherent) || allocator.debug_.noncoherent);
  }

  ~Allocation() override {
    buffer_ = {};
    allocator_.give_back(piece_);
  }

  const std::byte* read() override {
    if (!stale_) return host;
    VkMappedMemoryRange range{VK_STRUCTURE_TYPE_MAPPED_MEMORY_RANGE, nullptr, piece_.block->memory,
                              piece_.offset, piece_.size};
    check(allocator_.vk_.InvalidateMappedMemoryRanges(allocator_.vk_.device, 1, &range),
          "vkInvalidateMappedMemoryRanges");
    return host;
  }

 private:
  Allocator& allocator_;
  Handle<VkBuffer> buffer_;
  Piece piece_;
  bool stale_ = false;
};

Allocator::Allocator(const Context& vk, const DebugOptions& debug) : vk_(vk), debug_(debug) {
  VkPhysicalDeviceMemoryProperties2 properties{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2};
  vk.instance.GetPhysicalDeviceMemoryProperties2(vk.physical.handle, &properties);
  memory_ = properties.memoryProperties;
}

// Best first.
std::vector<uint32_t> Allocator::types_for(Memory memory, uint64_t size, uint32_t allowed) const {
  uint64_t largest_local = 0;
  for (const VkMemoryHeap& heap : std::span(memory_.memoryHeaps, memory_.memoryHeapCount)) {
    if (heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) largest_local = std::max(largest_local, heap.size);
  }
  bool discrete = vk_.physical.adapter.kind == "discrete";
  auto score = [&](uint32_t type) {
    VkMemoryPropertyFlags f = flags(type);
    if (!(allowed >> type & 1) || f & ~(kLocal | kVisible | kCoherent | kCached)) return 0;
    bool mappable = has(f, kVisible | kCoherent);
    if (memory == Memory::upload || memory == Memory::values)
      return mappable ? 1 + !has(f, kLocal) * 2 + !has(f, kCached) : 0;
    if (memory == Memory::download)
      return has(f, kVisible) ? 1 + has(f, kCached) * 4 + !has(f, kLocal) * 2 + mappable : 0;
    if (memory == Memory::output && mappable && has(f, kCached)) return 16 + has(f, kLocal);
    // An integrated GPU overflows its carve-out into system memory at no cost. A discrete one would slow
    // to the speed of its bus without a word, so there it is out of memory instead.
    if (!has(f, kLocal)) return discrete ? 0 : 1 + mappable;
    bool whole = memory_.memoryHeaps[heap_of(type)].size == largest_local;
    if (!whole && mappable && memory == Memory::input && size <= kLargestInWindow) return 9;
    if (discrete && !whole) return 0;
    return 4 + whole * (4 + mappable * (1 + has(f, kCached)));
  };
  std::vector<uint32_t> types;
  for (uint32_t type = 0; type < memory_.memoryTypeCount; ++type) {
    if (score(type)) types.push_back(type);
  }
  std::ranges::stable_sort(types, std::greater(), score);
  return types;
}

std::unique_ptr<Buffer> Allocator::create_buffer(uint64_t size, Memory memory) {
  VkBufferCreateInfo info{VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, nullptr, 0, size, kBufferUsage};
  Handle<VkBuffer> buffer = GPULANE_VK_MAKE(vk_, Buffer, info);
  VkMemoryRequirements needs;
  vk_.GetBufferMemoryRequirements(vk_.device, buffer, &needs);
  // Whole atoms, so that invalidating one buffer touches no other; whole cache lines, for the host's sake.
  uint64_t alignment =
      std::max<uint64_t>({needs.alignment, vk_.physical.properties.limits.nonCoherentAtomSize, 256});
  uint64_t most_room = 0;
  for (uint32_t type : types_for(memory, size, needs.memoryTypeBits)) {
    std::optional<Piece> piece = take(type, round_up(needs.size, alignment), alignment);
    if (!piece) {
      most_room = std::max(most_room, room_in(heap_of(type)));
      continue;
    }
    auto allocation = std::make_unique<Allocation>(*this, std::move(buffer), *piece, size, memory);
    check(vk_.BindBufferMemory(vk_.device, allocation->handle, piece->block->memory, piece->offset),
          "vkBindBufferMemory");
    return allocation;
  }
  fail_for_room(needs.size, most_room);
}

void Allocator::fail_for_room(uint64_t needed, uint64_t most_room) {
  if (most_room >= needed) fail(ErrorKind::out_of_memory, "The driver refused to allocate it.");
  fail(ErrorKind::out_of_memory, "Only ", most_room,
       " bytes are free. Other processes and Devices may hold some.");
}

// Under the lock.
std::optional<Allocator::Piece> Allocator::carve(std::list<Block>::iterator block, uint64_t size,
                                                 uint64_t alignment) {
  for (auto it = block->by_size.lower_bound({size, 0}); it != block->by_size.end(); ++it) {
    auto [length, start] = *it;
    uint64_t offset = round_up(start, alignment);
    if (offset + size > start + length) continue;
    block->remove_hole(start, length);
    block->add_hole(start, offset - start);
    block->add_hole(offset + size, start + length - offset - size);
    block->used += size;
    return Piece{block, offset, size};
  }
  return std::nullopt;
}

std::optional<Allocator::Piece> Allocator::take(uint32_t type, uint64_t size, uint64_t alignment) {
  std::unique_lock lock(mutex_);
  uint64_t held = 0;
  for (auto block = blocks_.begin(); block != blocks_.end(); ++block) {
    if (block->type != type || !block->shared) continue;
    if (auto piece = carve(block, size, alignment)) return piece;
    held += block->size;
  }
  lock.unlock();
  std::list<Block> made;
  if (size <= kLargestShared)
    made = create_block(type, std::max(size, std::clamp(held, kSmallestBlock, kLargestBlock)), true);
  if (made.empty()) made = create_block(type, size, false);
  if (made.empty()) return std::nullopt;
  lock.lock();
  blocks_.splice(blocks_.end(), made);
  return carve(std::prev(blocks_.end()), size, alignment);
}

// Some drivers grant more than a heap holds. They fail when it is touched, or move it to system memory.
uint64_t Allocator::room_in(uint32_t heap) const {
  const VkMemoryHeap& whole = memory_.memoryHeaps[heap];
  uint64_t room = whole.size - std::min<uint64_t>(whole.size, reserved_[heap]);
  // A budget of system memory is only advice, as the kernel can make room there.
  bool video = vk_.physical.adapter.kind == "discrete" && whole.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT;
  if (!video || !vk_.physical.has_extension(VK_EXT_MEMORY_BUDGET_EXTENSION_NAME)) return room;
  VkPhysicalDeviceMemoryBudgetPropertiesEXT now{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
  VkPhysicalDeviceMemoryProperties2 properties{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2, &now};
  vk_.instance.GetPhysicalDeviceMemoryProperties2(vk_.physical.handle, &properties);
  uint64_t budget = now.heapBudget[heap];
  // NVK reports nine tenths of what there is, which would waste a tenth of a card that nobody else uses.
  if (vk_.properties.driver.driverID == VK_DRIVER_ID_MESA_NVK) budget += budget / 9;
  return std::min(room, budget - std::min(budget, now.heapUsage[heap]));
}

// A list of the one new block, or an empty list if there is no room.
std::list<Allocator::Block> Allocator::create_block(uint32_t type, uint64_t size, bool shared) {
  if (size > room_in(heap_of(type))) return {};
  if (!shared) check_room_for_memory(vk_.physical.adapter, size);
  VkMemoryAllocateInfo info{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, nullptr, size, type};
  Block block{{}, type, size, 0, shared};
  try {
    if (shared) check_room_for_memory(vk_.physical.adapter, size);  // a smaller block may still fit
    block.memory = vk_.make(vk_.AllocateMemory, vk_.FreeMemory, info, "vkAllocateMemory");
    if (has(flags(type), kVisible)) {
      check(
          vk_.MapMemory(vk_.device, block.memory, 0, VK_WHOLE_SIZE, 0, reinterpret_cast<void**>(&block.host)),
          "vkMapMemory");
    }
  } catch (const Error& error) {
    if (error.kind != ErrorKind::out_of_memory) throw;
    return {};
  }
  block.add_hole(0, size);
  std::list<Block> made;
  made.push_back(std::move(block));
  reserved_[heap_of(type)] += size;
  return made;
}

void Allocator::remove_block(std::list<Block>::iterator block, std::list<Block>& removed) {
  reserved_[heap_of(block->type)] -= block->size;
  removed.splice(removed.end(), blocks_, block);
}

void Allocator::trim() noexcept {
  std::list<Block> removed;  // freed after the lock is released
  std::lock_guard lock(mutex_);
  for (auto next = blocks_.begin(); next != blocks_.end();) {
    if (auto block = next++; block->used == 0 && block->size > kSmallestBlock) remove_block(block, removed);
  }
}

void Allocator::give_back(const Piece& piece) {
  std::list<Block> removed;  // freed after the lock is released
  std::lock_guard lock(mutex_);
  Block& block = *piece.block;
  uint64_t start = piece.offset, end = start + piece.size;
  if (auto after = block.holes.find(end); after != block.holes.end()) {
    end += after->second;
    block.remove_hole(after->first, after->second);
  }
  if (auto next = block.holes.lower_bound(start); next != block.holes.begin()) {
    auto [offset, bytes] = *std::prev(next);
    if (offset + bytes == start) block.remove_hole(start = offset, bytes);
  }
  block.add_hole(start, end - start);
  block.used -= piece.size;
  // One empty block of a type stays, so that a buffer made and dropped in a loop costs no allocation.
  auto is_spare = [&](const Block& other) { return other.type == block.type && other.used == 0; };
  if (block.used || (block.shared && std::ranges::count_if(blocks_, is_spare) == 1)) return;
  remove_block(piece.block, removed);
}

uint64_t Allocator::reserved_bytes() const {
  uint64_t total = 0;
  for (uint64_t bytes : reserved_) total += bytes;
  return total;
}

void Allocator::Block::add_hole(uint64_t offset, uint64_t bytes) {
  if (!bytes) return;
  holes.emplace(offset, bytes);
  by_size.emplace(bytes, offset);
}

void Allocator::Block::remove_hole(uint64_t offset, uint64_t bytes) {
  holes.erase(offset);
  by_size.erase({bytes, offset});
}

}  // namespace gpulane::engine::vulkan
