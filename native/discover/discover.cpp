#include "discover/discover.h"

#include <cmath>

#include "base/error.h"
#include "base/process.h"
#include "discover/isolation.h"
#include "discover/survey.h"

namespace gpulane::discover {
namespace {

// Turns what the driver said into what a caller may count on.
void make_usable(Memory& memory, Sharing sharing, const HostMemory& host, uint64_t overhead_bytes) {
  if (sharing == Sharing::host && !memory.lost) {
    memory = {host.total, host.available};
  } else if (sharing == Sharing::pool) {
    cap(memory.total, host.total);
    cap(memory.free, host.available);
    cap(memory.free, memory.total);
    cap(memory.pool_total, host.total);
    cap(memory.pool_free, host.available);
  }
  if (memory.free) *memory.free = less_or_zero(*memory.free, overhead_bytes);
  if (memory.pool_free) *memory.pool_free = less_or_zero(*memory.pool_free, overhead_bytes);
}

// A GPU that a child process reported cannot be asked again. An old figure for its own memory would be a
// wrong one; a pool of host RAM is limited afresh by the host's figures.
Memory memory_now(const MergedGpu& gpu) {
  if (gpu.read_memory) return gpu.read_memory();
  return {gpu.memory.total, gpu.sharing == Sharing::pool ? gpu.memory.free : std::nullopt};
}

// A GPU that has all of the host's RAM has the host's figures. No other cap applies to a load.
void count_host_memory(Load& load, Sharing sharing, const HostMemory& host) {
  if (sharing == Sharing::host) make_usable(load.memory, sharing, host, 0);
}

Reading reading_now(const MergedGpu& gpu) {
  return {memory_now(gpu), gpu.read_condition ? gpu.read_condition() : gpu.condition};
}

Reading reading_and_load_now(const MergedGpu& gpu) {
  Reading reading = reading_now(gpu);
  if (gpu.read_activity && gpu.exclusion.cause != "hidden") reading.load.activity = gpu.read_activity();
  return reading;
}

bool can_be_asked(const MergedGpu& gpu) { return gpu.read_memory || gpu.read_condition || gpu.read_activity; }

// Whether the scan's list of GPUs, or its choice of the usable ones, no longer holds. A lost GPU is no
// reason to scan again: its driver would then say less of it.
bool outdates_scan(const Reading& reading, const MergedGpu& gpu) {
  if (reading.memory.lost || reading.condition.lost) return false;
  return gpu.memory.lost || gpu.condition.lost || reading.condition.layout != gpu.condition.layout ||
         exclusion_for(reading.condition).cause != exclusion_for(gpu.condition).cause;
}

// MIG slices have the health of their card.
void share_conditions(const std::vector<MergedGpu>& gpus, std::vector<Reading>& readings) {
  for (size_t i = 0; i < gpus.size(); ++i) {
    for (size_t card = 0; !gpus[i].parent_id.empty() && card < gpus.size(); ++card) {
      if (gpus[card].id == gpus[i].parent_id) readings[i].condition = readings[card].condition;
    }
  }
}

// Sets the reading's exclusion, and makes its health agree with all that is known.
void judge(Reading& reading, const MergedGpu& gpu) {
  Condition& condition = reading.condition;
  if (gpu.exclusion && gpu.exclusion.cause != "unhealthy") reading.exclusion = gpu.exclusion;
  if (!reading.exclusion) reading.exclusion = reading.memory.lost ? lost_gpu() : exclusion_for(condition);
  if (!reading.exclusion) reading.exclusion = gpu.exclusion;
  if (reading.exclusion.cause == "lost") {
    condition.report(Health::failed, reading.exclusion.reason, reading.exclusion.remedy);
  } else if (reading.memory.failed && gpu.sharing != Sharing::host) {
    condition.report(Health::failed, "Its driver fails when asked for its free memory.",
                     "Look in the kernel's log for the driver's messages, and reset the GPU or reboot.");
  }
}

std::vector<DriverStatus> statuses(const Inventory& inventory, const std::vector<bool>& stalled,
                                   double timeout_s) {
  std::vector<DriverStatus> drivers;
  for (size_t probe = 0; probe < probes().size(); ++probe) {
    if (!probes()[probe].is_driver) continue;
    DriverStatus status = inventory.results[probe]->status;
    if (stalled[probe]) {
      status = timed_out(status.name, timeout_s);
      status.version = inventory.results[probe]->status.version;
    } else if (status.name == "nvml" && !inventory.order_warning.empty()) {
      status.detail += (status.detail.empty() ? "" : " ") + inventory.order_warning;
      status.remedy = "Set CUDA_DEVICE_ORDER=PCI_BUS_ID, or name the GPUs by UUID.";
    }
    drivers.push_back(std::move(status));
  }
  return drivers;
}

// `outdated` is set if a change of mode has made the scanner drop some of what the report is built on.
Report make_report(Scanner& scanner, const WaitLimit& limit, bool& outdated) {
  const Request& request = limit.request;
  Scanner::Scan scan = scanner.scan(limit);
  const std::vector<MergedGpu>& gpus = scan.inventory->gpus;

  // A driver can hang in any read. The host is read while the drivers work.
  auto is_asked = [&](const MergedGpu& gpu) {
    return can_be_asked(gpu) && (!scan.fresh[gpu.meter] || request.with_load);
  };
  Survey survey(scanner, scan.inventory, limit, request.with_load ? reading_and_load_now : reading_now,
                is_asked);
  Report report{scan.inventory};
  report.system = read_system(request.settings.sources, request.rescan);
  auto answers = survey.finish();

  std::vector<bool> stalled(scan.fresh.size());
  report.readings.reserve(gpus.size());
  for (size_t i = 0; i < gpus.size(); ++i) {
    const MergedGpu& gpu = gpus[i];
    if (answers[i].stalled) {
      stalled[gpu.meter] = true;
      DriverStatus status = timed_out("", request.timeout_s);
      report.readings.push_back({.exclusion = {"timeout", status.detail, status.remedy}});
    } else if (answers[i].figures) {
      if (outdates_scan(*answers[i].figures, gpu)) outdated |= scanner.forget(*scan.inventory, gpu.meter);
      report.readings.push_back(std::move(*answers[i].figures));
    } else if (scan.fresh[gpu.meter]) {
      report.readings.push_back({gpu.memory, gpu.condition, {.activity = gpu.activity}});
    } else {
      report.readings.push_back(reading_now(gpu));  // which calls no driver
    }
  }
  share_conditions(gpus, report.readings);
  for (size_t i = 0; i < gpus.size(); ++i) {
    Reading& reading = report.readings[i];
    if (!reading.memory.total) reading.memory.total = gpus[i].memory.total;
    judge(reading, gpus[i]);
    if (answers[i].stalled) continue;
    reading.load.memory = reading.memory;
    count_host_memory(reading.load, gpus[i].sharing, report.system.memory);
    make_usable(reading.memory, gpus[i].sharing, report.system.memory, request.overhead_bytes);
  }
  report.drivers = statuses(*scan.inventory, stalled, request.timeout_s);
  return report;
}

struct FreeMemoryReader {
  uint64_t overhead_bytes;
  HostMemory host;

