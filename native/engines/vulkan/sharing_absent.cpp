// Only on Linux is memory shared between processes.
#include "engines/vulkan/allocator.h"

namespace gpulane::engine::vulkan {

std::unique_ptr<Buffer> Allocator::create_shared_buffer(uint64_t, const Sharing&) { return nullptr; }

}  // namespace gpulane::engine::vulkan
