#include "engines/metal/encoder.h"

#include <algorithm>
#include <utility>

#include "base/numbers.h"
#include "engines/metal/buffer.h"

namespace gpulane::engine::metal {
namespace {

using Commands = std::span<const Command>;

id<MTLBuffer> handle_of(Buffer* buffer) { return static_cast<MetalBuffer*>(buffer)->handle; }

bool is_blit(const Command& command) {
  return std::holds_alternative<Copy>(command) || std::holds_alternative<Clear>(command);
}

// Null for another command, and for a dispatch of nothing, which some drivers mishandle.
const Dispatch* dispatch_of(const Command& command) {
  auto* dispatch = std::get_if<Dispatch>(&command);
  return dispatch && (dispatch->indirect.buffer || !std::ranges::count(dispatch->workgroups, 0u)) ? dispatch
                                                                                                  : nullptr;
}

// Whether any two dispatches have no barrier between them.
bool may_overlap(Commands commands) {
  bool open = false;
  for (const Command& command : commands) {
    if (std::holds_alternative<Barrier>(command)) open = false;
    if (dispatch_of(command) && std::exchange(open, true)) return true;
  }
  return false;
}

// Sets only what differs from the dispatch before.
class Launcher {
 public:
  explicit Launcher(id<MTLComputeCommandEncoder> encoder) : encoder_(encoder) {}

  void launch(const Dispatch& dispatch) {
    const auto& pipeline = static_cast<const MetalPipeline&>(*dispatch.pipeline);
    if (std::exchange(pipeline_, &pipeline) != &pipeline) {
      [encoder_ setComputePipelineState:pipeline.state];
      if (pipeline.threadgroup_bytes)
        [encoder_ setThreadgroupMemoryLength:pipeline.threadgroup_bytes atIndex:pipeline.threadgroup_index];
    }
    for (size_t i = 0; i < dispatch.bindings.size(); ++i) bind(pipeline.slots[i], dispatch.bindings[i]);
    if (pipeline.from_tint) set_immediates(dispatch, pipeline.immediate_alignment);

    if (const Range& counts = dispatch.indirect; counts.buffer) {
      [encoder_ dispatchThreadgroupsWithIndirectBuffer:handle_of(counts.buffer)
                                  indirectBufferOffset:counts.offset
                                 threadsPerThreadgroup:pipeline.threads];
    } else {
      auto [x, y, z] = dispatch.workgroups;
      [encoder_ dispatchThreadgroups:MTLSizeMake(x, y, z) threadsPerThreadgroup:pipeline.threads];
    }
  }

 private:
  void bind(uint32_t slot, const Range& range) {
    Range before = std::exchange(bound_[slot], range);
    if (before.buffer != range.buffer) {
      [encoder_ setBuffer:handle_of(range.buffer) offset:range.offset atIndex:slot];
    } else if (before.offset != range.offset) {
      [encoder_ setBufferOffset:range.offset atIndex:slot];
    }
    if (slot == kImmediateSlot) immediates_.clear();
  }

  // The block that Dawn gives Tint's code: the shader's own immediates, a zero that Metal's compiler cannot
  // see through, and the size in bytes of each binding, padded to the block's alignment.
  void set_immediates(const Dispatch& dispatch, uint64_t alignment) {
    size_t first_size = divide_up(dispatch.immediate.size(), 4) + 1;
    next_.assign(round_up(first_size + dispatch.bindings.size(), alignment / 4), 0);
    std::ranges::copy(dispatch.immediate, reinterpret_cast<std::byte*>(next_.data()));
    for (size_t i = 0; i < dispatch.bindings.size(); ++i)
      next_[first_size + i] = static_cast<uint32_t>(dispatch.bindings[i].size);
    if (next_ == immediates_) return;
    immediates_.swap(next_);
    [encoder_ setBytes:immediates_.data() length:immediates_.size() * 4 atIndex:kImmediateSlot];
    bound_[kImmediateSlot] = {};
  }

  id<MTLComputeCommandEncoder> encoder_;
  const MetalPipeline* pipeline_ = nullptr;
  std::array<Range, kSlotCount> bound_{};
  std::vector<uint32_t> immediates_, next_;
};

// Metal aborts the process if an encoder is released before it has ended.
struct Ending {
  ~Ending() { [encoder endEncoding]; }
  id<MTLCommandEncoder> encoder;
};

void encode_dispatches(Queue& queue, id<MTLCommandBuffer> target, Commands commands) {
  bool concurrent = may_overlap(commands);
  id<MTLComputeCommandEncoder> encoder = [target
      computeCommandEncoderWithDispatchType:concurrent ? MTLDispatchTypeConcurrent : MTLDispatchTypeSerial];
  if (!encoder) queue.lose("Metal gave no compute encoder.");
  Ending ending{encoder};
  Launcher launcher(encoder);
  bool barrier = false;
  for (const Command& command : commands) {
    barrier |= std::holds_alternative<Barrier>(command);
    const Dispatch* dispatch = dispatch_of(command);
    if (!dispatch) continue;
    if (std::exchange(barrier, false) && concurrent) [encoder memoryBarrierWithScope:MTLBarrierScopeBuffers];
    launcher.launch(*dispatch);
  }
}

void encode_blits(Queue& queue, id<MTLCommandBuffer> target, Commands commands) {
  id<MTLBlitCommandEncoder> encoder = [target blitCommandEncoder];
  if (!encoder) queue.lose("Metal gave no blit encoder.");
  Ending ending{encoder};
  for (const Command& command : commands) {
    if (auto* copy = std::get_if<Copy>(&command); copy && copy->from.size) {
      [encoder copyFromBuffer:handle_of(copy->from.buffer)
                 sourceOffset:copy->from.offset
                     toBuffer:handle_of(copy->to.buffer)
            destinationOffset:copy->to.offset
                         size:copy->from.size];
    } else if (auto* clear = std::get_if<Clear>(&command); clear && clear->range.size) {
      const Range& range = clear->range;
      [encoder fillBuffer:handle_of(range.buffer) range:NSMakeRange(range.offset, range.size) value:0];
    }
  }
}

}  // namespace

void encode(Queue& queue, id<MTLCommandBuffer> target, Commands commands) {
  for (auto first = commands.begin(); first != commands.end();) {
    auto last = first + 1;
    if (is_blit(*first)) {
      last = std::find_if_not(first, commands.end(), is_blit);
      encode_blits(queue, target, {first, last});
    } else if (dispatch_of(*first)) {
      last = std::find_if(first, commands.end(), is_blit);
      encode_dispatches(queue, target, {first, last});
    }
    first = last;
  }
}

}  // namespace gpulane::engine::metal
