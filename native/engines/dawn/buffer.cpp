#include "engines/dawn/buffer.h"

#include <cstring>
#include <thread>
#include <utility>

#include "base/numbers.h"
#include "engines/host_room.h"

namespace gpulane::engine::dawn {
namespace {

// Dawn keeps this much for writes. It allocates for a larger one, and loses the device if it cannot.
constexpr uint64_t kDawnsStagingBytes = 4 * MiB;
constexpr uint64_t kWorthReclaiming = 16 * MiB;
// Dawn holds its device's lock while a wait blocks, so a long wait is made of many short ones.
constexpr uint64_t kReclaimWaitNs = 250'000;
constexpr int kMostReclaimWaits = 200;

}  // namespace

Context::Context(const Adapter& adapter)
    : device(adapter, true), queue(wgpu.DeviceGetQueue(device.handle())) {
  // A write to a buffer in use makes Dawn allocate its staging memory now, while there is room.
  uint32_t word = 0;
  DawnPtr<WGPUBuffer> buffer = create_buffer({nullptr, {}, WGPUBufferUsage_CopyDst, sizeof word});
  submit([&](WGPUCommandEncoder encoder) {
    wgpu.CommandEncoderClearBuffer(encoder, buffer.get(), 0, sizeof word);
  });
  wgpu.QueueWriteBuffer(queue.get(), buffer.get(), 0, &word, sizeof word);
  submit([](WGPUCommandEncoder) {});
  device.check();
}

void Context::submit(const std::function<void(WGPUCommandEncoder)>& encode) {
  DawnPtr<WGPUCommandEncoder> encoder(wgpu.DeviceCreateCommandEncoder(device.handle(), nullptr));
  encode(encoder.get());
  DawnPtr<WGPUCommandBuffer> finished(wgpu.CommandEncoderFinish(encoder.get(), nullptr));
  WGPUCommandBuffer commands = finished.get();
  wgpu.QueueSubmit(queue.get(), 1, &commands);
}

void Context::reclaim_memory() noexcept {
  // The first submission ends the memory's use, and the second has Dawn look for what has ended.
  for (int round = 0; round < 2 && !busy; ++round) {
    submit([](WGPUCommandEncoder) {});
    WGPUFuture done = wgpu.QueueOnSubmittedWorkDone(
        queue.get(), {nullptr, WGPUCallbackMode_WaitAnyOnly,
                      [](WGPUQueueWorkDoneStatus, WGPUStringView, void*, void*) {}});
    for (int waits = 0; waits < kMostReclaimWaits && !drivers::dawn_wait(done, kReclaimWaitNs); ++waits)
      std::this_thread::yield();
  }
}

DawnPtr<WGPUBuffer> Context::create_buffer(const WGPUBufferDescriptor& descriptor) {
  check_room_for_memory(device.adapter(), descriptor.size);
  DawnPtr<WGPUBuffer> buffer;
  auto create = [&] { buffer.reset(wgpu.DeviceCreateBuffer(device.handle(), &descriptor)); };
  std::optional<std::string> full = device.capture(WGPUErrorFilter_OutOfMemory, create);
  if (full || !buffer) {
    reclaim_memory();
    full = device.capture(WGPUErrorFilter_OutOfMemory, create);
  }
  device.check();
  if (full || !buffer)
    fail(ErrorKind::out_of_memory, "Dawn has no room for ", descriptor.size, " bytes",
         descriptor.mappedAtCreation ? " of staging memory" : "",
         full ? ": " + full->substr(0, full->find('\n')) : "", ".");
  return buffer;
}

DawnBuffer::DawnBuffer(Context& context, uint64_t bytes, Memory memory) : context_(context) {
  size = bytes;
  readable = memory == Memory::download;
  WGPUBufferDescriptor descriptor{nullptr, {}, WGPUBufferUsage_CopyDst, bytes};
  if (memory == Memory::download) {
    map_mode_ = WGPUMapMode_Read;
    descriptor.usage |= WGPUBufferUsage_MapRead;
  } else if (memory == Memory::upload) {
    map_mode_ = WGPUMapMode_Write;
    descriptor.usage = WGPUBufferUsage_MapWrite | WGPUBufferUsage_CopySrc;
    descriptor.mappedAtCreation = true;
  } else {
    descriptor.usage |= WGPUBufferUsage_CopySrc | WGPUBufferUsage_Storage | WGPUBufferUsage_Uniform |
                        WGPUBufferUsage_Indirect | WGPUBufferUsage_QueryResolve;
  }
  handle_ = context.create_buffer(descriptor);
  if (memory == Memory::upload) finish_mapping();
  if (memory == Memory::input || memory == Memory::values) {
    host_copy_.resize(bytes);
    host = host_copy_.data();
  }
}

DawnBuffer::~DawnBuffer() {
  wait_for_mapping(0);  // Dawn keeps a future until it has been waited for
  wgpu.BufferDestroy(handle());
  context_.destroyed_bytes += size;
  if (size >= kWorthReclaiming) context_.reclaim_memory();
}

void DawnBuffer::send_host_copy() {
  uint64_t bytes = std::exchange(unsent_bytes_, 0);
  if (bytes <= kDawnsStagingBytes)
    return wgpu.QueueWriteBuffer(context_.queue.get(), handle(), 0, host, bytes);
  DawnBuffer staging(context_, round_up(bytes, 16), Memory::upload);
  std::memcpy(staging.host, host, bytes);
  staging.give_to_gpu();
  context_.submit([&](WGPUCommandEncoder encoder) {
    wgpu.CommandEncoderCopyBufferToBuffer(encoder, staging.handle(), 0, handle(), 0, bytes);
  });
}

void DawnBuffer::give_to_gpu() {
  if (unsent_bytes_) send_host_copy();
  if (std::exchange(mapped_, nullptr)) wgpu.BufferUnmap(handle());
}

void DawnBuffer::start_mapping() {
  if (!map_mode_) return;
  mapping_ = wgpu.BufferMapAsync(
      handle(), map_mode_, 0, size,
      {nullptr, WGPUCallbackMode_WaitAnyOnly, [](WGPUMapAsyncStatus, WGPUStringView, void*, void*) {}});
}

bool DawnBuffer::wait_for_mapping(uint64_t timeout_ns) {
  if (mapping_ && drivers::dawn_wait(*mapping_, timeout_ns)) mapping_.reset();
  return !mapping_;
}

void DawnBuffer::finish_mapping() {
  if (!map_mode_) return;
  wait_for_mapping(UINT64_MAX);
  if (map_mode_ == WGPUMapMode_Write) {
    mapped_ = host = static_cast<std::byte*>(wgpu.BufferGetMappedRange(handle(), 0, size));
  } else {
    mapped_ = static_cast<const std::byte*>(wgpu.BufferGetConstMappedRange(handle(), 0, size));
  }
  context_.device.check();
  if (!mapped_) fail(ErrorKind::device_lost, "Dawn could not map a buffer.");
}

}  // namespace gpulane::engine::dawn
