#include "engines/metal/buffer.h"

#include "base/error.h"

namespace gpulane::engine::metal {

MetalBuffer::MetalBuffer(id<MTLDevice> device, uint64_t bytes, Memory memory) {
  // Metal hands out more than it can keep resident, and then fails the command buffer that needs it all.
  uint64_t most = [device recommendedMaxWorkingSetSize], used = [device currentAllocatedSize];
  if (most && (used > most || bytes > most - used)) {
    fail(ErrorKind::out_of_memory, "Metal: ", bytes, " more bytes do not fit in the GPU's working set of ",
         most, ", of which this process uses ", used, ".");
  }
  bool shared = (memory != Memory::device && memory != Memory::input) || [device hasUnifiedMemory];
  // Left with hazard tracking, by which Metal orders one encoder's work after another's.
  handle = [device newBufferWithLength:bytes
                               options:shared ? MTLResourceStorageModeShared : MTLResourceStorageModePrivate];
  if (!handle) fail(ErrorKind::out_of_memory, "Metal could not allocate ", bytes, " bytes.");
  size = bytes;
  readable = zeroed = shared;
  if (shared) host = static_cast<std::byte*>([handle contents]);
}

MetalBuffer::~MetalBuffer() {
  @autoreleasepool {
    handle = nil;
  }
}

}  // namespace gpulane::engine::metal
