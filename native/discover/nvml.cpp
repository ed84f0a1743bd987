// NVIDIA GPUs, through NVML. It is never shut down: another thread may be reading memory.
#include "base/text.h"
#include "discover/catalog.h"
#include "discover/nvml_library.h"
#include "discover/probes.h"

namespace gpulane::discover {
namespace {

using namespace nvml;

struct MemoryReader {
  Device device;
  Function<Device, MemoryV2*> v2;
  Function<Device, MemoryV1*> v1;

  // `unsupported` is set if the driver says that this GPU has no memory figures at all.
  Memory read(bool* unsupported) const {
    MemoryV2 newer{.version = kMemoryV2Version};
    Code first = v2(device, &newer);
    if (first == kSuccess) return checked(newer.total, newer.free);
    MemoryV1 older{};
    Code second = v1(device, &older);
    if (second == kSuccess) return checked(older.total, older.free);
    bool no_figures = (first == kNotSupported || is_too_new(first)) &&
                      (second == kNotSupported || is_too_new(second)) &&
                      (first == kNotSupported || second == kNotSupported);
    if (unsupported) *unsupported = no_figures;
    return {.lost = is_lost(first) || is_lost(second), .failed = !no_figures};
  }
  Memory operator()() const { return read(nullptr); }

  // All ones is NVML's "not available".
  static Memory checked(uint64_t total, uint64_t free) {
    if (total == 0 || total == UINT64_MAX) return {};
    return {total, free <= total ? Bytes(free) : std::nullopt};
  }
};

Exclusion cannot_open(Code code) {
  if (is_lost(code)) return lost_gpu();
  if (code == kNoPermission || code == kOperatingSystem) {
    return {"no_permission", "This process has no permission to use the GPU.",
            "Give this user or container access to its /dev/nvidia* device."};
  }
  return {"error", concat("NVML cannot open the GPU (error ", static_cast<int>(code), ")."),
          "Check its power cables, and look in the kernel's log for NVRM messages."};
}

void read_pci(const Library& library, Device device, Gpu& gpu) {
  for (const char* name : {"nvmlDeviceGetPciInfo_v3", "nvmlDeviceGetPciInfo_v2", "nvmlDeviceGetPciInfo"}) {
    PciInfo pci{};
    if (call(library, {name}, device, &pci) != kSuccess) continue;
    gpu.identity.pci_address = address_of(pci);
    gpu.device_id = pci.device_and_vendor_id >> 16;
    return;
  }
}

// What a card and a slice each have of their own. True if the driver keeps no memory figures for it.
bool read_identity_and_memory(const Library& library, Device device, Gpu& gpu) {
  gpu.id = text_of(library, "nvmlDeviceGetUUID", device);
  gpu.identity.uuids.clear();
  gpu.selectors.clear();
  if (std::string uuid = to_uuid(gpu.id); !uuid.empty()) gpu.identity.uuids = {uuid};
  if (gpu.id.starts_with("GPU-") || gpu.id.starts_with("MIG-")) gpu.selectors = {gpu.id};

  MemoryReader reader{device, {library, "nvmlDeviceGetMemoryInfo_v2"}, {library, "nvmlDeviceGetMemoryInfo"}};
  bool unsupported = false;
  gpu.memory = reader.read(&unsupported);
  gpu.read_memory = reader;
  return unsupported;
}

std::vector<Gpu> read_slices(const Library& library, Device device, const Gpu& parent) {
  std::vector<Gpu> slices;
  unsigned count = 0;
  call(library, {"nvmlDeviceGetMaxMigDeviceCount"}, device, &count);
  for (unsigned index = 0; index < std::min(count, kMostDevices); ++index) {
    Device handle = nullptr;  // the indices have gaps
    if (call(library, {"nvmlDeviceGetMigDeviceHandleByIndex"}, device, index, &handle) != kSuccess) continue;
    Gpu& slice = slices.emplace_back(parent);
    slice.parent_id = parent.id;
    slice.partition = true;
    slice.read_condition = nullptr;  // the card's is read once for all
    slice.read_activity = activity_reader(library, handle, device);
    read_identity_and_memory(library, handle, slice);
    if (slice.id.empty()) slice.id = concat(parent.id, "/", index);
    if (std::string name = text_of(library, "nvmlDeviceGetName", handle); !name.empty()) slice.name = name;
    unsigned instance = 0, compute = 0;
    if (call(library, {"nvmlDeviceGetGpuInstanceId"}, handle, &instance) != kSuccess) continue;
    slice.memory_pool = concat(parent.id, "/gi", instance);  // its compute instances share its memory
    if (call(library, {"nvmlDeviceGetComputeInstanceId"}, handle, &compute) == kSuccess) {
      slice.selectors.push_back(concat("MIG-", parent.id, "/", instance, "/", compute));
    }
  }
  return slices;
}

// Adds the card, and after it its slices. `gpu` has what all cards have in common. Returns the card's
// handle, or null unless it is whole and working.
Device add_card(const Library& library, unsigned index, Gpu gpu, std::vector<Gpu>& gpus) {
  gpu.driver_index = index;
  Device device = nullptr;
  std::vector<Gpu> slices;
  Code code = call(library, {"nvmlDeviceGetHandleByIndex_v2", "nvmlDeviceGetHandleByIndex"}, index, &device);
  if (code != kSuccess) {
    gpu.exclusion = cannot_open(code);
    gpus.push_back(std::move(gpu));
    return nullptr;
  }
  gpu.name = text_of(library, "nvmlDeviceGetName", device);
  read_pci(library, device, gpu);
  int major = 0, minor = 0;
  if (call(library, {"nvmlDeviceGetCudaComputeCapability"}, device, &major, &minor) == kSuccess) {
    set_cuda_architecture(gpu, major, minor);
  }
  gpu.integrated = gpu.soc = is_cuda_soc(gpu);
  bool no_figures = read_identity_and_memory(library, device, gpu);
  if (gpu.soc) gpu.sharing = no_figures ? Sharing::host : Sharing::pool;

  gpu.cpu_affinity = read_cpu_affinity(library, device);
  gpu.read_activity = activity_reader(library, device, device);
  gpu.read_condition = condition_reader(library, device);
  gpu.condition = gpu.read_condition();

  if (gpu.memory.lost || gpu.condition.lost) {
    gpu.exclusion = lost_gpu();
  } else if (!gpu.condition.layout.empty()) {
    if (gpu.id.empty()) gpu.id = concat("nvml-", index);
    slices = read_slices(library, device, gpu);
    gpu.read_memory = nullptr;
    gpu.memory.failed = false;  // it takes privileges to read the whole card
    gpu.exclusion = {"partitioned", "MIG is on: work goes to the GPU's slices."};
    if (slices.empty()) {
      gpu.exclusion = {"unsupported", "MIG is on, and there is no slice that this process can use.",
                       "Create slices with `nvidia-smi mig -cgi PROFILE -C`, or run `nvidia-smi -mig 0`."};
    }
  }
  if (gpu.exclusion) device = nullptr;
  gpus.push_back(std::move(gpu));
  gpus.insert(gpus.end(), slices.begin(), slices.end());
  return device;
}

ProbeResult failure(const char* function, Code code) {
  auto say = [&](const char* what) {
    return concat(what, " (", function, " gave ", static_cast<int>(code), ").");
  };
  switch (code) {
    case kDriverNotLoaded:
    case kLibraryNotFound:
      return no_gpus("not_loaded", say("NVML is installed, but the NVIDIA kernel driver is not loaded"),
                     "Load the driver (`modprobe nvidia`; Secure Boot may block it), or start the container "
                     "with `--gpus all`.");
    case kVersionMismatch:
      return no_gpus("mismatch", say("The NVIDIA library's version does not match the kernel driver's"),
                     "Reboot, or reload the nvidia kernel modules. In a container, remove any copy of the "
                     "driver's libraries from the image.");
    case kNoPermission:
    case kOperatingSystem:
      return no_gpus("no_permission", say("This process has no permission to use the NVIDIA driver"),
                     "Give this user or container access to /dev/nvidiactl and /dev/nvidia*.");
    case kTimeout:
      return no_gpus("timeout", say("The NVIDIA driver timed out"));
    default:
      return no_gpus("error", say("NVML failed"),
                     "Run `nvidia-smi`, and look in the kernel's log for NVRM messages. In a container that "
                     "worked before, restart it.");
  }
}

ProbeResult list_gpus(const Library& library) {
  unsigned count = 0;
  Code code = call(library, {"nvmlDeviceGetCount_v2", "nvmlDeviceGetCount"}, &count);
  if (code != kSuccess) return failure("nvmlDeviceGetCount", code);

  ProbeResult result;
  Gpu common{.vendor = "nvidia", .family = "cuda"};
  common.driver_version = result.status.version = text_of(library, "nvmlSystemGetDriverVersion");
  for (const char* name : {"nvmlSystemGetCudaDriverVersion_v2", "nvmlSystemGetCudaDriverVersion"}) {
    int cuda = 0;
    if (call(library, {name}, &cuda) != kSuccess || cuda <= 0) continue;
    common.api_version = concat(cuda / 1000, ".", cuda % 1000 / 10);
    result.status.detail = concat("CUDA ", common.api_version, ".");
    break;
  }
  std::vector<std::pair<Device, size_t>> places;
  for (unsigned index = 0; index < std::min(count, kMostDevices); ++index) {
    size_t place = result.gpus.size();
    if (Device device = add_card(library, index, common, result.gpus)) places.emplace_back(device, place);
  }
  std::vector<OpenCard> cards;
  for (auto [device, place] : places) cards.push_back({device, &result.gpus[place]});
  read_links(library, cards);
  return result;
}

}  // namespace

std::string nvml::address_of(const PciInfo& pci) {
  // Only the text has the function's number.
  std::string address = to_pci_address(from_buffer(pci.bus_id));
  if (address.empty()) address = to_pci_address(from_buffer(pci.legacy_bus_id));
  if (address.empty() && (pci.domain || pci.bus || pci.device)) {
    address = pci_address(pci.domain, pci.bus, pci.device, 0);
  }
  return address;
}

std::vector<std::string> nvml_candidates(const Sources& sources) {
  if (sources.nvml_library.empty()) return library_candidates(VendorLibrary::nvml);
  if (is_stub(sources.nvml_library)) return {};
  return {sources.nvml_library};
}

ProbeResult scan_nvml(const Sources& sources) {
  std::optional<ProbeResult> failed;
  std::vector<void (*)()> tried;  // several names may lead to one library
  std::string why;
  for (const std::string& name : nvml_candidates(sources)) {
    std::string problem = concat(name, " is not NVML");
    std::optional<Library> library = Library::open(name, &problem);
    if (why.empty()) why = problem;
    if (!library) continue;
    auto init = library->find<void (*)()>("nvmlInit_v2");
    if (!init) init = library->find<void (*)()>("nvmlInit");
    if (!init || contains(tried, init)) continue;
    tried.push_back(init);
    // On WSL2, a distribution's own copy loads and finds no driver, and the one from Windows works.
    Code code = call(*library, {"nvmlInit_v2", "nvmlInit"});
    if (code == kSuccess) return list_gpus(*library);
    if (!failed || failed->status.state == "not_loaded") failed = failure("nvmlInit", code);
  }
  if (failed) return *failed;
  if (!sources.nvml_library.empty()) {
    if (why.empty()) why = "it is a stub, which is only for linking";
    return no_gpus("error", concat("GPULANE_NVML_LIBRARY is ", quote(sources.nvml_library), ": ", why, "."),
                   "Set it to the path of NVML's library, or unset it.");
  }
  return no_gpus("missing", concat("NVML was not found (", why.empty() ? "there are only stubs" : why, ")."),
                 "For an NVIDIA GPU, install its driver, or start the container with `--gpus all`.");
}

}  // namespace gpulane::discover
