// The probes that only Linux has.
#pragma once

#include "discover/linux/sysroot.h"
#include "discover/platform.h"

namespace gpulane::discover {

inline constexpr const char* kKfdNodes = "/sys/class/kfd/kfd/topology/nodes";

ProbeResult scan_kfd(const Sysroot& root);
ProbeResult scan_rocm_smi(const Sources& sources);
ProbeResult scan_tegra(const Sysroot& root);
ProbeResult scan_pci(const Sysroot& root);

// For a library that would see the live machine, and not the one in `root`.
ProbeResult not_asked_in(const Sysroot& root);

// Reads all that read_system() does, and keeps nothing.
System read_system_once(const Sysroot& root);

// Sets the GPU's NUMA node and the CPUs near it. `device` is its PCI device's folder.
void read_place(const Sysroot& root, const std::string& device, Gpu& gpu);

}  // namespace gpulane::discover
