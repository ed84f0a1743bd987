// The host's memory and processors, as this process may use them.
#include <sched.h>

#include <memory>
#include <mutex>

#include "base/process.h"
#include "base/text.h"
#include "discover/linux/cpu.h"
#include "discover/linux/linux.h"
#include "discover/linux/memory.h"
#include "discover/parse.h"

namespace gpulane::discover {
namespace {

// The last value made, and the text that it was made for.
template <class Value>
class Memo {
 public:
  template <class Make>
  std::shared_ptr<const Value> get(const std::string& key, bool again, Make make) {
    std::unique_lock lock(mutex_);
    if (value_ && key_ == key && !again) return value_;
    lock.unlock();
    auto value = std::make_shared<const Value>(make());
    lock.lock();
    key_ = key;
    return value_ = value;
  }

 private:
  std::mutex mutex_;
  std::string key_;
  std::shared_ptr<const Value> value_;
};

// A process can be moved to another cgroup at any time.
std::shared_ptr<const Cgroups> current_cgroups(const Sources& sources, bool rescan) {
  Sysroot root(sources.sysroot);
  std::string membership = root.read("/proc/self/cgroup");
  return per_process<Memo<Cgroups>>().get(sources.sysroot + '\n' + membership, rescan,
                                          [&] { return find_cgroups(root, membership); });
}

// MemTotal changes when a GPU's memory comes online. Only a made-up machine changes its nodes without that.
HostMemory current_memory(const Sources& sources, const Cgroups& cgroups, bool rescan) {
  Sysroot root(sources.sysroot);
  std::string meminfo = root.read("/proc/meminfo");
  std::string key = concat(sources.sysroot, "\n", field(meminfo, "MemTotal").value_or(""));
  auto layout = per_process<Memo<MemoryLayout>>().get(key, rescan && !root.live(),
                                                      [&] { return read_memory_layout(root); });
  return read_memory(root, meminfo, *layout, cgroups);
}

// 0 if unknown.
size_t allowed_cpus(const Sysroot& root, const Cgroups& cgroups, const std::vector<uint32_t>& online,
                    bool ask_kernel) {
  if (cpu_set_t set; ask_kernel && sched_getaffinity(0, sizeof set, &set) == 0) {  // fails past 1024 CPUs
    return static_cast<size_t>(CPU_COUNT(&set));
  }
  std::vector<uint32_t> allowed = allowed_by_cpuset(root, cgroups.cpuset, "Cpus_allowed_list", "cpus");
  if (!online.empty()) {  // the list includes CPUs that could be plugged in
    std::erase_if(allowed,
                  [&](uint32_t cpu) { return !std::binary_search(online.begin(), online.end(), cpu); });
  }
  return allowed.empty() ? online.size() : allowed.size();
}

Cpu usable(const Sysroot& root, const Cgroups& cgroups, const Processors& processors, bool ask_kernel) {
  Cpu cpu = processors.cpu;
  if (size_t allowed = allowed_cpus(root, cgroups, processors.online, ask_kernel)) {
    cpu.usable_cores = static_cast<double>(allowed);
    cap(cpu.usable_cores, cpu_quota(root, cgroups.cpu));
  }
  return cpu;
}

}  // namespace

System read_system(const Sources& sources, bool rescan) {
  Sysroot root(sources.sysroot);
  std::string key = sources.sysroot + '\n' + root.read("/sys/devices/system/cpu/online");
  auto processors = per_process<Memo<Processors>>().get(key, rescan, [&] { return read_processors(root); });
  auto cgroups = current_cgroups(sources, rescan);
  return {current_memory(sources, *cgroups, rescan), usable(root, *cgroups, *processors, root.live())};
}

System read_system_once(const Sysroot& root) {
  Cgroups cgroups = find_cgroups(root, root.read("/proc/self/cgroup"));
  return {read_memory(root, root.read("/proc/meminfo"), read_memory_layout(root), cgroups),
          usable(root, cgroups, read_processors(root), false)};
}

HostMemory read_host_memory(const Sources& sources) {
  return current_memory(sources, *current_cgroups(sources, false), false);
}

}  // namespace gpulane::discover
