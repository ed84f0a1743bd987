// Telling efficiency cores from performance cores.
#pragma once

#include "discover/linux/cpuinfo.h"
#include "discover/linux/sysroot.h"

namespace gpulane::discover {

// The online CPUs that are efficiency cores: none if all are alike. Nothing if the cores may differ and the
// files do not say how. `threads_differ` says that some cores have more threads than others.
std::optional<std::vector<uint32_t>> efficiency_cpus(const Sysroot& root, const CpuinfoFile& cpuinfo,
                                                     const std::vector<uint32_t>& online,
                                                     bool threads_differ);

}  // namespace gpulane::discover
