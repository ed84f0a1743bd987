// AMD GPUs, from the kernel's KFD and DRM files. No ROCm library is needed.
#include <fcntl.h>

#include <cinttypes>
#include <cstdio>

#include "base/descriptor.h"
#include "base/numbers.h"
#include "base/text.h"
#include "discover/catalog.h"
#include "discover/linux/amdgpu.h"
#include "discover/linux/amdgpu_api.h"
#include "discover/linux/linux.h"
#include "discover/parse.h"

namespace gpulane::discover {
namespace {

constexpr uint64_t kAmd = 0x1002;
constexpr uint64_t kAbsurdBytes = uint64_t{1} << 56;

struct Card {
  Gpu gpu{.vendor = "amd", .family = "rocm"};
  std::string node;    // its KFD folder, if it has one
  std::string render;  // "renderD128"
  std::optional<uint64_t> kfd_id;
  uint64_t hive = 0;  // shared by the cards that XGMI joins

  std::string drm() const { return concat("/sys/class/drm/", render, "/device"); }
  std::string device_node() const { return "/dev/dri/" + render; }
};

std::optional<bool> has_fusion_flag(const std::string& device_node) {
  Descriptor file(open(device_node.c_str(), O_RDWR | O_CLOEXEC));
  amdgpu::DeviceInfoStart info{};
  amdgpu::InfoRequest request{reinterpret_cast<uintptr_t>(&info), sizeof info, amdgpu::kDeviceInfoQuery};
  if (!file || ioctl(file.get(), amdgpu::kInfoIoctl, &request) != 0) return {};
  return (info.ids_flags & amdgpu::kFusionFlag) != 0;
}

// Sizes do not tell: an APU's carve-out can be most of the machine's RAM.
std::optional<bool> is_integrated(const Sysroot& root, const Card& card) {
  std::string node = card.device_node();
  if (auto flag = root.ask(node + ".fusion", [&] { return has_fusion_flag(node); })) return flag;
  if (root.exists(card.drm() + "/mem_info_vram_vendor") || root.exists(card.drm() + "/board_info"))
    return false;
  if (auto known = is_amd_apu(card.gpu)) return known;
  if (root.exists(card.drm() + "/mem_info_vram_total")) return true;
  return {};
}

// A size under a megabyte was cut short.
Bytes size_in(const Sysroot& root, const std::string& path) {
  Bytes size = root.number(path);
  return size >= MiB && size < kAbsurdBytes ? size : std::nullopt;
}

// ROCm gives an APU the larger of its carve-out and its share of host RAM, never both.
void read_memory(const Sysroot& root, Card& card) {
  Gpu& gpu = card.gpu;
  std::string pool = card.drm() + "/mem_info_vram";
  Bytes total = size_in(root, pool + "_total");
  if (gpu.integrated == true) {
    Bytes shared = size_in(root, card.drm() + "/mem_info_gtt_total");
    if (shared > total) {
      pool = card.drm() + "/mem_info_gtt";
      total = shared;
      gpu.sharing = Sharing::pool;
    }
  }
  if (!total) return;
  gpu.read_memory = [root, total, path = pool + "_used"] {
    Bytes used = root.number(path);
    if (!used || *used >= kAbsurdBytes) return Memory{.total = total, .failed = true};
    return Memory{total, less_or_zero(*total, *used)};
  };
  gpu.memory = gpu.read_memory();
}

void set_unique_id(Gpu& gpu, std::optional<uint64_t> unique_id) {
  if (unique_id.value_or(0) == 0) return;
  char text[24];
  std::snprintf(text, sizeof text, "GPU-%016" PRIx64, *unique_id);
  gpu.selectors = {gpu.id = text};
}

void read_drm(const Sysroot& root, Card& card) {
  Gpu& gpu = card.gpu;
  gpu.name = to_label(root.read(card.drm() + "/product_name"));
  read_place(root, card.drm(), gpu);
  if (gpu.id.empty()) set_unique_id(gpu, root.number(card.drm() + "/unique_id", 16));
  if (!gpu.integrated) gpu.integrated = is_integrated(root, card);
  read_memory(root, card);
  gpu.read_condition = amdgpu::condition_reader(root, card.drm());
  gpu.condition = gpu.read_condition();
  gpu.read_activity = amdgpu::activity_reader(root, card.drm(), card.kfd_id, false);
}

std::string drm_address(const Sysroot& root, const Card& card) {
  std::string uevent = root.read(card.drm() + "/uevent");
  std::string address = to_pci_address(field(uevent, "PCI_SLOT_NAME").value_or(""));
  return address.empty() ? to_pci_address(root.link_name(card.drm())) : address;
}

std::optional<Card> read_node(const Sysroot& root, const std::string& node, const std::string& properties) {
  auto value = [&](const char* key) { return number_field(properties, key); };
  if (value("simd_count").value_or(0) == 0 || value("vendor_id").value_or(kAmd) != kAmd) return {};
  Card card{.node = node, .kfd_id = root.number(node + "/gpu_id"), .hive = value("hive_id").value_or(0)};
  if (auto minor = value("drm_render_minor")) card.render = concat("renderD", *minor);
  Gpu& gpu = card.gpu;
  gpu.device_id = static_cast<uint16_t>(value("device_id").value_or(0));
  set_gfx_architecture(gpu, value("gfx_target_version").value_or(0));
  set_unique_id(gpu, value("unique_id"));
  if (value("cpu_cores_count") > 0) gpu.integrated = true;
  if (auto place = value("location_id")) {
    gpu.identity.pci_address =
        pci_address(value("domain").value_or(0), *place >> 8, *place >> 3 & 31, *place & 7);
  }
  if (gpu.identity.pci_address.empty()) gpu.identity.pci_address = drm_address(root, card);
  if (auto number = to_number(split(node, '/').back())) gpu.driver_index = static_cast<uint32_t>(*number);
  gpu.peers = amdgpu::read_xgmi_links(root, node);
  read_drm(root, card);
  return card;
}

// The kernel counts the memory in use for the whole card. So a partition is sure to have free what is left
// of its own share if all of that were in it, except what KFD says the other partitions hold.
std::function<Memory()> partition_reader(const Sysroot& root, std::function<Memory()> read_card, Bytes share,
                                         std::optional<uint64_t> kfd_id,
                                         const std::vector<std::optional<uint64_t>>& all_ids) {
  return [=] {
    Memory card = read_card();
    if (!card.free || !share) return Memory{.total = share, .pool_total = card.total, .failed = card.failed};
    uint64_t own = 0, others = 0;
    for (std::optional<uint64_t> id : all_ids) (id == kfd_id ? own : others) += amdgpu::held_bytes(root, id);
    uint64_t used = std::max(own, less_or_zero(*card.total - *card.free, others));
    return Memory{share, std::min(less_or_zero(*share, used), *card.free), card.total, card.free};
  };
}

void make_partition(const Sysroot& root, Card& card, const Card& whole,
                    const std::vector<std::optional<uint64_t>>& all_ids) {
  Gpu& gpu = card.gpu;
  gpu.partition = true;
  gpu.memory_pool = gpu.identity.pci_address = whole.gpu.identity.pci_address;
  gpu.name = whole.gpu.name;
  gpu.sharing = whole.gpu.sharing;
  gpu.condition = whole.gpu.condition;
  gpu.read_condition = whole.gpu.read_condition;
  gpu.read_activity = amdgpu::activity_reader(root, whole.drm(), card.kfd_id, true);
  Bytes share = number_field(root.read(card.node + "/mem_banks/0/properties"), "size_in_bytes");
  if (share == 0) share.reset();
  gpu.read_memory = nullptr;
  if (whole.gpu.read_memory) {
    gpu.read_memory = partition_reader(root, whole.gpu.read_memory, share, card.kfd_id, all_ids);
  }
  gpu.memory = gpu.read_memory ? gpu.read_memory() : Memory{share};
}

// A partitioned Instinct card is several nodes. KFD puts a partition's number where the PCI function
// goes, and only the first has DRM's memory files, which count the whole card.
void mark_partitions(const Sysroot& root, std::vector<Card>& cards) {
  auto slot = [](const Card& card) { return std::string(cut(card.gpu.identity.pci_address, '.').first); };
  for (Card& first : cards) {
    std::vector<Card*> group;
    for (Card& card : cards) {
      if (!card.gpu.partition && !slot(card).empty() && slot(card) == slot(first)) group.push_back(&card);
    }
    auto is_part = [&](Card* card) {
      return card != &first && (card->gpu.identity.pci_address == first.gpu.identity.pci_address ||
                                !root.exists(card->drm() + "/mem_info_vram_total"));
    };
    if (std::none_of(group.begin(), group.end(), is_part)) continue;
    std::vector<std::optional<uint64_t>> all_ids;
    for (Card* card : group) all_ids.push_back(card->kfd_id);
    const Card whole = first;
    for (Card* card : group) make_partition(root, *card, whole, all_ids);
  }
}

// Cards of one hive reach each other over XGMI, also where KFD lists no link between them.
void join_hives(std::vector<Card>& cards) {
  for (Card& card : cards) {
    for (const Card& other : cards) {
      if (!card.hive || card.hive != other.hive || &card == &other || !other.gpu.driver_index) continue;
      card.gpu.peers.push_back({*other.gpu.driver_index, {"xgmi"}});  // a listed link comes first, and counts
    }
  }
}

// The cards that amdgpu drives and KFD does not list.
void add_drm_only(const Sysroot& root, std::vector<Card>& cards) {
  for (const std::string& name : root.list("/sys/class/drm")) {
    auto listed = [&](const Card& card) { return card.render == name; };
    if (!name.starts_with("renderD") || std::any_of(cards.begin(), cards.end(), listed)) continue;
    Card card{.render = name};
    if (root.number(card.drm() + "/vendor", 16) != kAmd || !root.exists(card.drm() + "/mem_info_vram_total"))
      continue;
    card.gpu.identity.pci_address = drm_address(root, card);
    card.gpu.device_id = static_cast<uint16_t>(root.number(card.drm() + "/device", 16).value_or(0));
    read_drm(root, card);
    card.gpu.exclusion = {
        "no_driver", "The amdgpu driver has it, but KFD, which ROCm needs, does not list it.",
        "Look in the kernel's log for 'kfd'. For a card that ROCm does not support, install "
        "Mesa's Vulkan driver."};
    cards.push_back(std::move(card));
  }
}

Exclusion check_device(const Sysroot& root, const std::string& path) {
  switch (root.device(path)) {
    case Access::granted:
      break;
    case Access::absent:
      return {
          "no_driver", concat(path, " does not exist."),
          "In a container, add `--device /dev/kfd --device /dev/dri`. Otherwise reload the amdgpu driver."};
    case Access::denied:
      return {
          "no_permission", concat("This process has no permission to open ", path, "."),
          "Add the user to the render and video groups (`usermod -aG render,video USER`, or `--group-add` "
          "for a container), and log in again."};
  }
  return {};
}

}  // namespace

ProbeResult scan_kfd(const Sysroot& root) {
  std::vector<Card> cards;
  bool withheld = false;  // a device cgroup keeps some node from this process, so ROCr skips it
  std::vector<std::string> nodes = root.list(kKfdNodes);
  for (const std::string& name : nodes) {
    Access access;
    std::string node = concat(kKfdNodes, "/", name);
    std::string properties = root.read(node + "/properties", &access);
    withheld |= access == Access::denied;
    if (std::optional<Card> card = read_node(root, node, properties)) cards.push_back(std::move(*card));
  }
  mark_partitions(root, cards);
  join_hives(cards);

  Exclusion closed = cards.empty() ? Exclusion{} : check_device(root, "/dev/kfd");
  for (Card& card : cards) {
    card.gpu.exclusion = closed || card.render.empty() ? closed : check_device(root, card.device_node());
  }
  if (std::any_of(cards.begin(), cards.end(), [](const Card& card) { return !card.gpu.exclusion; })) {
    for (Card& card : cards) {  // a container that was given some of the render nodes
      if (card.gpu.exclusion.cause == "no_driver") card.gpu.exclusion.cause = "hidden";
    }
  }
  if (!withheld) add_drm_only(root, cards);

  ProbeResult result;
  if (closed) {
    result = no_gpus(closed.cause == "no_driver" ? "not_loaded" : closed.cause, closed.reason, closed.remedy);
  } else if (nodes.empty()) {
    result = no_gpus("missing", "The kernel has no KFD topology.", "For an AMD GPU, load the amdgpu driver.");
  } else if (withheld && cards.empty()) {
    result = no_gpus("no_permission", "This process has no permission to use any of KFD's GPUs.",
                     "Start the container with `--device /dev/kfd --device /dev/dri`.");
  }
  if (cards.empty()) return result;
  // Only AMD's own build of the module has a version; otherwise it is the kernel's.
  result.status.version = to_label(root.read("/sys/module/amdgpu/version"));
  if (result.status.version.empty())
    result.status.version = to_label(root.read("/proc/sys/kernel/osrelease"));
  for (Card& card : cards) {
    card.gpu.driver_version = result.status.version;
    result.gpus.push_back(std::move(card.gpu));
  }
  return result;
}

}  // namespace gpulane::discover
