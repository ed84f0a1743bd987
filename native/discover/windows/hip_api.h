// The part of HIP that the probe uses. The tests check it against AMD's own declarations.
#pragma once

#include <cstddef>

namespace gpulane::discover::hip {

constexpr int kInsufficientDriver = 35, kNoDevice = 100;

// Where hipDeviceProp_t has what is needed. Each layout has a function of its own, and starts with the name.
struct Layout {
  const char* function;
  size_t target_at, luid_at;  // 0 if it has none
};
constexpr Layout kLayouts[] = {{"hipGetDevicePropertiesR0600", 1160, 272},
                               {"hipGetDeviceProperties", 396, 0}};
constexpr size_t kTextSize = 256;
constexpr size_t kRoomForProperties = 8192;

using GetCount = int (*)(int*);
using GetVersion = int (*)(int*);
using GetProperties = int (*)(void*, int device);
using GetAddress = int (*)(char*, int size, int device);

}  // namespace gpulane::discover::hip
