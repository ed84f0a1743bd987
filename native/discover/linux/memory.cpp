#include "discover/linux/memory.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <climits>

#include "base/text.h"
#include "discover/job.h"
#include "discover/linux/linux.h"
#include "discover/parse.h"

namespace gpulane::discover {
namespace {

using Nodes = std::vector<uint32_t>;

// A line without its unit was cut short.
Bytes meminfo_bytes(const std::string& meminfo, std::string_view key) {
  std::string_view text = field(meminfo, key).value_or("");
  Bytes kib = text.ends_with("kB") ? to_number(text.substr(0, text.size() - 2)) : std::nullopt;
  return kib && *kib < uint64_t{1} << 52 ? Bytes(*kib * 1024) : std::nullopt;
}

// The sum for some NUMA nodes. The kernel gives no MemAvailable for one, so that is its free memory and its
// caches.
HostMemory read_nodes(const Sysroot& root, const Nodes& nodes) {
  HostMemory sum{0, 0};
  auto add = [](Bytes& to, Bytes amount) { to = to && amount ? Bytes(*to + *amount) : std::nullopt; };
  for (uint32_t node : nodes) {
    std::string text = root.read(concat(kNodeFolder, "/node", node, "/meminfo"));
    auto bytes = [&](const char* key) { return meminfo_bytes(text, concat("Node ", node, " ", key)); };
    add(sum.total, bytes("MemTotal"));
    add(sum.available, bytes("MemFree"));
    for (const char* key : {"Active(file)", "Inactive(file)", "SReclaimable"}) {
      add(sum.available, bytes(key).value_or(0));
    }
  }
  return sum;
}

// Grace and POWER9 count their GPUs' memory in /proc/meminfo.
void leave_out_gpus(const Sysroot& root, const MemoryLayout& layout, HostMemory& memory) {
  Bytes host_total = read_nodes(root, layout.host_nodes).total;
  // A container's own /proc/meminfo may already be smaller.
  if (!memory.total || (host_total && *memory.total <= *host_total)) return;
  HostMemory gpus = read_nodes(root, layout.gpu_nodes);
  if (!gpus.total || *gpus.total >= *memory.total) return;
  *memory.total -= *gpus.total;
  if (memory.available)
    memory.available = less_or_zero(*memory.available, gpus.available.value_or(*gpus.total));
}

// ZFS keeps its cache outside MemAvailable, and gives it back down to c_min.
void add_zfs_cache(const Sysroot& root, HostMemory& memory) {
  std::string text = root.read("/proc/spl/kstat/zfs/arcstats");
  auto value = [&](const char* key) {
    std::vector<std::string_view> type_and_value = words(field(text, key).value_or(""));
    return type_and_value.size() == 2 ? to_number(type_and_value[1]) : std::nullopt;
  };
  Bytes size = value("size"), least = value("c_min");
  if (!text.ends_with('\n') || !size || !least || !memory.total || !memory.available) return;
  // A cache that is larger than all that is in use is the host's, beside a container's own /proc/meminfo.
  uint64_t spare = less_or_zero(*size, *least);
  if (spare <= less_or_zero(*memory.total, *memory.available)) *memory.available += spare;
}

// The nodes of `numactl --membind`, as a list, or empty.
std::string bound_nodes() {
  constexpr int kBind = 2, kStaticNodes = 1 << 15, kBalancing = 1 << 13;  // MPOL_BIND and two of its flags
  constexpr unsigned long kBits = sizeof(unsigned long) * CHAR_BIT, kMostNodes = 1024;
  std::array<unsigned long, kMostNodes / kBits> mask{};
  int mode = 0;
  std::string list;
  if (syscall(SYS_get_mempolicy, &mode, mask.data(), kMostNodes, nullptr, 0ul) != 0) return list;
  for (unsigned long node = 0; (mode & ~(kStaticNodes | kBalancing)) == kBind && node < kMostNodes; ++node) {
    if (mask[node / kBits] >> node % kBits & 1) list += concat(list.empty() ? "" : ",", node);
  }
  return list;
}

void keep_to_allowed_nodes(const Sysroot& root, const MemoryLayout& layout, const Cgroups& cgroups,
                           HostMemory& memory) {
  Nodes nodes = layout.host_nodes;
  for (const Nodes& allowed : {allowed_by_cpuset(root, cgroups.cpuset, "Mems_allowed_list", "mems"),
                               to_cpu_list(root.ask_text("/proc/self/membind", bound_nodes))}) {
    if (!allowed.empty()) std::erase_if(nodes, [&](uint32_t node) { return !contains(allowed, node); });
  }
  if (nodes.empty() || nodes.size() == layout.host_nodes.size()) return;
  HostMemory allowed = read_nodes(root, nodes);
  cap(memory.total, allowed.total);
  cap(memory.available, allowed.available);
}

// With strict accounting, the kernel refuses to promise more than its limit, whatever is free.
void keep_to_commit_limit(const Sysroot& root, const std::string& meminfo, HostMemory& memory) {
  Bytes limit = meminfo_bytes(meminfo, "CommitLimit"), promised = meminfo_bytes(meminfo, "Committed_AS");
  if (!limit || !promised || less_or_zero(*limit, *promised) >= memory.available) return;
  if (root.number("/proc/sys/vm/overcommit_memory") == 2)
    cap(memory.available, Bytes(less_or_zero(*limit, *promised)));
}

// Nothing if NVIDIA's driver is stuck.
std::optional<Nodes> ask_for_gpu_nodes(const Sysroot& root) {
  auto job = Job<Nodes>::start([root = root.without_journal()] { return nvidia_memory_nodes(root); });
  if (!job->wait_until(Clock::now() + std::chrono::seconds(2), nullptr)) return {};
  return root.has_journal() ? nvidia_memory_nodes(root) : job->result();
}

}  // namespace

MemoryLayout read_memory_layout(const Sysroot& root) {
  MemoryLayout layout;
  std::vector<std::pair<uint32_t, uint64_t>> without_cpus;  // with their sizes
  for (uint32_t node : root.list_numbered(kNodeFolder, "node")) {
    Bytes size = read_nodes(root, {node}).total;
    if (size == 0) continue;
    layout.host_nodes.push_back(node);
    if (size && trim(root.read(concat(kNodeFolder, "/node", node, "/cpulist"))).empty()) {
      without_cpus.emplace_back(node, *size);
    }
  }
  if (without_cpus.empty()) return layout;

  // A container is told only of its own GPUs. The others' nodes have the same size.
  std::optional<Nodes> named = ask_for_gpu_nodes(root);
  for (const auto& node : without_cpus) {
    auto is_alike = [&](const auto& other) {
      return other.second == node.second && contains(*named, other.first);
    };
    if (named && std::none_of(without_cpus.begin(), without_cpus.end(), is_alike)) continue;
    layout.gpu_nodes.push_back(node.first);
    std::erase(layout.host_nodes, node.first);
  }
  return layout;
}

HostMemory read_memory(const Sysroot& root, const std::string& meminfo, const MemoryLayout& layout,
                       const Cgroups& cgroups) {
  HostMemory memory{meminfo_bytes(meminfo, "MemTotal"), meminfo_bytes(meminfo, "MemAvailable"),
                    meminfo_bytes(meminfo, "SwapFree")};
  if (memory.total == 0) memory.total.reset();
  if (!layout.gpu_nodes.empty()) leave_out_gpus(root, layout, memory);
  add_zfs_cache(root, memory);
  if (layout.host_nodes.size() > 1) keep_to_allowed_nodes(root, layout, cgroups, memory);
  keep_to_commit_limit(root, meminfo, memory);
  apply_memory_limits(root, cgroups.memory, memory);
  cap(memory.available, memory.total);
  return memory;
}

}  // namespace gpulane::discover
