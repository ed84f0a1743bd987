// The GPUs on the PCI bus, so that one without a working driver is still reported.
#include "base/text.h"
#include "discover/catalog.h"
#include "discover/linux/linux.h"
#include "discover/parse.h"

namespace gpulane::discover {
namespace {

constexpr uint64_t kDisplayClass = 0x03, kAcceleratorClass = 0x12;

std::string install_remedy(const std::string& vendor) {
  if (vendor == "nvidia")
    return "Install NVIDIA's driver and reboot; Secure Boot may block an unsigned module.";
  if (vendor == "amd")
    return "Load the amdgpu driver (`modprobe amdgpu`); a new card needs a new kernel and firmware.";
  if (vendor == "intel") return "Load the i915 or xe driver; a new card needs a new kernel and firmware.";
  return "Install the vendor's kernel driver and its Vulkan driver.";
}

void explain(Gpu& gpu, const std::string& driver) {
  if (driver.empty()) {
    gpu.exclusion = {"no_driver", "No kernel driver is bound to it.", install_remedy(gpu.vendor)};
  } else if (driver == "vfio-pci" || driver == "pci-stub") {
    gpu.exclusion = {"no_driver", concat("It is bound to the ", driver, " driver, for a virtual machine."),
                     "To use it here, bind it to its own driver."};
  } else if (driver == "nvidia" || driver == "amdgpu") {
    gpu.expected_from = driver == "nvidia" ? "nvml" : "kfd";
    gpu.exclusion = {"no_driver", concat("The ", driver, " driver is bound to it, but does not report it."),
                     "Look in the kernel's log. In a container, pass the GPU in."};
  } else {
    gpu.expected_from = "vulkan";
    gpu.exclusion = {
        "no_driver", concat("The ", driver, " driver is bound to it, but no Vulkan driver reports it."),
        gpu.vendor == "nvidia" ? install_remedy(gpu.vendor)
                               : "Install its Vulkan driver (mesa-vulkan-drivers, for most), and give "
                                 "this user or container access to /dev/dri."};
  }
}

// The link's target is like ../../../devices/pci0000:00/0000:00:01.1/0000:01:00.0.
std::vector<std::string> read_ancestors(const Sysroot& root, const std::string& device) {
  std::vector<std::string> ancestors;
  std::string target = root.link_target(device);
  for (std::string_view part : split(target, '/')) {
    if (part.starts_with("pci") && part.find(':') != part.npos)
      ancestors.clear();
    else if (ancestors.empty())
      continue;
    ancestors.emplace_back(part);
  }
  if (!ancestors.empty()) ancestors.pop_back();
  return ancestors;
}

}  // namespace

void read_place(const Sysroot& root, const std::string& device, Gpu& gpu) {
  std::optional<uint64_t> node = root.number(device + "/numa_node");  // -1 when there is none
  if (node && *node <= UINT16_MAX) gpu.numa_node = static_cast<uint32_t>(*node);
  gpu.cpu_affinity = to_cpu_list(root.read(device + "/local_cpulist"));
  if (gpu.cpu_affinity.empty() && gpu.numa_node) {
    gpu.cpu_affinity = to_cpu_list(root.read(concat(kNodeFolder, "/node", *node, "/cpulist")));
  }
}

ProbeResult scan_pci(const Sysroot& root) {
  ProbeResult result;
  for (const std::string& name : root.list("/sys/bus/pci/devices")) {
    std::string folder = "/sys/bus/pci/devices/" + name;
    uint64_t kind = root.number(folder + "/class", 16).value_or(0) >> 16;
    if (kind != kDisplayClass && kind != kAcceleratorClass) continue;
    uint64_t vendor_id = root.number(folder + "/vendor", 16).value_or(0);
    Gpu gpu{.vendor = std::string(gpu_vendor(vendor_id)),
            .device_id = static_cast<uint16_t>(root.number(folder + "/device", 16).value_or(0)),
            .identity = {.pci_address = to_pci_address(name)},
            .on_bus_only = true};
    if (!vendor_id || gpu.identity.pci_address.empty() || is_display_only(vendor_id, gpu.device_id)) continue;
    if (gpu.vendor.empty()) gpu.vendor = "unknown";
    if (kind == kAcceleratorClass && gpu.vendor != "amd") continue;  // Instinct cards have that class

    std::string driver = root.link_name(folder + "/driver");
    if (driver.empty()) driver = to_label(field(root.read(folder + "/uevent"), "DRIVER").value_or(""));
    // An idle further function of a listed card is a second display head or a virtual function.
    auto same_slot = [&](const Gpu& other) {
      return cut(other.identity.pci_address, '.').first == cut(gpu.identity.pci_address, '.').first;
    };
    if (driver.empty() && std::any_of(result.gpus.begin(), result.gpus.end(), same_slot)) continue;
    gpu.family = gpu.vendor == "nvidia" ? "cuda" : gpu.vendor == "amd" ? "rocm" : "vulkan";
    read_place(root, folder, gpu);
    gpu.pci_ancestors = read_ancestors(root, folder);
    explain(gpu, driver);
    result.gpus.push_back(std::move(gpu));
  }
  return result;
}

}  // namespace gpulane::discover
