// What NVIDIA's kernel driver says under /proc. A read there may wait for the driver, as a call of NVML may.
#include "base/text.h"
#include "discover/linux/linux.h"
#include "discover/parse.h"

namespace gpulane::discover {
namespace {

constexpr const char* kCards = "/proc/driver/nvidia/gpus";

void read_identity(const Sysroot& root, const std::string& address, Gpu& gpu) {
  std::string text = root.read(concat(kCards, "/", address, "/information"));
  std::string id = to_label(field(text, "GPU UUID").value_or(""));
  if (!id.starts_with("GPU-") || to_uuid(id).empty())
    return;  // it has question marks if the driver never knew
  gpu.selectors = {gpu.id = id};
  gpu.identity = {.uuids = {to_uuid(id)}, .pci_address = to_pci_address(address)};
  if (gpu.name.empty()) gpu.name = to_label(field(text, "Model").value_or(""));
}

}  // namespace

std::vector<uint32_t> nvidia_memory_nodes(const Sysroot& root) {
  std::vector<uint32_t> nodes;
  for (const std::string& address : root.list(kCards)) {
    std::optional<uint64_t> node =
        number_field(root.read(concat(kCards, "/", address, "/numa_status")), "Node");
    if (node && *node <= UINT16_MAX) nodes.push_back(static_cast<uint32_t>(*node));
  }
  return nodes;
}

void name_lost_cards(const Sysroot& root, std::vector<Gpu>& gpus) {
  auto is_nameless = [](const Gpu& gpu) { return gpu.exclusion.cause == "lost" && gpu.selectors.empty(); };
  if (std::none_of(gpus.begin(), gpus.end(), is_nameless)) return;
  std::vector<std::string> unclaimed = root.list(kCards);
  std::vector<Gpu*> unplaced;
  for (Gpu& gpu : gpus) {
    const std::string address = gpu.identity.pci_address;
    std::erase(unclaimed, address);
    if (address.empty()) unplaced.push_back(&gpu);
    if (!address.empty() && is_nameless(gpu)) read_identity(root, address, gpu);
  }
  // NVML numbers cards in the order of their addresses.
  for (size_t i = 0; unplaced.size() == unclaimed.size() && i < unplaced.size(); ++i) {
    if (is_nameless(*unplaced[i])) read_identity(root, unclaimed[i], *unplaced[i]);
  }
}

}  // namespace gpulane::discover
