// AMD's GPUs, through the HIP runtime that its driver installs. Their memory figures come from DXGI.
#include <array>
#include <cstring>

#include "base/library.h"
#include "base/process.h"
#include "base/text.h"
#include "base/win32.h"
#include "discover/catalog.h"
#include "discover/isolation.h"
#include "discover/parse.h"
#include "discover/windows/hip_api.h"
#include "discover/windows/probes.h"

namespace gpulane::discover {
namespace {

using namespace hip;

constexpr int kMostDevices = 1024;

// 110000 for "gfx1100", and 90010 for "gfx90a:xnack-". 0 for junk.
uint64_t target_version(std::string_view target) {
  std::string_view digits = target.starts_with("gfx") ? cut(target.substr(3), ':').first : "";
  if (digits.size() < 3 || digits.size() > 4) return 0;
  auto major = to_number(digits.substr(0, digits.size() - 2));
  auto rest = to_number(digits.substr(digits.size() - 2), 16);
  return major && rest ? *major * 10000 + *rest / 16 * 100 + *rest % 16 : 0;
}

Gpu describe(const Library& hip, const Layout& layout, int device) {
  Gpu gpu{.vendor = "amd", .family = "rocm"};
  alignas(8) std::array<char, kRoomForProperties> properties{};
  if (hip.find<GetProperties>(layout.function)(properties.data(), device) == 0) {
    gpu.name = from_buffer({properties.data(), kTextSize});
    set_gfx_architecture(gpu, target_version(from_buffer({&properties[layout.target_at], kTextSize})));
    gpu.integrated = is_amd_apu(gpu);
    uint64_t luid = 0;
    if (layout.luid_at) std::memcpy(&luid, &properties[layout.luid_at], sizeof luid);
    if (luid) gpu.identity.luid = luid;
  }
  // HIP's address leaves out the PCI segment, so it is used only for want of a LUID.
  auto get_address = hip.find<GetAddress>("hipDeviceGetPCIBusId");
  std::array<char, 32> address{};
  if (!gpu.identity.luid && get_address && get_address(address.data(), 32, device) == 0) {
    gpu.identity.pci_address = to_pci_address(from_buffer(address));
  }
  return gpu;
}

ProbeResult ask(const Library& hip) {
  auto get_count = hip.find<GetCount>("hipGetDeviceCount");
  const Layout* layout = std::find_if(std::begin(kLayouts), std::end(kLayouts),
                                      [&](const Layout& one) { return hip.find<void (*)()>(one.function); });
  const char* update = "Reinstall AMD's driver, or update it.";
  if (!get_count || layout == std::end(kLayouts)) {
    return no_gpus("error", "The HIP runtime lacks basic functions.", update);
  }
  int count = 0, code = get_count(&count);
  if (code == kNoDevice) return no_gpus("not_loaded", "HIP is installed, and finds no GPU that it supports.");
  if (code == kInsufficientDriver)
    return no_gpus("mismatch", "AMD's driver is too old for this HIP.", update);
  if (code != 0) return no_gpus("error", concat("HIP failed (hipGetDeviceCount gave ", code, ")."), update);

  ProbeResult result;
  auto get_version = hip.find<GetVersion>("hipRuntimeGetVersion");
  if (int version = 0; get_version && get_version(&version) == 0 && version >= 10'000'000) {
    result.status.version = concat(version / 10'000'000, ".", version / 100'000 % 100);
  }
  for (int device = 0; device < std::min(count, kMostDevices); ++device) {
    result.gpus.emplace_back(describe(hip, *layout, device)).api_version = result.status.version;
  }
  return result;
}

// The driver's copies in System32, then the SDK's. Nothing is loaded to find them.
std::vector<std::string> installed_runtimes() {
  std::string system = win32::narrow(win32::read_text(GetSystemDirectoryW));
  std::vector<std::string> found;
  for (const std::string& folder : {system, path_under("HIP_PATH", "bin")}) {
    for (const char* name : {"amdhip64_7.dll", "amdhip64_6.dll", "amdhip64.dll"}) {
      std::string path = concat(folder, "\\", name);
      if (!folder.empty() && GetFileAttributesW(win32::widen(path).c_str()) != INVALID_FILE_ATTRIBUTES) {
        found.push_back(path);
      }
    }
  }
  return found;
}

}  // namespace

ProbeResult scan_hip(const Sources&) {
  std::vector<std::string> runtimes = installed_runtimes();
  if (runtimes.empty()) {
    return no_gpus("missing", "AMD's HIP runtime was not found.", "For an AMD GPU, install its driver.");
  }
  // Once loaded, HIP has read the visibility variables for good, and stands in for any other copy of
  // itself that a framework brings. So it stays out of the caller's process where it can.
  if (can_isolate()) return scan_in_child("hip");
  if (get_env("HIP_VISIBLE_DEVICES") || get_env("CUDA_VISIBLE_DEVICES")) {
    return no_gpus("not_loaded",
                   "Not asked: a visibility variable is set, and no child process can be started.");
  }
  ProbeResult first;
  for (const std::string& path : runtimes) {
    std::string why;
    std::optional<Library> hip = Library::open(path, &why);
    ProbeResult result = hip ? ask(*hip) : no_gpus("error", concat("HIP cannot be loaded (", why, ")."));
    if (result.status.state == "ok") return result;
    if (&path == &runtimes[0]) first = result;
  }
  return first;
}

}  // namespace gpulane::discover
