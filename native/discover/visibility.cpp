#include "discover/visibility.h"

#include <cstdlib>

#include "base/text.h"
#include "discover/identity.h"
#include "discover/parse.h"

namespace gpulane::discover {
namespace {

using List = std::vector<MergedGpu*>;

MergedGpu* at(const List& list, long long index) {
  return index >= 0 && index < static_cast<long long>(list.size()) ? list[static_cast<size_t>(index)]
                                                                   : nullptr;
}

// The GPU whose UUID alone starts with `prefix`.
MergedGpu* by_prefix(const List& list, std::string_view prefix) {
  std::string wanted = lower(prefix);
  List found;
  for (MergedGpu* gpu : list) {
    auto matches = [&](const std::string& name) {
      // "MIG-GPU-uuid/1/0" is no abbreviation of ".../10/0".
      return name.find('/') == name.npos ? lower(name).starts_with(wanted) : lower(name) == wanted;
    };
    if (std::any_of(gpu->selectors.begin(), gpu->selectors.end(), matches)) found.push_back(gpu);
  }
  return found.size() == 1 && prefix.size() > 4 ? found[0] : nullptr;
}

void hide_others(const List& all, const List& kept, const char* variable, const std::string& value,
                 const char* note = "") {
  for (MergedGpu* gpu : all) {
    if (gpu->exclusion || contains(kept, gpu)) continue;
    gpu->exclusion = {"hidden", concat("Hidden by ", variable, "=", quote(value), note, "."),
                      concat("Unset ", variable, ", or add this GPU to it.")};
  }
}

bool names_uuids(std::string_view value) { return value.starts_with("GPU-") || value.starts_with("MIG-"); }

// CUDA does not count a card that it may not open. A lost one keeps its number, so that the job that
// was given it does not move to another job's card.
bool has_cuda_number(const MergedGpu& gpu) {
  return gpu.vendor == "nvidia" && gpu.parent_id.empty() && gpu.exclusion.cause != "no_permission" &&
         (!gpu.on_bus_only || gpu.exclusion.cause == "lost");
}

uint64_t compute_capability(const MergedGpu* gpu) {
  return to_number(cut(gpu->architecture, '_').second).value_or(0);
}

// Sorts `cards`, which come in NVML's order. False if the order is an estimate.
bool sort_as_cuda(List& cards, const ProbeResult* cuda_order) {
  if (std::none_of(cards.begin(), cards.end(), [](auto* gpu) { return gpu->identity.pci_address.empty(); })) {
    std::stable_sort(cards.begin(), cards.end(), [](auto* a, auto* b) {
      const std::string &x = a->identity.pci_address, &y = b->identity.pci_address;
      return x.size() != y.size() ? x.size() < y.size() : x < y;
    });
  }
  if (!cuda_order) return true;
  std::vector<Identity> known;
  for (MergedGpu* card : cards) known.push_back(card->identity);
  List sorted;
  for (const Gpu& gpu : cuda_order->gpus) {
    std::optional<size_t> found = find_identity(gpu.identity, known);
    if (found && !contains(sorted, cards[*found])) sorted.push_back(cards[*found]);
  }
  bool certain = !sorted.empty() && sorted.size() == cuda_order->gpus.size();
  if (!certain) {
    std::stable_sort(cards.begin(), cards.end(),
                     [](auto* a, auto* b) { return compute_capability(a) > compute_capability(b); });
    return false;
  }
  for (MergedGpu* card : cards) {
    if (!contains(sorted, card)) sorted.push_back(card);
  }
  cards = sorted;
  return true;
}

List slices_of(const MergedGpu* card, const List& all) {
  List slices;
  std::copy_if(all.begin(), all.end(), std::back_inserter(slices),
               [&](auto* gpu) { return gpu->parent_id == card->id; });
  return slices;
}

// The first entry sets the kind of all. An entry that names nothing ends the list, a number may have
// text after it, and a repeat makes CUDA fail to start.
List select_cuda(const std::string& value, const List& cards, const List& all) {
  List chosen;
  for (std::string_view entry : split(value, ',')) {
    MergedGpu* gpu = nullptr;
    if (!names_uuids(value)) {
      std::string text(entry);
      char* end = nullptr;
      long long index = std::strtoll(text.c_str(), &end, 10);
      if (end != text.c_str()) gpu = at(cards, index);
    } else if (entry.starts_with(value.substr(0, 4))) {
      gpu = by_prefix(all, trim(entry));
    }
    if (!gpu) break;
    // A card with MIG on stands for its first slice.
    if (List slices = slices_of(gpu, all); !slices.empty()) gpu = slices[0];
    if (contains(chosen, gpu)) return {};
    chosen.push_back(gpu);
  }
  return chosen;
}

// Numbers and UUIDs mix, and have space trimmed. Junk or a repeat ends the list.
List select_rocr(const std::string& value, const List& all) {
  List chosen;
  for (std::string_view entry : split(value, ',')) {
    std::string text = lower(trim(entry));
    char* end = nullptr;
    long long index = std::strtoll(text.c_str(), &end, 0);
    MergedGpu* gpu = text.starts_with("gpu-") ? by_prefix(all, text)
                     : text.empty() || *end   ? nullptr
                                              : at(all, index);
    if (!gpu || contains(chosen, gpu)) break;
    chosen.push_back(gpu);
  }
  return chosen;
}

// A number must be spelt just as it prints. Junk ends the list, and a repeat is skipped.
List select_hip(const std::string& value, const List& all) {
  List chosen;
  for (std::string_view entry : split(value, ',')) {
    long long index = std::atoll(std::string(entry.substr(0, 9)).c_str());
    MergedGpu* gpu = entry.starts_with("GPU-") ? by_prefix(all, entry)
                     : entry == concat(index)  ? at(all, index)
                                               : nullptr;
    if (!gpu) break;
    if (!contains(chosen, gpu)) chosen.push_back(gpu);
  }
  return chosen;
}

std::optional<uint32_t> number_of(const MergedGpu* gpu, const List& numbered) {
  auto place = std::find(numbered.begin(), numbered.end(), gpu);
  if (place == numbered.end()) return {};
  return static_cast<uint32_t>(place - numbered.begin());
}

// Its UUID, if `all` has it and no other GPU there has the same; else its number.
std::string selector_of(MergedGpu* gpu, const List& numbered, const List& all) {
  if (!gpu->selectors.empty() && by_prefix(all, gpu->selectors[0]) == gpu) return gpu->selectors[0];
  std::optional<uint32_t> number = number_of(gpu, numbered);
  return number ? concat(*number) : "";
}

List visible_nvidia(const List& all, const List& cards, const Visibility& visibility) {
  if (visibility.cuda) {
    List chosen = select_cuda(*visibility.cuda, cards, all);
    hide_others(all, chosen, "CUDA_VISIBLE_DEVICES", *visibility.cuda);
    return chosen;
  }
  List chosen;
  for (MergedGpu* card : cards) {
    chosen.push_back(card);
    for (MergedGpu* slice : slices_of(card, all)) chosen.push_back(slice);
  }
  return chosen;
}

// HIP runs there without ROCr, and a variable that is set to nothing counts as unset.
bool on_windows(const MergedGpu* gpu) {
  return contains(gpu->sources, "dxgi") || contains(gpu->sources, "hip");
}

List visible_amd(const List& all, const Visibility& visibility) {
  List left = all;
  if (visibility.rocr && std::none_of(all.begin(), all.end(), on_windows))
    hide_others(all, left = select_rocr(*visibility.rocr, all), "ROCR_VISIBLE_DEVICES", *visibility.rocr);
  if (visibility.hip) {
    hide_others(all, left = select_hip(*visibility.hip, left), "HIP_VISIBLE_DEVICES", *visibility.hip);
  } else if (visibility.cuda) {
    hide_others(all, left = select_hip(*visibility.cuda, left), "CUDA_VISIBLE_DEVICES", *visibility.cuda,
                ", which HIP follows when HIP_VISIBLE_DEVICES is unset");
  }
  return left;
}

// `named` has the GPUs of its vendor, for the variables to use its UUID, or is empty for them to use its
// number.
Variables variables_for(MergedGpu& gpu, const List& named, const List& cards, const List& amd,
                        const Visibility& visibility) {
  Variables env;
  if (gpu.vendor == "nvidia") {
    env.emplace_back("CUDA_VISIBLE_DEVICES", selector_of(&gpu, cards, named));
  } else if (!cards.empty()) {
    env.emplace_back("CUDA_VISIBLE_DEVICES", on_windows(&gpu) ? "-1" : "");
  } else if (gpu.vendor == "amd" && visibility.cuda && on_windows(&gpu)) {
    env.emplace_back("CUDA_VISIBLE_DEVICES", selector_of(&gpu, amd, {}));
  } else if (gpu.vendor == "amd" && visibility.cuda) {
    env.emplace_back("CUDA_VISIBLE_DEVICES", "0");  // some frameworks insist that it agrees with HIP's
  }
  if (std::any_of(amd.begin(), amd.end(), on_windows)) {
    env.emplace_back("HIP_VISIBLE_DEVICES", contains(amd, &gpu) ? selector_of(&gpu, amd, {}) : "-1");
  } else if (gpu.vendor == "amd") {
    env.emplace_back("ROCR_VISIBLE_DEVICES", selector_of(&gpu, amd, named));
    env.emplace_back("HIP_VISIBLE_DEVICES", "0");
  } else if (!amd.empty()) {
    env.emplace_back("ROCR_VISIBLE_DEVICES", "");
  }
  if (gpu.family == "vulkan" && gpu.vendor != "nvidia" && !gpu.identity.pci_address.empty()) {
    std::string tag = gpu.identity.pci_address;
    std::replace_if(tag.begin(), tag.end(), [](char c) { return c == ':' || c == '.'; }, '_');
    env.emplace_back("DRI_PRIME", concat("pci-", tag, "!"));  // Mesa's
  }
  return env;
}

// If so, CUDA's own order may not be that of the bus.
bool nvidia_models_differ(const std::vector<MergedGpu>& gpus) {
  const MergedGpu* first = nullptr;
  for (const MergedGpu& gpu : gpus) {
    if (!has_cuda_number(gpu) || gpu.exclusion.cause == "lost" || gpu.exclusion.cause == "error") continue;
    if (first && (first->name != gpu.name || first->architecture != gpu.architecture)) return true;
    first = &gpu;
  }
  return false;
}

}  // namespace

bool needs_cuda_order(const std::vector<MergedGpu>& gpus, const Visibility& visibility) {
  if (visibility.cuda_in_pci_order) return false;
  if (const auto& value = visibility.cuda;
      value && (value->empty() || names_uuids(*value) || value->starts_with('-'))) {
    return false;
  }
  return nvidia_models_differ(gpus);
}

std::string apply_visibility(std::vector<MergedGpu>& gpus, const Visibility& visibility,
                             const ProbeResult* cuda_order) {
  List nvidia, cards, amd;
  for (MergedGpu& gpu : gpus) {
    if (gpu.vendor == "nvidia") nvidia.push_back(&gpu);
    if (has_cuda_number(gpu)) cards.push_back(&gpu);
    if (gpu.vendor == "amd" && !gpu.exclusion) amd.push_back(&gpu);
  }
  // ROCr numbers only what it can open.
  std::stable_partition(amd.begin(), amd.end(), [](auto* gpu) { return gpu->family == "rocm"; });
  sort_as_cuda(cards, nullptr);
  List by_address = cards;
  bool certain = sort_as_cuda(cards, cuda_order);
  // Where CUDA has not given its own order, a number is safe only with the order of the bus.
  bool pin_order = nvidia_models_differ(gpus) && !(cuda_order && certain);
  for (MergedGpu& gpu : gpus) {
    bool is_nvidia = gpu.vendor == "nvidia";
    gpu.env_by_uuid = variables_for(gpu, is_nvidia ? nvidia : amd, cards, amd, visibility);
    if (gpu.family == "rocm") gpu.index = number_of(&gpu, amd);
    if (is_nvidia && (!pin_order || visibility.cuda_in_pci_order)) gpu.index = number_of(&gpu, cards);
    if (is_nvidia && !contains(cards, &gpu)) continue;
    gpu.env_by_index = variables_for(gpu, {}, pin_order ? by_address : cards, amd, visibility);
    if (is_nvidia && pin_order) gpu.env_by_index->emplace_back("CUDA_DEVICE_ORDER", "PCI_BUS_ID");
  }

  List order = visible_nvidia(nvidia, cards, visibility);
  for (MergedGpu* gpu : visible_amd(amd, visibility)) order.push_back(gpu);
  for (MergedGpu& gpu : gpus) {  // only now, since an unfit GPU keeps its number
    if (!gpu.exclusion) gpu.exclusion = exclusion_for(gpu.condition);
  }
  std::erase_if(order, [](auto* gpu) { return static_cast<bool>(gpu->exclusion); });
  for (MergedGpu& gpu : gpus) {
    if (!contains(order, &gpu)) order.push_back(&gpu);
  }
  std::vector<MergedGpu> sorted;
  for (MergedGpu* gpu : order) sorted.push_back(std::move(*gpu));
  gpus = std::move(sorted);

  if (certain) return "";
  return concat(
      "The order of the NVIDIA GPUs is uncertain, and so is which one a number in CUDA_VISIBLE_DEVICES "
      "means: their models differ, and CUDA did not give its order. ",
      cuda_order->status.detail, cuda_order->status.detail.empty() ? "" : " ",
      "The newest is taken to be first.");
}

}  // namespace gpulane::discover
