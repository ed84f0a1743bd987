// Where NVIDIA cards are: their links to each other, and the CPUs near them.
#include <climits>

#include "discover/nvml_library.h"

namespace gpulane::discover::nvml {
namespace {

// The far ends of a card's active NVLinks.
struct Ends {
  std::vector<std::string> addresses;
  uint32_t switches = 0;
};

Ends read_ends(const Library& library, Device card) {
  Ends ends;
  for (unsigned link = 0; link < kMostNvLinks; ++link) {
    unsigned active = 0, kind = 0;
    if (call(library, {"nvmlDeviceGetNvLinkState"}, card, link, &active) != kSuccess || !active) continue;
    PciInfo pci{};
    if (call(library, {"nvmlDeviceGetNvLinkRemoteDeviceType"}, card, link, &kind) == kSuccess &&
        kind == kNvSwitch) {
      ++ends.switches;
    } else if (call(library, {"nvmlDeviceGetNvLinkRemotePciInfo_v2", "nvmlDeviceGetNvLinkRemotePciInfo"},
                    card, link, &pci) == kSuccess) {
      if (std::string address = address_of(pci); !address.empty()) ends.addresses.push_back(address);
    }
  }
  return ends;
}

Link pcie_link(const Library& library, Device a, Device b) {
  unsigned level = 0;
  if (call(library, {"nvmlDeviceGetTopologyCommonAncestor"}, a, b, &level) != kSuccess) return {};
  return {"pcie", level < kSameHostBridge ? "switch"
                  : level < kSameNumaNode ? "host_bridge"
                  : level < kSameSystem   ? "numa_node"
                                          : "system"};
}

Link link_between(const Library& library, const OpenCard& a, const Ends& from, const OpenCard& b,
                  const Ends& to) {
  auto direct = std::count(from.addresses.begin(), from.addresses.end(), b.gpu->identity.pci_address);
  if (direct) return {"nvlink", "direct", static_cast<uint32_t>(direct)};
  // Two cards may be on switches that are not joined, or that the fabric manager has not set up.
  unsigned status = 0;
  bool asked =
      call(library, {"nvmlDeviceGetP2PStatus"}, a.device, b.device, kOverNvLink, &status) == kSuccess;
  uint32_t switched = std::min(from.switches, to.switches);
  if (switched && (!asked || status == kPeerOk)) return {"nvlink", "switch", switched};
  if (asked && status == kPeerOk) return {"nvlink"};
  return pcie_link(library, a.device, b.device);
}

}  // namespace

std::vector<uint32_t> read_cpu_affinity(const Library& library, Device card) {
  constexpr unsigned kBits = sizeof(unsigned long) * CHAR_BIT, kWords = 4096 / kBits;
  std::array<unsigned long, kWords> words{};
  std::vector<uint32_t> cpus;
  if (call(library, {"nvmlDeviceGetCpuAffinity"}, card, kWords, words.data()) != kSuccess) return cpus;
  for (uint32_t cpu = 0; cpu < kWords * kBits; ++cpu) {
    if (words[cpu / kBits] >> cpu % kBits & 1) cpus.push_back(cpu);
  }
  return cpus;
}

void read_links(const Library& library, std::span<const OpenCard> cards) {
  if (cards.size() < 2) return;
  std::vector<Ends> ends;
  for (const OpenCard& card : cards) ends.push_back(read_ends(library, card.device));
  for (size_t a = 0; a < cards.size(); ++a) {
    for (size_t b = a + 1; b < cards.size(); ++b) {
      Link link = link_between(library, cards[a], ends[a], cards[b], ends[b]);
      cards[a].gpu->peers.push_back({*cards[b].gpu->driver_index, std::move(link)});
    }
  }
}

}  // namespace gpulane::discover::nvml
