// What discovery reports: GPUs, drivers and the host.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "discover/condition.h"

namespace gpulane::discover {

using Bytes = std::optional<uint64_t>;

struct Memory {
  Bytes total;
  Bytes free;
  Bytes pool_total, pool_free;  // of the whole card, where a partition has only a part of it
  bool lost = false;            // the driver said that the GPU has gone
  bool failed = false;          // the driver keeps these figures, and could not give them
};

// How a GPU's memory relates to the host's.
enum class Sharing : uint8_t {
  none,
  pool,  // a pool of host RAM, so the host's figures cap it
  host,  // all of host RAM
};

// What tells one card from another, across drivers. A name or a position never does.
struct Identity {
  std::vector<std::string> uuids;  // 32 hex digits each; every driver may have its own
  std::optional<uint64_t> luid;
  std::string pci_address;
};

// The values of Exclusion::cause and DriverStatus::state are public; docs/discovery.md lists them.
struct Exclusion {
  std::string cause;  // empty for a usable GPU
  std::string reason;
  std::string remedy;

  explicit operator bool() const { return !cause.empty(); }
};

inline Exclusion lost_gpu() {
  return {"lost", "The GPU is lost: it has fallen off the bus, or needs a reset.",
          "Reset the GPU or reboot. If it happens again, check its power and cooling."};
}

inline Exclusion exclusion_for(const Condition& condition) {
  if (condition.lost) return lost_gpu();
  if (condition.health == Health::failed) return {"unhealthy", condition.detail, condition.remedy};
  if (condition.compute_mode != ComputeMode::prohibited) return {};
  return {"unsupported", "Its compute mode is 'prohibited'.", "Run `nvidia-smi -c DEFAULT`."};
}

// The values of `kind` and `path` are public; docs/choosing-gpus.md lists them.
struct Link {
  std::string kind;  // empty if unknown
  std::string path;
  std::optional<uint32_t> count;
  std::optional<uint64_t> bytes_per_s;
};

struct Peer {
  uint32_t driver_index = 0;
  Link link;
};

// Empty text is unknown. A new field needs a line in wire.cpp, and perhaps in merge.cpp.
struct Gpu {
  std::string id;
  std::string name;
  std::string vendor;
  std::string family;
  std::string architecture;
  std::string driver_version;
  std::string api_version;
  std::vector<std::string> capabilities;
  std::vector<std::string> sources;
  std::optional<bool> integrated;
  std::optional<uint32_t> numa_node;
  uint32_t device_id = 0;  // PCI's
  Identity identity;
  Exclusion exclusion;

  // At the time of the scan. Only a scan in a child process reads the activity.
  Memory memory;
  Condition condition;
  Activity activity;
  Sharing sharing = Sharing::none;

  // Each may be empty, is called from any thread, and may never return.
  std::function<Memory()> read_memory;
  std::function<Condition()> read_condition;
  std::function<Activity()> read_activity;

  // For placing work.
  std::string memory_pool;                 // the same for GPUs that share memory; empty for the others
  std::vector<uint32_t> cpu_affinity;      // the CPUs near it
  std::vector<std::string> pci_ancestors;  // its host bridge, then each bridge down to it
  std::optional<uint32_t> driver_index;    // its number in its probe's driver
  std::vector<Peer> peers;                 // a link is listed at one of its ends, or at both

  // For the visibility variables.
  std::vector<std::string> selectors;  // the names that they know it by, the best first
  std::string parent_id;               // of a MIG slice

  // For merging.
  bool partition = false;        // shares its PCI address with others
  bool layered = false;          // seen through a translation layer
  bool supplement = false;       // adds to another driver's report, and is dropped without one
  bool soc = false;              // the one integrated GPU that its vendor has in this machine
  bool on_bus_only = false;      // no driver reported it
  bool reported_before = false;  // a driver named it in an earlier scan
  std::string expected_from;     // the probe that should have, if a kernel driver has the card
};

struct DriverStatus {
  std::string name;
  std::string state = "ok";
  std::string version;
  std::string detail;
  std::string remedy;
};

struct ProbeResult {
  DriverStatus status;  // the caller fills in the name
  std::vector<Gpu> gpus;
  bool crashed = false;  // in a child process
};

inline ProbeResult no_gpus(std::string state, std::string detail, std::string remedy = "") {
  return {{.state = std::move(state), .detail = std::move(detail), .remedy = std::move(remedy)}};
}

struct HostMemory {
  Bytes total;
  Bytes available;
  Bytes free_swap;

  bool operator==(const HostMemory&) const = default;
};

struct Cpu {
  std::string name;
  std::optional<uint32_t> packages;
  std::optional<uint32_t> physical_cores;
  std::optional<uint32_t> logical_cores;
  std::optional<uint32_t> performance_cores;
  std::optional<uint32_t> efficiency_cores;
  std::optional<double> usable_cores;
  std::vector<std::string> features;
};

struct System {
  HostMemory memory;
  Cpu cpu;
};

inline uint64_t less_or_zero(uint64_t from, uint64_t amount) { return from > amount ? from - amount : 0; }

// Lowers `value` to `limit`, if both are known.
template <class T>
void cap(std::optional<T>& value, const std::optional<T>& limit) {
  if (value && limit && *limit < *value) value = limit;
}

}  // namespace gpulane::discover
