#include "engines/dawn/receipt.h"

#include <cstring>

namespace gpulane::engine::dawn {
namespace {

constexpr uint32_t kMarks[2] = {0x9e3779b9, 0x7f4a7c15};
constexpr uint64_t kWord = sizeof(uint32_t);

}  // namespace

ReceiptMarks::ReceiptMarks(Context& context) : buffer(context, 16, Memory::device) {
  wgpu.QueueWriteBuffer(context.queue.get(), buffer.handle(), 0, kMarks, sizeof kMarks);
}

void Receipt::encode(WGPUCommandEncoder encoder, const Range& last_written) {
  buffer_.give_to_gpu();
  turn_ ^= 1;
  // WebGPU has no barrier to ask for. The first copy makes Dawn put one after the dispatches, and the second,
  // which overwrites the first, makes it put one after all the copies.
  Range first = last_written.buffer ? last_written : Range{&marks_.buffer, (turn_ ^ 1) * kWord};
  wgpu.CommandEncoderCopyBufferToBuffer(encoder, handle_of(first.buffer), first.offset, buffer_.handle(), 0,
                                        kWord);
  wgpu.CommandEncoderCopyBufferToBuffer(encoder, marks_.buffer.handle(), turn_ * kWord, buffer_.handle(), 0,
                                        kWord);
}

bool Receipt::wait(std::optional<std::chrono::nanoseconds> timeout) {
  return buffer_.wait_for_mapping(timeout ? static_cast<uint64_t>(timeout->count()) : UINT64_MAX);
}

bool Receipt::was_written() {
  buffer_.finish_mapping();
  return std::memcmp(buffer_.read(), &kMarks[turn_], kWord) == 0;
}

}  // namespace gpulane::engine::dawn
