// The GPU of a Jetson. Before JetPack 6 there is no NVML, and after it NVML says little. A container
// usually has neither the release file nor the device tree, but it has sysfs and the GPU's device files.
#include "base/text.h"
#include "discover/catalog.h"
#include "discover/linux/linux.h"
#include "discover/parse.h"

namespace gpulane::discover {
namespace {

struct Chip {
  std::string_view name;
  uint64_t id;
  int major, minor;
};

constexpr Chip kChips[] = {{"nvidia,tegra210", 0x21, 5, 3},
                           {"nvidia,tegra186", 0x18, 6, 2},
                           {"nvidia,tegra194", 0x19, 7, 2},
                           {"nvidia,tegra234", 0x23, 8, 7},
                           {"nvidia,tegra264", 0x26, 11, 0}};

bool is_tegra_family(const Sysroot& root) { return trim(root.read("/sys/devices/soc0/family")) == "Tegra"; }

std::string read_device_tree(const Sysroot& root, const char* name) {
  std::string text = root.read(concat("/proc/device-tree/", name));
  return text.empty() ? root.read(concat("/sys/firmware/devicetree/base/", name)) : text;
}

const Chip* find_chip(const Sysroot& root) {
  std::string compatible = read_device_tree(root, "compatible");
  std::optional<uint64_t> id = root.number("/sys/module/tegra_fuse/parameters/tegra_chip_id");
  if (!id && is_tegra_family(root)) id = root.number("/sys/devices/soc0/soc_id");
  for (const Chip& chip : kChips) {
    if (contains(split(compatible, '\0'), chip.name) || id == chip.id) return &chip;
  }
  return nullptr;
}

bool has_gpu_device(const Sysroot& root) {
  return root.exists("/dev/nvhost-gpu") || root.exists("/dev/nvhost-ctrl-gpu") ||
         root.exists("/dev/nvgpu/igpu0");
}

Exclusion check_devices(const Sysroot& root) {
  Access access = root.device("/dev/nvmap");
  if (access == Access::denied) {
    return {"no_permission", "This process has no permission to open /dev/nvmap.",
            "Add the user to the video group, and log in again."};
  }
  // A capture that has no /dev/null says nothing of what /dev lacks.
  if (access == Access::granted || has_gpu_device(root) || !root.exists("/dev/null")) return {};
  return {"no_driver", "It has no device files here.",
          "Start the container with `--runtime nvidia`. On the host, load the nvgpu driver."};
}

std::function<Activity()> activity_reader(const Sysroot& root) {
  std::string load, temperature;
  for (const char* path : {"/sys/devices/gpu.0/load", "/sys/devices/platform/gpu.0/load"}) {
    if (root.exists(path)) load = path;
  }
  for (uint32_t zone : root.list_numbered("/sys/class/thermal", "thermal_zone")) {
    std::string folder = concat("/sys/class/thermal/thermal_zone", zone);
    if (lower(root.read(folder + "/type")).starts_with("gpu-therm")) temperature = folder + "/temp";
  }
  if (load.empty()) return nullptr;
  return [=] {
    Activity activity{root.scaled(load, 1e3), root.scaled(temperature, 1e3)};
    if (activity.utilization > 1.0) activity.utilization.reset();
    return activity;
  };
}

}  // namespace

// Grace is of the Tegra family too, under an id of its own, and has no GPU in it.
bool is_jetson(const Sysroot& root) {
  return root.exists("/etc/nv_tegra_release") || has_gpu_device(root) || find_chip(root) ||
         (is_tegra_family(root) && !root.number("/sys/devices/soc0/soc_id"));
}

ProbeResult scan_tegra(const Sysroot& root) {
  if (!is_jetson(root)) return {};
  Gpu gpu{.name = to_label(read_device_tree(root, "model")),
          .vendor = "nvidia",
          .family = "cuda",
          .integrated = true,
          .exclusion = check_devices(root),
          .sharing = Sharing::host,
          .read_activity = activity_reader(root),
          .soc = true};
  if (gpu.name.empty()) gpu.name = "NVIDIA Jetson";
  if (const Chip* chip = find_chip(root)) set_cuda_architecture(gpu, chip->major, chip->minor);
  return {{}, {gpu}};
}

}  // namespace gpulane::discover
