#include "discover/linux/cpu.h"

#include <map>
#include <set>

#include "base/text.h"
#include "discover/linux/core_kinds.h"
#include "discover/parse.h"

namespace gpulane::discover {
namespace {

struct Place {
  std::string package, core;  // equal for CPUs that share one; empty if unknown
};

// The first of the CPUs that share something with `cpu`, by the newer or the older name of the file. Each
// has a list and, alone on old kernels, a mask.
std::string first_sibling(const Sysroot& root, const std::string& folder, uint32_t cpu,
                          std::initializer_list<const char*> names) {
  for (bool as_list : {true, false}) {
    for (const char* name : names) {
      std::string text = root.read(concat(folder, name, as_list ? "_list" : ""));
      std::vector<uint32_t> siblings = as_list ? to_cpu_list(text) : from_cpu_mask(text);
      if (contains(siblings, cpu)) return concat("with ", siblings[0]);
    }
  }
  return "";
}

// Ids may be missing, and repeat across dies and clusters. Sets of siblings do not.
Place place_of(const Sysroot& root, uint32_t cpu, std::string_view block) {
  std::string folder = concat(kCpuFolder, "/cpu", cpu, "/topology/");
  Place place{first_sibling(root, folder, cpu, {"package_cpus", "core_siblings"}),
              first_sibling(root, folder, cpu, {"core_cpus", "thread_siblings"})};
  if (place.package.empty()) {
    std::string text = root.read(folder + "physical_package_id");
    std::optional<uint64_t> package = trim(text) == "-1" ? 0 : to_number(text);  // -1: the firmware is silent
    if (!package) package = number_field(block, "physical id");
    if (package) place.package = concat(*package);
  }
  if (!place.core.empty() || place.package.empty()) return place;
  std::optional<uint64_t> core = root.number(folder + "core_id");
  if (!core) core = number_field(block, "core id");
  if (core) place.core = concat(place.package, "/", root.number(folder + "die_id").value_or(0), "/", *core);
  return place;
}

std::vector<uint32_t> read_online(const Sysroot& root, const CpuinfoFile& cpuinfo) {
  std::vector<uint32_t> online = to_cpu_list(root.read(concat(kCpuFolder, "/online")));
  if (!online.empty()) return online;
  for (const auto& [number, block] : cpuinfo.blocks) online.push_back(number);
  if (online.empty()) online = root.list_numbered(kCpuFolder, "cpu");
  std::erase_if(online,
                [&](uint32_t cpu) { return root.number(concat(kCpuFolder, "/cpu", cpu, "/online")) == 0; });
  return online;
}

// Arm's kernel may call each cluster of a chip a package. A machine with several chips is larger than this.
bool is_one_arm_chip(const Sysroot& root, const CpuinfoFile& cpuinfo, size_t cpus) {
  return cpuinfo.is_arm && cpus <= 16 && !root.exists("/sys/devices/system/node/node1");
}

}  // namespace

Processors read_processors(const Sysroot& root) {
  CpuinfoFile cpuinfo(root.read("/proc/cpuinfo"));
  Processors found{{.name = cpuinfo.name(), .features = cpuinfo.vector_features()},
                   read_online(root, cpuinfo)};
  auto& [cpu, online] = found;
  if (online.empty()) return found;
  cpu.logical_cores = static_cast<uint32_t>(online.size());

  bool one_arm_chip = is_one_arm_chip(root, cpuinfo, online.size());
  std::set<std::string> packages;
  std::map<std::string, std::vector<uint32_t>> cores;
  for (uint32_t number : online) {
    Place place = place_of(root, number, cpuinfo.blocks[number]);
    if (one_arm_chip) place = {"0", place.core.empty() ? concat("with ", number) : place.core};
    packages.insert(place.package);
    cores[place.core].push_back(number);
    if (place.package.empty() && place.core.empty()) break;
  }
  if (!packages.contains("")) cpu.packages = static_cast<uint32_t>(packages.size());
  if (cores.contains("")) return found;
  cpu.physical_cores = static_cast<uint32_t>(cores.size());

  auto is_unlike_first = [&](const auto& core) { return core.second.size() != cores.begin()->second.size(); };
  bool threads_differ = std::any_of(cores.begin(), cores.end(), is_unlike_first);
  if (auto efficient = efficiency_cpus(root, cpuinfo, online, threads_differ)) {
    auto is_efficient = [&](const auto& core) { return contains(*efficient, core.second[0]); };
    cpu.efficiency_cores = static_cast<uint32_t>(std::count_if(cores.begin(), cores.end(), is_efficient));
    cpu.performance_cores = *cpu.physical_cores - *cpu.efficiency_cores;
  }
  return found;
}

}  // namespace gpulane::discover
