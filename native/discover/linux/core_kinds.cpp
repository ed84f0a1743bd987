#include "discover/linux/core_kinds.h"

#include <set>

#include "base/text.h"
#include "discover/linux/cpu.h"
#include "discover/parse.h"

namespace gpulane::discover {
namespace {

using Cpus = std::vector<uint32_t>;

// One measure of speed, for each CPU that has it.
class Speeds {
 public:
  Speeds(const Sysroot& root, const Cpus& online, const char* file) {
    for (uint32_t cpu : online) {
      uint64_t speed = root.number(concat(kCpuFolder, "/cpu", cpu, "/", file)).value_or(0);
      if (speed == 0 || speed > UINT32_MAX) continue;
      speeds_.emplace_back(cpu, speed);
      least_ = std::min(least_, speed);
      most_ = std::max(most_, speed);
    }
    complete_ = speeds_.size() == online.size();
  }

  bool complete() const { return complete_; }

  // Favoured cores of one design are a few percent faster than the rest.
  bool differ() const { return most_ * 10 > least_ * 11; }

  // Those within a fifth of the slowest, if all are known and some are faster than that.
  Cpus slowest() const {
    Cpus cpus;
    for (auto [cpu, speed] : speeds_) {
      if (complete_ && speed * 5 <= least_ * 6) cpus.push_back(cpu);
    }
    return cpus.size() == speeds_.size() ? Cpus() : cpus;
  }

  // Whether each is near the slowest or near the fastest. Some drivers rank like cores by a spread of clocks.
  bool has_two_classes() const {
    auto is_at_an_end = [&](const auto& entry) {
      return entry.second * 50 <= least_ * 51 || entry.second * 11 >= most_ * 10;
    };
    return !slowest().empty() && std::all_of(speeds_.begin(), speeds_.end(), is_at_an_end);
  }

 private:
  std::vector<std::pair<uint32_t, uint64_t>> speeds_;
  uint64_t least_ = UINT32_MAX, most_ = 0;
  bool complete_ = false;
};

std::optional<Cpus> intel_atoms(const Sysroot& root, const Cpus& online) {
  Cpus cpus = to_cpu_list(root.read("/sys/devices/cpu_atom/cpus"));
  // The list is also empty when those cores are offline.
  if (cpus.empty() && to_cpu_list(root.read("/sys/devices/cpu_core/cpus")) != online) return {};
  for (uint32_t cpu : to_cpu_list(root.read("/sys/devices/cpu_lowpower/cpus"))) cpus.push_back(cpu);
  return cpus;
}

// The designs of an Arm chip's online cores.
struct Designs {
  Designs(const CpuinfoFile& cpuinfo, const Cpus& online) {
    for (uint32_t cpu : online) {
      auto found = cpuinfo.arm_cores.find(cpu);
      complete &= found != cpuinfo.arm_cores.end();
      if (found == cpuinfo.arm_cores.end()) continue;
      names.insert(found->second.name);
      if (found->second.little) little.push_back(cpu);
    }
  }

  std::set<std::string> names;
  Cpus little;
  bool complete = true;
};

}  // namespace

std::optional<Cpus> efficiency_cpus(const Sysroot& root, const CpuinfoFile& cpuinfo, const Cpus& online,
                                    bool threads_differ) {
  if (root.exists("/sys/devices/cpu_atom/cpus")) return intel_atoms(root, online);
  Designs designs(cpuinfo, online);
  if (designs.complete && !designs.little.empty() && designs.little.size() < online.size())
    return designs.little;
  Speeds capacity(root, online, "cpu_capacity");
  if (Cpus cpus = capacity.slowest(); !cpus.empty()) return cpus;

  Speeds peak(root, online, "cpufreq/cpuinfo_max_freq");
  bool one_design = designs.complete && designs.names.size() == 1;
  if (!one_design && peak.has_two_classes()) return peak.slowest();
  if (designs.names.size() > 1 || capacity.differ() || peak.differ()) return {};

  bool some_offline = to_cpu_list(root.read(concat(kCpuFolder, "/present"))).size() > online.size();
  if (cpuinfo.is_arm) {
    // A phone or a board switches its big cores off when it is idle. A cluster has up to four cores.
    bool may_hide_others =
        some_offline || (!one_design && (online.size() > 4 || !peak.complete()) && online.size() > 1);
    return may_hide_others ? std::nullopt : std::optional(Cpus());
  }
  if (threads_differ && !some_offline) return {};
  // Some servers give like cores two base clocks, but they do not give them two peak clocks.
  if (!peak.complete() &&
      (cpuinfo.may_be_hybrid_x86() || Speeds(root, online, "cpufreq/base_frequency").differ())) {
    return {};
  }
  return Cpus();
}

}  // namespace gpulane::discover
