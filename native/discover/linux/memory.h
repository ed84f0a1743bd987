// The host's memory, and all that bounds or frees it for this process.
#pragma once

#include "discover/linux/cgroup.h"

namespace gpulane::discover {

// What changes only when memory is plugged in or out.
struct MemoryLayout {
  std::vector<uint32_t> host_nodes;  // the NUMA nodes that have memory, and are not a GPU's
  std::vector<uint32_t> gpu_nodes;
};

MemoryLayout read_memory_layout(const Sysroot& root);

// `meminfo` is the text of /proc/meminfo.
HostMemory read_memory(const Sysroot& root, const std::string& meminfo, const MemoryLayout& layout,
                       const Cgroups& cgroups);

}  // namespace gpulane::discover