  Bytes operator()(const MergedGpu& gpu) const {
    Memory memory = memory_now(gpu);
    make_usable(memory, gpu.sharing, host, overhead_bytes);
    return memory.free;
  }
  bool operator==(const FreeMemoryReader&) const = default;
};

struct LoadReader {
  HostMemory host;

  Load operator()(const MergedGpu& gpu) const {
    Load load{memory_now(gpu), gpu.read_activity ? gpu.read_activity() : Activity{}};
    count_host_memory(load, gpu.sharing, host);
    return load;
  }
  bool operator==(const LoadReader&) const = default;
};

// Gives `read` the host's memory, and calls it with each usable, visible GPU. The figures of a GPU that
// stalls stay unknown. Only a deadline needs another thread, so without one the GPUs are read on this one.
template <class Figures, class Read>
Sample<Figures> sample(const Request& request, Read read) {
  Scanner& scanner = per_process<Scanner>();
  Sample<Figures> result{scanner.cached_inventory(request.settings)};
  if (!result.inventory) {
    Request first = request;
    first.timeout_s = request.first_timeout_s;
    result.inventory = scanner.scan({first, false}).inventory;
  }
  const std::vector<MergedGpu>& gpus = result.inventory->gpus;
  size_t count = 0;
  for (bool host_read = false; count < gpus.size() && !gpus[count].exclusion; ++count) {
    if (gpus[count].sharing != Sharing::none && !std::exchange(host_read, true)) {
      read.host = read_host_memory(request.settings.sources);
    }
  }
  WaitLimit limit{request, false};
  if (std::isinf(request.timeout_s)) {
    result.figures.resize(count);
    for (size_t i = 0; i < count; ++i) {
      if (!scanner.is_stalled(gpus[i], limit)) result.figures[i] = read(gpus[i]);
    }
    return result;
  }
  Survey survey(scanner, result.inventory, limit, read,
                [](const MergedGpu& gpu) { return !gpu.exclusion && can_be_asked(gpu); });
  result.figures.resize(count);
  auto answers = survey.finish();
  for (size_t i = 0; i < count; ++i) {
    if (answers[i].stalled) continue;
    // For a GPU that was not asked, this calls no driver.
    result.figures[i] = answers[i].figures ? std::move(*answers[i].figures) : read(gpus[i]);
  }
  return result;
}

}  // namespace

Report discover(const Request& request) {
  if (request.isolate && !can_isolate()) {
    fail(ErrorKind::unsupported,
         "isolate=True needs a Python interpreter to start, and this program has none.");
  }
  Scanner& scanner = per_process<Scanner>();
  WaitLimit limit{request};
  bool outdated = false;
  Report report = make_report(scanner, limit, outdated);
  if (outdated) report = make_report(scanner, limit, outdated);
  return report;
}

Sample<Bytes> free_memory(const Request& request) {
  return sample<Bytes>(request, FreeMemoryReader{request.overhead_bytes});
}

Sample<Load> usage(const Request& request) { return sample<Load>(request, LoadReader{}); }

}  // namespace gpulane::discover
