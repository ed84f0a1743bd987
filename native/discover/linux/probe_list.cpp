// Linux's probes.
#include "base/library.h"
#include "base/text.h"
#include "discover/isolation.h"
#include "discover/linux/linux.h"
#include "discover/parse.h"
#include "discover/probes.h"

namespace gpulane::discover {
namespace {

// True if there are GPUs on the bus and each has its vendor's probe. Decided without waiting for
// those probes, which may be stuck.
bool vendors_cover_all(const Sources& sources, const Sysroot& root) {
  auto has_nvml = [&] {
    std::vector<std::string> names = nvml_candidates(sources);
    return std::any_of(names.begin(), names.end(),
                       [](auto& name) { return Library::open(name).has_value(); });
  };
  std::vector<Gpu> cards = scan_pci(root).gpus;
  std::vector<Gpu> amd = scan_kfd(root).gpus;
  auto covered = [&](const Gpu& card) {
    auto unreachable = [&](const Gpu& gpu) {
      return gpu.identity.pci_address == card.identity.pci_address && gpu.exclusion &&
             gpu.exclusion.cause != "hidden";
    };
    if (card.expected_from == "kfd") return std::none_of(amd.begin(), amd.end(), unreachable);
    return card.expected_from == "nvml" && has_nvml();
  };
  return !cards.empty() && std::all_of(cards.begin(), cards.end(), covered);
}

// Making a Vulkan instance loads every installed driver and wakes every GPU.
ProbeResult scan_vulkan_if_needed(const Sources& sources) {
  Sysroot root(sources.sysroot);
  if (!root.live()) return not_asked_in(root);
  if (vendors_cover_all(sources, root)) {
    return no_gpus("not_loaded", "Not asked, because each GPU's own driver reports it.");
  }
  // NVIDIA's Vulkan driver shares state with CUDA that does not survive fork(), so it stays out of the
  // caller's process.
  bool nvidia = root.exists("/dev/nvidiactl") || root.exists("/dev/dxg") || is_jetson(root);
  return nvidia && can_isolate() ? scan_in_child("vulkan") : scan_vulkan(sources);
}

ProbeResult scan_nvml_on_linux(const Sources& sources) {
  ProbeResult result = scan_nvml(sources);
  name_lost_cards(Sysroot(sources.sysroot), result.gpus);
  return result;
}

template <ProbeResult (*scan)(const Sysroot&)>
ProbeResult in_sysroot(const Sources& sources) {
  return scan(Sysroot(sources.sysroot));
}

constexpr Probe kProbes[] = {
    {"nvml", scan_nvml_on_linux},
    {"tegra", in_sysroot<scan_tegra>, false, false},
    {"kfd", in_sysroot<scan_kfd>, true, false},
    {"rocm_smi", scan_rocm_smi, true, false},  // it always starts a child of its own
    {"vulkan", scan_vulkan_if_needed},
    {"pci", in_sysroot<scan_pci>, false, false},
};

}  // namespace

ProbeResult not_asked_in(const Sysroot& root) {
  return no_gpus("not_loaded", concat("Not asked, because GPULANE_SYSROOT is set",
                                      root.exists("/.") ? "." : ", though not to a folder."));
}

std::span<const Probe> probes() { return kProbes; }

std::vector<Touched> capture_files(const Sources& sources) {
  std::vector<Touched> journal;
  Sysroot root(sources.sysroot, &journal);
  read_system_once(root);
  for (auto scan : {scan_tegra, scan_kfd, scan_pci}) {
    for (const Gpu& gpu : scan(root).gpus) {
      if (gpu.read_activity) gpu.read_activity();
    }
  }
  return journal;
}

}  // namespace gpulane::discover
