// Buffers as callers see them.
#pragma once

#include "runtime/queue/queue.h"
#include "runtime/scheduler/ordering.h"
#include "shader/host_layout.h"

namespace gpulane {

// A device buffer. It keeps its device open.
struct Storage {
  std::shared_ptr<Queue> queue;
  uint64_t bytes = 0;
  Owned<engine::Buffer> buffer;  // larger than `bytes` by some padding
  uint64_t id = new_resource_id();
  bool read_only = false;
};

// A recorder's port. It stands for memory that each request has of its own.
struct PortRef {
  uint64_t recorder = 0;
  uint32_t index = 0;
  uint64_t bytes = 0;
};

// Some bytes of a device buffer or, if it has no storage, of a port.
struct Slice {
  std::shared_ptr<Storage> storage;
  PortRef port;
  uint64_t offset = 0;
  uint64_t bytes = 0;

  static Slice of(std::shared_ptr<Storage> storage) {
    uint64_t bytes = storage->bytes;
    return {std::move(storage), {}, 0, bytes};
  }
  static Slice of(PortRef port) { return {nullptr, port, 0, port.bytes}; }

  explicit operator bool() const { return storage || port.recorder; }
  // A number that tells its buffer or port from every other that one recorder can use.
  uint64_t memory() const { return storage ? storage->id : ~uint64_t{port.index}; }
  uint64_t end() const { return offset + bytes; }
  // Whether nothing but padding follows it.
  bool reaches_end() const { return end() == (storage ? storage->bytes : port.bytes); }
  bool overlaps(const Slice& other) const {
    return memory() == other.memory() && bytes && other.bytes && offset < other.end() && other.offset < end();
  }
  // Other bytes of the same buffer or port. `start` counts from its beginning, not from this slice's.
  Slice at(uint64_t start, uint64_t length) const { return {storage, port, start, length}; }
  // Only with a storage.
  engine::Range range() const { return {storage->buffer.get(), offset, bytes}; }
};

// Every kind of binding may start at a multiple of this.
inline uint32_t binding_alignment(const Limits& limits) {
  return std::max({limits.storage_alignment_bytes, limits.uniform_alignment_bytes, 16u});
}

// A slice that knows what it holds.
struct View {
  Slice slice;
  std::shared_ptr<const shader::ItemType> item;
  uint64_t row_bytes = 0;  // as in HostLayout
};

}  // namespace gpulane
