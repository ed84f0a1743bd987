#include "discover/recall.h"

namespace gpulane::discover {
namespace {

bool is_same_card(const Gpu& record, const std::string& source, const Gpu& old) {
  if (old.partition || old.vendor != record.vendor) return false;
  if (!record.identity.pci_address.empty()) return record.identity.pci_address == old.identity.pci_address;
  return record.driver_index && record.driver_index == old.driver_index && old.sources[0] == source;
}

// What a GPU is, without how it was doing.
Gpu identity_of(const Gpu& gpu) {
  Gpu kept = gpu;
  kept.memory = {gpu.memory.total};
  kept.condition = {};
  kept.activity = {};
  kept.read_memory = nullptr;
  kept.read_condition = nullptr;
  kept.read_activity = nullptr;
  kept.exclusion = {};
  return kept;
}

}  // namespace

std::vector<Gpu> recall(const Gpu& record, const std::string& source, const std::vector<Gpu>& siblings,
                        const std::vector<Gpu>& known) {
  std::vector<Gpu> gpus{record};
  if (!record.exclusion) return gpus;
  auto matches = [&](const Gpu& old) {
    auto has_its_id = [&](const Gpu& other) { return other.id == old.id; };
    if (!record.selectors.empty()) return has_its_id(record);
    return is_same_card(record, source, old) && std::none_of(siblings.begin(), siblings.end(), has_its_id);
  };
  auto old = std::find_if(known.begin(), known.end(), matches);
  if (old == known.end()) return gpus;

  Gpu& gpu = gpus[0];
  gpu.id = old->id;
  gpu.selectors = old->selectors;
  gpu.identity = old->identity;
  gpu.name = old->name;
  gpu.architecture = old->architecture;
  gpu.capabilities = old->capabilities;
  gpu.integrated = old->integrated;
  if (!gpu.memory.total) gpu.memory.total = old->memory.total;
  gpu.reported_before = true;
  for (const Gpu& slice : known) {
    if (record.exclusion.cause != "lost" || slice.parent_id != old->id) continue;
    gpus.emplace_back(slice).exclusion = record.exclusion;
  }
  return gpus;
}

void remember(const std::vector<MergedGpu>& gpus, std::vector<Gpu>& known) {
  std::vector<Gpu> newer;
  for (const MergedGpu& gpu : gpus) {
    bool from_driver = !gpu.on_bus_only && !gpu.selectors.empty() && gpu.id == gpu.selectors[0];
    if (from_driver) newer.push_back(identity_of(gpu));
  }
  size_t count = newer.size();
  for (Gpu& old : known) {
    auto replaces = [&](const Gpu& gpu) {
      return gpu.id == old.id || gpu.id == old.parent_id ||
             (!gpu.identity.pci_address.empty() && gpu.identity.pci_address == old.identity.pci_address);
    };
    if (std::none_of(newer.data(), newer.data() + count, replaces)) newer.push_back(std::move(old));
  }
  known = std::move(newer);
}

}  // namespace gpulane::discover
