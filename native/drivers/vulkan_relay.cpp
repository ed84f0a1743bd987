// Dawn creates a Vulkan instance of its own, from a file named libvulkan.so.1 in a folder that we may choose.
// This library has that name, and passes Dawn's calls on to dawn_loader.cpp.
#include <atomic>

namespace {

using Function = void (*)();
using GetInstanceProcAddr = Function (*)(void* instance, const char* name);

std::atomic<GetInstanceProcAddr> target;

}  // namespace

extern "C" {

[[gnu::visibility("default")]] void gpulane_relay_to(GetInstanceProcAddr function) { target = function; }

[[gnu::visibility("default")]] Function vkGetInstanceProcAddr(void* instance, const char* name) {
  return target.load()(instance, name);
}
}
