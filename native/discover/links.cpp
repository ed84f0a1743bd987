#include "discover/links.h"

namespace gpulane::discover {
namespace {

// The nearest part that the two have in common, by the kernel's tree of devices.
std::string pcie_path(const Gpu& a, const Gpu& b) {
  const std::vector<std::string>&x = a.pci_ancestors, &y = b.pci_ancestors;
  bool same_root = !x.empty() && !y.empty() && x[0] == y[0];
  // Two devices below one root port have a switch between them.
  if (same_root && x.size() > 1 && y.size() > 1 && x[1] == y[1]) return "switch";
  if (a.numa_node && b.numa_node && a.numa_node != b.numa_node) return "system";
  if (same_root) return "host_bridge";
  return a.numa_node && b.numa_node ? "numa_node" : "";
}

// The link that a driver reported from `a` to `b`.
Link reported(const Gpu& a, const Gpu& b) {
  for (const Peer& peer : a.peers) {
    if (a.sources[0] == b.sources[0] && peer.driver_index == b.driver_index) return peer.link;
  }
  return {};
}

Link link_between(const Gpu& a, const Gpu& b) {
  // CUDA gives a MIG slice no way to another GPU's memory.
  auto is_slice = [](const Gpu& gpu) { return gpu.vendor == "nvidia" && !gpu.parent_id.empty(); };
  if (is_slice(a) || is_slice(b)) return {};
  Link link = reported(a, b);
  if (link.kind.empty()) link = reported(b, a);
  auto is_card = [](const Gpu& gpu) { return !gpu.identity.pci_address.empty() && gpu.integrated != true; };
  if (link.kind.empty() && is_card(a) && is_card(b) && a.identity.pci_address != b.identity.pci_address) {
    link = {"pcie", pcie_path(a, b)};
  }
  return link;
}

}  // namespace

std::vector<GpuLink> find_links(const std::vector<MergedGpu>& gpus) {
  std::vector<GpuLink> links;
  for (size_t first = 0; first < gpus.size(); ++first) {
    for (size_t second = first + 1; second < gpus.size(); ++second) {
      if (gpus[first].exclusion || gpus[second].exclusion) continue;
      Link link = link_between(gpus[first], gpus[second]);
      if (!link.kind.empty()) links.push_back({first, second, std::move(link)});
    }
  }
  return links;
}

}  // namespace gpulane::discover
