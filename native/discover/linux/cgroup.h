// The limits that cgroups, version 1 or 2, put on this process.
#pragma once

#include "discover/linux/sysroot.h"
#include "discover/types.h"

namespace gpulane::discover {

// The folders whose limits apply, from the process's own up to the highest that is mounted.
struct Controller {
  bool v2 = true;
  std::vector<std::string> levels;
  bool limited_above = false;  // version 1 reports a memory limit from a level that is not mounted
};

struct Cgroups {
  Controller memory, cpu, cpuset;
};

// `membership` is the text of /proc/self/cgroup.
Cgroups find_cgroups(const Sysroot& root, const std::string& membership);

void apply_memory_limits(const Sysroot& root, const Controller& controller, HostMemory& memory);

// The CPUs or the NUMA nodes that this process may use, or none if that is unknown. `status_key` is the line
// of /proc/self/status that has them. Without it they are read from the cpuset's file for `kind`, "cpus" or
// "mems".
std::vector<uint32_t> allowed_by_cpuset(const Sysroot& root, const Controller& cpuset, const char* status_key,
                                        const char* kind);

std::optional<double> cpu_quota(const Sysroot& root, const Controller& controller);

}  // namespace gpulane::discover
