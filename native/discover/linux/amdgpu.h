// What the files of amdgpu and KFD say of a running card. `device` is its PCI device's folder.
#pragma once

#include "discover/linux/sysroot.h"
#include "discover/types.h"

namespace gpulane::discover::amdgpu {

std::function<Condition()> condition_reader(const Sysroot& root, const std::string& device);

// `kfd_id` is the node's gpu_id. The driver measures only the whole card's utilization, so a partition's
// is unknown.
std::function<Activity()> activity_reader(const Sysroot& root, const std::string& device,
                                          std::optional<uint64_t> kfd_id, bool partition);

// The memory that KFD's processes hold on a node, as far as the kernel tells.
uint64_t held_bytes(const Sysroot& root, std::optional<uint64_t> kfd_id);

// The XGMI links from a KFD node, by the numbers of the other nodes.
std::vector<Peer> read_xgmi_links(const Sysroot& root, const std::string& node);

}  // namespace gpulane::discover::amdgpu
