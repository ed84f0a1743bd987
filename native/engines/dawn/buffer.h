// Dawn's buffers. WebGPU maps only buffers that no kernel binds, so those for uploads and downloads are
// mapped, and the host writes inputs and values to a copy that is sent with the next submission.
#pragma once

#include "drivers/dawn_device.h"
#include "engines/engine.h"

namespace gpulane::engine::dawn {

using drivers::DawnPtr;
using drivers::wgpu;

struct Context {
  explicit Context(const Adapter& adapter);

  DawnPtr<WGPUBuffer> create_buffer(const WGPUBufferDescriptor& descriptor);
  void submit(const std::function<void(WGPUCommandEncoder)>& encode);
  // Dawn keeps a destroyed buffer's memory until a later submission has finished. If the GPU has nothing
  // else to do, this makes one and waits for it.
  void reclaim_memory() noexcept;

  drivers::DawnDevice device;
  DawnPtr<WGPUQueue> queue;
  std::atomic<bool> busy = false;
  std::atomic<uint64_t> destroyed_bytes = 0;  // since the engine was last trimmed
};

class DawnBuffer final : public Buffer {
 public:
  DawnBuffer(Context& context, uint64_t size, Memory memory);
  ~DawnBuffer() override;

  WGPUBuffer handle() const { return handle_.get(); }

  void mark_written(uint64_t bytes) override { unsent_bytes_ = std::max(unsent_bytes_, bytes); }
  const std::byte* read() override { return mapped_; }

  bool shared_with_host() const { return map_mode_ || !host_copy_.empty(); }
  // If it is, call these before a submission that uses it, just after, and once that has finished.
  void give_to_gpu();
  void start_mapping();
  void finish_mapping();
  // Whether finish_mapping() would return at once, after waiting up to `timeout_ns`.
  bool wait_for_mapping(uint64_t timeout_ns);

 private:
  void send_host_copy();

  Context& context_;
  DawnPtr<WGPUBuffer> handle_;
  std::vector<std::byte> host_copy_;
  uint64_t unsent_bytes_ = 0;
  WGPUMapMode map_mode_ = WGPUMapMode_None;
  std::optional<WGPUFuture> mapping_;
  const std::byte* mapped_ = nullptr;
};

inline WGPUBuffer handle_of(Buffer* buffer) { return static_cast<DawnBuffer*>(buffer)->handle(); }

}  // namespace gpulane::engine::dawn
