#include "discover/linux/cgroup.h"

#include "base/text.h"
#include "discover/parse.h"

namespace gpulane::discover {
namespace {

struct Mount {
  bool v2;
  std::string root;  // the cgroup that is mounted, "" for the top one
  std::string point;
  std::string options;
};

// Undoes mountinfo's octal escapes, and drops a last slash.
std::string to_path(std::string_view text) {
  std::string path;
  for (size_t i = 0; i < text.size(); ++i) {
    std::optional<uint64_t> code = text[i] == '\\' ? to_number(text.substr(i + 1, 3), 8) : std::nullopt;
    path += code ? static_cast<char>(*code) : text[i];
    if (code) i += 3;
  }
  if (path.ends_with('/')) path.pop_back();
  return path;
}

std::vector<Mount> read_mounts(const Sysroot& root) {
  std::vector<Mount> mounts;
  std::string text = root.read("/proc/self/mountinfo");
  for (std::string_view line : split(text, '\n')) {
    size_t dash = line.find(" - cgroup");
    if (dash == line.npos) continue;
    std::vector<std::string_view> before = words(line.substr(0, dash)), after = words(line.substr(dash + 3));
    if (before.size() < 5 || (after[0] != "cgroup" && after[0] != "cgroup2")) continue;
    Mount mount{after[0] == "cgroup2", to_path(before[3]), to_path(before[4]), std::string(after.back())};
    std::erase_if(mounts, [&](const Mount& covered) { return covered.point == mount.point; });
    mounts.push_back(std::move(mount));
  }
  if (!text.empty()) return mounts;
  text = root.read("/proc/mounts");  // the older list
  for (std::string_view line : split(text, '\n')) {
    std::vector<std::string_view> parts = words(line);
    if (parts.size() < 4 || (!parts[2].starts_with("cgroup") && parts[2] != "cpuset")) continue;
    mounts.push_back({parts[2] == "cgroup2", "", to_path(parts[1]), concat(parts[2], ",", parts[3])});
  }
  return mounts;
}

Controller find_controller(const std::string& membership, std::vector<Mount> mounts, std::string_view name) {
  // On a hybrid host, a controller that has a line of its own is not in the unified tree.
  Controller controller;
  std::string path;
  for (std::string_view line : split(membership, '\n')) {
    auto [names, place] = cut(cut(line, ':').second, ':');
    bool own = contains(split(names, ','), name);
    if (!place.starts_with('/') || !(own || (names.empty() && controller.v2))) continue;
    path = trim(place);
    controller.v2 = !own;
  }
  if (path.ends_with('/')) path.pop_back();

  if (mounts.empty()) {
    mounts = {{true, "", "/sys/fs/cgroup"}, {false, "", concat("/sys/fs/cgroup/", name), std::string(name)}};
  }
  std::erase_if(mounts, [&](const Mount& mount) {
    return mount.v2 != controller.v2 || (!mount.v2 && !contains(split(mount.options, ','), name));
  });
  const Mount* best = nullptr;  // the one that shows the most levels
  for (const Mount& mount : mounts) {
    bool holds = (path + "/").starts_with(mount.root + "/");
    if (holds && (!best || mount.root.size() < best->root.size())) best = &mount;
  }
  if (!best) {
    // A cgroup namespace calls the process's own cgroup "/", whatever the mount calls it.
    if (path.empty() && !mounts.empty()) controller.levels = {mounts[0].point};
    return controller;
  }
  path.erase(0, best->root.size());
  if (contains(split(path, '/'), "..") || path.size() > 4096) return controller;  // outside what is mounted
  for (;; path.erase(path.rfind('/'))) {
    controller.levels.push_back(best->point + path);
    if (path.empty()) return controller;
  }
}

// Version 1 spells "no limit" as a number near 2**63.
Bytes as_limit(Bytes value) { return value < uint64_t{1} << 62 ? value : std::nullopt; }

// The kernel drops page cache before it refuses memory.
uint64_t page_cache(const std::string& stat, bool v2) {
  uint64_t bytes = 0;
  for (const char* key : {"active_file", "inactive_file"}) {
    Bytes value = v2 ? std::nullopt : number_field(stat, concat("total_", key));
    bytes += as_limit(value ? value : number_field(stat, key)).value_or(0);
  }
  return bytes;
}

// Lowers `room` to what a limit leaves. Under a limit whose use is unknown, so is the room.
void leave(Bytes& room, uint64_t limit, Bytes used) {
  if (used || limit == 0) {
    cap(room, Bytes(less_or_zero(limit, used.value_or(0))));
  } else if (room != 0) {
    room.reset();
  }
}

// Past the "high" limit of version 2, the kernel throttles a process until it is all but stopped.
Bytes lower_limit(const Sysroot& root, const std::string& stem) {
  Bytes hard = as_limit(root.number(stem + ".max")), throttle = as_limit(root.number(stem + ".high"));
  cap(hard, throttle);
  return hard ? hard : throttle;
}

// Without /proc/self/cgroup, the cpuset's path is in a file of its own.
Controller find_cpuset(const Sysroot& root, const std::string& membership, const std::vector<Mount>& mounts) {
  if (!membership.empty()) return find_controller(membership, mounts, "cpuset");
  auto is_cpuset = [](const Mount& mount) {
    return !mount.v2 && contains(split(mount.options, ','), "cpuset");
  };
  const char* head = std::any_of(mounts.begin(), mounts.end(), is_cpuset) ? "1:cpuset:" : "0::";
  return find_controller(head + root.read("/proc/self/cpuset"), mounts, "cpuset");
}

void apply_level(const Sysroot& root, const std::string& level, bool v2, bool inherit, HostMemory& memory) {
  Bytes limit =
      v2 ? lower_limit(root, level + "/memory") : as_limit(root.number(level + "/memory.limit_in_bytes"));
  std::string stat = limit || inherit ? root.read(level + "/memory.stat") : "";
  if (inherit) limit = as_limit(number_field(stat, "hierarchical_memory_limit"));
  Bytes used;
  if (limit) {
    used = root.number(level + (v2 ? "/memory.current" : "/memory.usage_in_bytes"));
    cap(memory.total, limit);
    leave(memory.available, *limit, used ? Bytes(less_or_zero(*used, page_cache(stat, v2))) : std::nullopt);
  }

  if (memory.free_swap.value_or(0) == 0) return;
  if (v2) {
    Bytes swap = lower_limit(root, level + "/memory.swap");
    if (swap) leave(memory.free_swap, *swap, root.number(level + "/memory.swap.current"));
  } else if (limit) {
    // Version 1 limits and counts memory and swap together.
    Bytes both = as_limit(inherit ? number_field(stat, "hierarchical_memsw_limit")
                                  : root.number(level + "/memory.memsw.limit_in_bytes"));
    if (!both) return;
    Bytes both_used = root.number(level + "/memory.memsw.usage_in_bytes");
    leave(memory.free_swap, less_or_zero(*both, *limit),
          used && both_used ? Bytes(less_or_zero(*both_used, *used)) : std::nullopt);
  }
}

}  // namespace

Cgroups find_cgroups(const Sysroot& root, const std::string& membership) {
  std::vector<Mount> mounts = read_mounts(root);
  Cgroups cgroups{find_controller(membership, mounts, "memory"), find_controller(membership, mounts, "cpu"),
                  find_cpuset(root, membership, mounts)};
  // Only the host's top cgroup has this file, and the kernel allows it no limit: each call is spared a read.
  for (Controller* controller : {&cgroups.memory, &cgroups.cpu}) {
    auto& levels = controller->levels;
    if (!controller->v2 && !levels.empty() && root.exists(levels.back() + "/release_agent"))
      levels.pop_back();
  }
  if (Controller& memory = cgroups.memory; !memory.v2 && !memory.levels.empty()) {
    const std::string& top = memory.levels.back();
    Bytes inherited = as_limit(number_field(root.read(top + "/memory.stat"), "hierarchical_memory_limit"));
    memory.limited_above =
        inherited && *inherited < root.number(top + "/memory.limit_in_bytes").value_or(UINT64_MAX);
  }
  return cgroups;
}

void apply_memory_limits(const Sysroot& root, const Controller& controller, HostMemory& memory) {
  for (const std::string& level : controller.levels) {
    apply_level(root, level, controller.v2, controller.limited_above && &level == &controller.levels.back(),
                memory);
  }
}

std::vector<uint32_t> allowed_by_cpuset(const Sysroot& root, const Controller& cpuset, const char* status_key,
                                        const char* kind) {
  std::string status = root.read("/proc/self/status");
  std::vector<uint32_t> allowed = to_cpu_list(field(status, status_key).value_or(""));
  // The nearest level that has a list counts. Version 2, version 1 and the cpuset file system name it
  // differently.
  for (const std::string& level : cpuset.levels) {
    for (const std::string& name : {concat("cpuset.", kind, ".effective"), concat("cpuset.", kind),
                                    concat("cpuset.effective_", kind), std::string(kind)}) {
      if (!allowed.empty()) return allowed;
      allowed = to_cpu_list(root.read(concat(level, "/", name)));
    }
  }
  return allowed;
}

std::optional<double> cpu_quota(const Sysroot& root, const Controller& controller) {
  std::optional<double> cores;
  for (const std::string& level : controller.levels) {
    std::string text = root.read(level + (controller.v2 ? "/cpu.max" : "/cpu.cfs_quota_us"));
    auto [first, second] = cut(text, ' ');
    uint64_t quota = to_number(first).value_or(0);
    if (quota == 0) continue;
    uint64_t period =
        (controller.v2 ? to_number(second) : root.number(level + "/cpu.cfs_period_us")).value_or(0);
    if (period < 1000) continue;  // the kernel's least; anything smaller was cut short
    double allowed = static_cast<double>(quota) / static_cast<double>(period);
    cores = std::min(cores.value_or(allowed), allowed);
  }
  return cores;
}

}  // namespace gpulane::discover
