// Discovery: runs the probes under a deadline, keeps what they found, and reads what changes afresh.
#pragma once

#include <functional>
#include <memory>

#include "discover/links.h"
#include "discover/merge.h"
#include "discover/settings.h"

namespace gpulane::discover {

// How long free_memory() and usage() wait for a driver that has already listed its GPUs.
inline constexpr double kReadTimeoutSeconds = 3;

struct Request {
  Settings settings;
  uint64_t overhead_bytes = 0;
  double timeout_s = 30;
  double first_timeout_s = 30;  // for the scan that free_memory() or usage() may have to start
  bool with_load = false;
  bool isolate = false;
  bool rescan = false;
  std::function<void()> poll;  // called now and then during a wait; may throw to end it
};

// All but the figures that change. Calls with the same settings share it.
struct Inventory {
  Settings settings;
  Results results;  // one for each probe
  std::shared_ptr<const ProbeResult> cuda_order;
  std::vector<MergedGpu> gpus;  // the usable and visible ones first
  std::vector<GpuLink> links;
  std::string order_warning;
};

struct Load {
  Memory memory;  // as the driver gave it
  Activity activity;
};

struct Reading {
  Memory memory;  // less the overhead
  Condition condition;
  Load load;  // for a request with_load
  Exclusion exclusion;
};

struct Report {
  std::shared_ptr<const Inventory> inventory;
  std::vector<Reading> readings;  // one for each of its GPUs
  std::vector<DriverStatus> drivers;
  System system;
};

Report discover(const Request& request);

template <class Figures>
struct Sample {
  std::shared_ptr<const Inventory> inventory;
  std::vector<Figures> figures;  // for its first GPUs: the usable and visible ones
};

// These read neither health nor modes, and do not wait for a driver that is known to be stuck.
Sample<Bytes> free_memory(const Request& request);
Sample<Load> usage(const Request& request);

}  // namespace gpulane::discover
