// The host's processors.
#pragma once

#include "discover/linux/sysroot.h"
#include "discover/types.h"

namespace gpulane::discover {

inline constexpr const char* kCpuFolder = "/sys/devices/system/cpu";

struct Processors {
  Cpu cpu;  // without usable_cores
  std::vector<uint32_t> online;
};

Processors read_processors(const Sysroot& root);

}  // namespace gpulane::discover
