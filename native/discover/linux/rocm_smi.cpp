// ROCm-SMI adds product names to what KFD says. Its free memory is not used: it reads the same file as
// the KFD probe, and reports a file that it cannot read as 0 bytes in use.
#include <array>

#include "base/library.h"
#include "base/text.h"
#include "discover/isolation.h"
#include "discover/linux/linux.h"
#include "discover/linux/rocm_smi_api.h"
#include "discover/parse.h"

namespace gpulane::discover {
namespace {

using namespace rocm_smi;

std::string name_of(const Library& library, uint32_t index) {
  std::array<char, 256> buffer{};
  auto market = library.find<GetMarketName>("rsmi_dev_market_name_get");
  auto plain = library.find<GetName>("rsmi_dev_name_get");
  auto useful = [&] {
    std::string name = from_buffer(buffer);
    return !name.empty() && !name.starts_with("0x") && name != "N/A";
  };
  if (market && market(index, buffer.data(), 256) == 0 && useful()) return to_label(from_buffer(buffer));
  if (plain && plain(index, buffer.data(), buffer.size()) == 0 && useful())
    return to_label(from_buffer(buffer));
  return "";
}

ProbeResult ask(const Library& library) {
  auto init = library.find<Init>("rsmi_init");
  auto get_count = library.find<GetCount>("rsmi_num_monitor_devices");
  auto get_address = library.find<GetAddress>("rsmi_dev_pci_id_get");
  auto get_version = library.find<GetVersion>("rsmi_version_get");
  if (!init || !get_count || !get_address)
    return no_gpus("error", "The library is not ROCm-SMI.", "Reinstall it.");

  uint32_t count = 0;
  int code = init(kThreadOnlyMutex);
  if (code == 0) code = get_count(&count);
  if (code != 0) {
    return no_gpus(code == kPermission  ? "no_permission"
                   : code == kInitError ? "not_loaded"
                                        : "error",
                   concat("ROCm-SMI did not start (status ", code, ")."),
                   "Install the ROCm release that goes with the amdgpu driver.");
  }
  ProbeResult result;
  if (Version version{}; get_version && get_version(&version) == 0) {
    result.status.version = concat(version.major, ".", version.minor, ".", version.patch);
  }
  // Its order differs between releases, and it lists cards that this process may not use.
  for (uint32_t index = 0; index < std::min(count, 1024u); ++index) {
    uint64_t id = 0;
    if (get_address(index, &id) != 0) continue;
    result.gpus.push_back(
        {.name = name_of(library, index),
         .vendor = "amd",
         .family = "rocm",
         .identity = {.pci_address = pci_address(id >> 32, id >> 8 & 0xff, id >> 3 & 31, id & 7)},
         .supplement = true});
  }
  return result;
}

}  // namespace

ProbeResult scan_rocm_smi(const Sources& sources) {
  Sysroot root(sources.sysroot);
  if (!root.live()) return not_asked_in(root);
  std::vector<std::string> nodes = root.list(kKfdNodes);
  if (nodes.empty()) return no_gpus("missing", "Not asked, because the kernel has no KFD topology.");
  for (const std::string& node : nodes) {
    if (root.exists(concat(kKfdNodes, "/", node, "/io_links"))) continue;
    return no_gpus("error",
                   concat("Not asked: KFD node ", quote(node), " has no io_links, which crashes it."));
  }
  bool chosen = !sources.rocm_smi_library.empty();
  auto names = chosen ? std::vector{sources.rocm_smi_library} : library_candidates(VendorLibrary::rocm_smi);
  // It aborts on other files that it does not expect too, and prints. Nothing needs it after the scan.
  if (can_isolate()) return scan_in_child("rocm_smi", Clock::time_point::max(), names);

  std::string why;
  for (const std::string& name : names) {
    if (std::optional<Library> library = Library::open(name, &why)) return ask(*library);
  }
  if (!chosen) return no_gpus("missing", "ROCm-SMI was not found. AMD GPUs are found without it.");
  return no_gpus("error",
                 concat("GPULANE_ROCM_SMI_LIBRARY is ", quote(sources.rocm_smi_library), ": ", why, "."),
                 "Set it to the path of librocm_smi64.so, or unset it.");
}

}  // namespace gpulane::discover
