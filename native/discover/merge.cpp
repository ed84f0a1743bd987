#include "discover/merge.h"

#include "base/text.h"
#include "discover/catalog.h"
#include "discover/identity.h"
#include "discover/parse.h"
#include "discover/recall.h"

namespace gpulane::discover {
namespace {

template <class T>
void fill(T& value, const T& other) {
  if (value == T{}) value = other;
}

// What the bus says of a card holds for each of its partitions.
void fill_place(Gpu& gpu, const Gpu& other) {
  fill(gpu.numa_node, other.numa_node);
  fill(gpu.cpu_affinity, other.cpu_affinity);
  fill(gpu.pci_ancestors, other.pci_ancestors);
}

void absorb(MergedGpu& gpu, const Gpu& other, size_t probe) {
  // A card that its vendor's stack cannot reach may still work through another API.
  bool unreachable = gpu.exclusion.cause == "no_driver" || gpu.exclusion.cause == "no_permission";
  if (unreachable && !other.exclusion && !other.supplement && other.family != gpu.family) {
    gpu.exclusion = {};
    gpu.family = other.family;
    gpu.capabilities = other.capabilities;
  }
  bool has_figures = gpu.memory.total || gpu.sharing == Sharing::host;
  if (!has_figures && other.sharing == Sharing::host) {
    gpu.sharing = Sharing::host;
  } else if (!has_figures && other.memory.total) {
    gpu.memory = other.memory;
    gpu.read_memory = other.read_memory;
    gpu.meter = probe;
    fill(gpu.sharing, other.sharing);
  }
  // On a Jetson, NVML has the calls and not the figures.
  if (other.read_activity && (!gpu.read_activity || other.soc)) gpu.read_activity = other.read_activity;
  fill(gpu.activity.temperature_c, other.activity.temperature_c);
  if (other.family == gpu.family) {
    fill(gpu.capabilities, other.capabilities);
    fill(gpu.api_version, other.api_version);
  }
  fill(gpu.id, other.id);
  fill(gpu.name, other.name);
  fill(gpu.architecture, other.architecture);
  fill(gpu.driver_version, other.driver_version);
  fill(gpu.integrated, other.integrated);
  fill_place(gpu, other);
  fill(gpu.device_id, other.device_id);
  fill(gpu.identity.luid, other.identity.luid);
  fill(gpu.identity.pci_address, other.identity.pci_address);
  for (const std::string& uuid : other.identity.uuids) {
    if (!contains(gpu.identity.uuids, uuid)) gpu.identity.uuids.push_back(uuid);
  }
}

// Only Vulkan lists one card twice, once for each of its drivers. Elsewhere two records are two GPUs.
bool may_be_same(const MergedGpu& gpu, const Gpu& record, const std::string& source) {
  if (!contains(gpu.sources, source)) return true;
  return record.family == "vulkan" && !differ(gpu.identity, record.identity) &&
         (!record.identity.pci_address.empty() || record.identity.luid || record.layered ||
          record.driver_version != gpu.driver_version);
}

MergedGpu* find_same(std::vector<MergedGpu>& gpus, const Gpu& record, const std::string& source) {
  std::vector<Identity> known;
  for (const MergedGpu& gpu : gpus)
    known.push_back(may_be_same(gpu, record, source) ? gpu.identity : Identity{});
  if (std::optional<size_t> found = find_identity(record.identity, known)) return &gpus[*found];
  for (MergedGpu& gpu : gpus) {
    if (gpu.soc && gpu.vendor == record.vendor && record.integrated == true &&
        !contains(gpu.sources, source)) {
      return &gpu;
    }
  }
  return nullptr;
}

// Whether a record that matched no single GPU is still a card that is already listed.
bool is_listed(std::vector<MergedGpu>& gpus, const Gpu& record, const std::string& source) {
  bool listed = false;
  for (MergedGpu& gpu : gpus) {
    bool same_slot =
        !record.identity.pci_address.empty() && gpu.identity.pci_address == record.identity.pci_address;
    if (same_slot && !contains(gpu.sources, source)) {
      fill_place(gpu, record);
      fill(gpu.name, record.name);
      listed = true;
    }
    // A layer may give no key that the native driver has. To count its card twice would be worse than
    // to leave the layer out.
    listed |= record.layered && !gpu.layered && !gpu.exclusion && gpu.vendor == record.vendor &&
              !differ(gpu.identity, record.identity) && (!gpu.device_id || gpu.device_id == record.device_id);
  }
  return listed;
}

// A card that only the bus shows: its driver's status says why.
void explain_unreported(MergedGpu& gpu, const Results& results) {
  for (const auto& result : results) {
    const DriverStatus& status = result->status;
    if (status.name != gpu.expected_from) continue;
    if (status.state != "ok") {
      bool own_cause = status.state == "timeout" || status.state == "no_permission";
      gpu.exclusion.cause = own_cause ? status.state : "no_driver";
      gpu.exclusion.reason = concat("No driver reports it. ", status.name, ": ", status.detail);
      if (!status.remedy.empty()) gpu.exclusion.remedy = status.remedy;
    } else if (gpu.reported_before) {
      gpu.exclusion = lost_gpu();
    } else if (!result->gpus.empty() && status.name != "vulkan") {
      gpu.exclusion = {"hidden",
                       "Its driver does not offer it to this process, as in a container or a job "
                       "that was given other GPUs."};
    }
  }
}

// A driver that cannot open a card cannot say which it is. If the bus has as many left over, they
// are those cards.
void drop_nameless_twins(std::vector<MergedGpu>& gpus, const std::string& source) {
  auto nameless = [&](const MergedGpu& gpu) {
    return gpu.exclusion && gpu.sources[0] == source && gpu.id.empty() && gpu.identity.pci_address.empty();
  };
  auto left_over = [&](const MergedGpu& gpu) { return gpu.expected_from == source; };
  if (std::count_if(gpus.begin(), gpus.end(), nameless) !=
      std::count_if(gpus.begin(), gpus.end(), left_over)) {
    return;
  }
  if (std::count_if(gpus.begin(), gpus.end(), nameless) == 1) {
    MergedGpu& gpu = *std::find_if(gpus.begin(), gpus.end(), nameless);
    absorb(gpu, *std::find_if(gpus.begin(), gpus.end(), left_over), gpu.meter);
  }
  std::erase_if(gpus, left_over);
}

void assign_ids(std::vector<MergedGpu>& gpus) {
  // The best of these that no other GPU has.
  std::vector<std::vector<std::string>> choices;
  for (const MergedGpu& gpu : gpus) {
    const Identity& identity = gpu.identity;
    choices.push_back(
        {gpu.id, identity.pci_address, identity.uuids.empty() ? "" : dashed_uuid(identity.uuids[0])});
  }
  for (size_t i = 0; i < gpus.size(); ++i) {
    MergedGpu& gpu = gpus[i];
    gpu.id.clear();
    for (size_t rank = 0; rank < choices[i].size() && gpu.id.empty(); ++rank) {
      auto same = [&](const auto& other) { return other[rank] == choices[i][rank]; };
      if (std::count_if(choices.begin(), choices.end(), same) == 1) gpu.id = choices[i][rank];
    }
    if (!gpu.id.empty()) continue;
    const std::string& address = gpu.identity.pci_address;
    auto sibling = [&](const MergedGpu& other) {
      return address.empty() ? other.sources[0] == gpu.sources[0] : other.identity.pci_address == address;
    };
    auto place = std::count_if(gpus.data(), &gpu, sibling);
    gpu.id = address.empty() ? concat(gpu.sources[0], "-", place) : concat(address, "/", place);
  }
}

}  // namespace

std::vector<MergedGpu> merge(const Results& results, const std::vector<Gpu>& known) {
  std::vector<MergedGpu> gpus;
  for (size_t probe = 0; probe < results.size(); ++probe) {
    const std::string& source = results[probe]->status.name;
    for (const Gpu& record : results[probe]->gpus) {
      if (MergedGpu* same = find_same(gpus, record, source)) {
        absorb(*same, record, probe);
        bool is_news = !record.on_bus_only && !contains(same->sources, source);
        if (is_news) same->sources.push_back(source);
      } else if (!is_listed(gpus, record, source) && !record.supplement) {
        for (Gpu& gpu : recall(record, source, results[probe]->gpus, known)) {
          gpus.push_back({std::move(gpu), probe});
          gpus.back().sources = {source};
        }
      }
    }
  }
  for (const auto& result : results) drop_nameless_twins(gpus, result->status.name);
  assign_ids(gpus);
  for (MergedGpu& gpu : gpus) {
    if (!gpu.expected_from.empty()) explain_unreported(gpu, results);
    if (gpu.name.empty()) gpu.name = generic_name(gpu);
    fill(gpu.memory_pool, gpu.id);
  }
  return gpus;
}

}  // namespace gpulane::discover
