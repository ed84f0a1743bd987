#include "discover/linux/amdgpu.h"

#include "base/text.h"
#include "discover/parse.h"

namespace gpulane::discover::amdgpu {
namespace {

constexpr const char* kProcesses = "/sys/class/kfd/kfd/proc";
constexpr const char* kReset =
    "Stop its processes, and reset the GPU (`amd-smi reset --gpureset`) or reboot.";
constexpr uint64_t kXgmi = 11;         // CRAT_IOLINK_TYPE_XGMI
constexpr uint64_t kWeightOfHop = 15;  // KFD_CRAT_XGMI_WEIGHT

// Each block of the chip has a file with the lines "ue: N" (uncorrectable) and "ce: N" (corrected). That of
// the memory may have "de: N" (deferred: bad data that nothing has read yet).
void read_error_counts(const Sysroot& root, const std::vector<std::string>& files, Condition& condition) {
  uint64_t uncorrectable = 0, deferred = 0;
  for (const std::string& file : files) {
    std::string text = root.read(file);
    std::optional<uint64_t> count = number_field(text, "ue");
    if (count) condition.report(Health::ok);
    uncorrectable += count.value_or(0);
    deferred += number_field(text, "de").value_or(0);
  }
  if (uncorrectable) {
    condition.report(Health::failed, uncorrectable_errors(uncorrectable),
                     "Reboot, which clears the count. If errors come back, the card needs replacing.");
  }
  if (deferred) condition.report(Health::degraded, "Its memory has deferred ECC errors.", kReset);
}

// A line ends in R for a page that has been retired, P for one that will be, and F for one that cannot be.
void read_bad_pages(const std::string& text, Condition& condition) {
  if (text.find(": F") != text.npos) {
    condition.report(Health::failed, "A faulty page of its memory could not be retired.", kReset);
  } else if (text.find(": P") != text.npos) {
    condition.report(Health::degraded, "A faulty page is waiting to be retired.", kReset);
  }
}

std::string first_existing(const Sysroot& root, const std::string& folder,
                           std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (std::string path = concat(folder, "/", name); root.exists(path)) return path;
  }
  return "";
}

bool has_queue(const Sysroot& root, const std::string& process, uint64_t kfd_id) {
  std::vector<std::string> queues = root.list(process + "/queues");
  return std::any_of(queues.begin(), queues.end(), [&](const std::string& queue) {
    return root.number(concat(process, "/queues/", queue, "/gpuid")) == kfd_id;
  });
}

// Those that have memory or a queue on a KFD node. Nothing if the kernel does not tell.
std::optional<std::vector<Process>> read_processes(const Sysroot& root, std::optional<uint64_t> kfd_id) {
  if (!kfd_id || !root.exists(kProcesses)) return {};
  std::vector<Process> processes;
  for (const std::string& name : root.list(kProcesses)) {
    std::optional<uint64_t> pid = to_number(name);
    if (!pid || *pid > UINT32_MAX) continue;
    // A process has this file for every GPU that it may use, whether it does or not.
    std::string folder = concat(kProcesses, "/", name);
    Bytes used = root.number(concat(folder, "/vram_", *kfd_id));
    if (used.value_or(0) != 0 || has_queue(root, folder, *kfd_id)) {
      processes.push_back({static_cast<uint32_t>(*pid), used});
    }
  }
  return processes;
}

}  // namespace

std::function<Condition()> condition_reader(const Sysroot& root, const std::string& device) {
  std::vector<std::string> counts, modes;
  for (const std::string& name : root.list(device + "/ras")) {
    if (name.ends_with("_err_count")) counts.push_back(concat(device, "/ras/", name));
  }
  for (const char* name : {"/current_compute_partition", "/current_memory_partition"}) {
    if (root.exists(device + name)) modes.push_back(device + name);
  }
  std::string bad_pages = first_existing(root, device, {"ras/gpu_vram_bad_pages"});
  return [root, counts, modes, bad_pages] {
    Condition condition;
    read_error_counts(root, counts, condition);
    if (!bad_pages.empty()) read_bad_pages(root.read(bad_pages), condition);
    for (const std::string& file : modes) condition.layout += root.read(file);
    return condition;
  };
}

std::function<Activity()> activity_reader(const Sysroot& root, const std::string& device,
                                          std::optional<uint64_t> kfd_id, bool partition) {
  std::vector<std::string> monitors = root.list(device + "/hwmon");
  std::string monitor = concat(device, "/hwmon/", monitors.empty() ? "" : monitors[0]);
  // The sensor at the chip's edge, or on cards that have none (MI300), the hottest spot.
  std::string temperature = first_existing(root, monitor, {"temp1_input", "temp2_input"});
  std::string power = first_existing(root, monitor, {"power1_average", "power1_input"});
  std::string limit = first_existing(root, monitor, {"power1_cap"});
  std::string busy = partition ? "" : device + "/gpu_busy_percent";
  return [=] {
    Activity activity{root.scaled(busy, 100), root.scaled(temperature, 1e3), root.scaled(power, 1e6),
                      root.scaled(limit, 1e6), read_processes(root, kfd_id)};
    if (activity.utilization > 1.0) activity.utilization.reset();
    if (activity.power_limit_w == 0.0) activity.power_limit_w.reset();
    return activity;
  };
}

uint64_t held_bytes(const Sysroot& root, std::optional<uint64_t> kfd_id) {
  uint64_t bytes = 0;
  if (!kfd_id) return bytes;
  for (const std::string& name : root.list(kProcesses)) {
    bytes += root.number(concat(kProcesses, "/", name, "/vram_", *kfd_id)).value_or(0);
  }
  return bytes;
}

std::vector<Peer> read_xgmi_links(const Sysroot& root, const std::string& node) {
  std::vector<Peer> peers;
  for (const std::string& name : root.list(node + "/io_links")) {
    std::string properties = root.read(concat(node, "/io_links/", name, "/properties"));
    std::optional<uint64_t> other = number_field(properties, "node_to");
    if (number_field(properties, "type") != kXgmi || !other || *other > UINT32_MAX) continue;
    Link link{"xgmi", number_field(properties, "weight") > kWeightOfHop ? "indirect" : "direct"};
    uint64_t megabytes = number_field(properties, "max_bandwidth").value_or(0);
    if (megabytes && megabytes <= UINT32_MAX) link.bytes_per_s = megabytes * 1'000'000;
    peers.push_back({static_cast<uint32_t>(*other), std::move(link)});
  }
  return peers;
}

}  // namespace gpulane::discover::amdgpu
