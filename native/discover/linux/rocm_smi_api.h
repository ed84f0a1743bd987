// The part of ROCm-SMI that the probe uses. The tests check it against rocm_smi.h.
#pragma once

#include <cstddef>
#include <cstdint>

namespace gpulane::discover::rocm_smi {

constexpr int kPermission = 4, kInitError = 8;

// Keeps the library's mutexes out of /dev/shm, where it waits 5 s for one that is held.
constexpr uint64_t kThreadOnlyMutex = 0x400000000000000;

struct Version {
  uint32_t major, minor, patch;
  const char* build;
};

using Init = int (*)(uint64_t flags);
using GetVersion = int (*)(Version*);
using GetCount = int (*)(uint32_t*);
using GetAddress = int (*)(uint32_t index, uint64_t*);
using GetMarketName = int (*)(uint32_t index, char*, uint32_t size);
using GetName = int (*)(uint32_t index, char*, size_t size);

}  // namespace gpulane::discover::rocm_smi
