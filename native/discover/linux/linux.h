// The probes that only Linux has.
#pragma once

#include "discover/linux/sysroot.h"
#include "discover/platform.h"

namespace gpulane::discover {

inline constexpr const char* kKfdNodes = "/sys/class/kfd/kfd/topology/nodes";
inline constexpr const char* kNodeFolder = "/sys/devices/system/node";

ProbeResult scan_kfd(const Sysroot& root);
ProbeResult scan_rocm_smi(const Sources& sources);
ProbeResult scan_tegra(const Sysroot& root);
ProbeResult scan_pci(const Sysroot& root);

bool is_jetson(const Sysroot& root);

// The NUMA nodes that are the memory of NVIDIA GPUs.
std::vector<uint32_t> nvidia_memory_nodes(const Sysroot& root);

// Gives the lost cards among NVML's `gpus` the UUIDs that the kernel's driver remembers.
void name_lost_cards(const Sysroot& root, std::vector<Gpu>& gpus);

// For a library that would see the live machine, and not the one in `root`.
ProbeResult not_asked_in(const Sysroot& root);

// Reads all that read_system() does, and keeps nothing.
System read_system_once(const Sysroot& root);

// Sets the GPU's NUMA node and the CPUs near it. `device` is its PCI device's folder.
void read_place(const Sysroot& root, const std::string& device, Gpu& gpu);

}  // namespace gpulane::discover
