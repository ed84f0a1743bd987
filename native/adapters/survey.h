// The machine's adapters, each matched to the GPU that it is.
#pragma once

#include "discover/types.h"
#include "drivers/adapter.h"

namespace gpulane::adapters {

// What choosing an adapter needs to know of a discovered GPU.
struct Gpu {
  std::string id;
  std::string name;
  discover::Identity identity;
  std::optional<std::string> excluded;  // why it may not be used, and the remedy
  discover::Bytes free_bytes;
  bool integrated = false;
  bool degraded = false;
  bool blocked = false;  // it has failed, or another process holds it in exclusive mode
};

struct Survey {
  std::vector<Gpu> gpus;
  std::vector<Adapter> adapters;
  // For each adapter. Nothing where no GPU matches or several could. Two drivers may offer one GPU.
  std::vector<std::optional<std::string>> gpu_ids;
  std::vector<std::string> problems;  // why there are not more adapters
  bool software_installed = false;    // whether the caller has named a software driver
};

// Runs discovery with the settings in the environment.
std::vector<Gpu> discover_gpus();

// Lists the adapters. `gpus` are in the order of the visibility variables, and include the excluded ones.
Survey survey(std::vector<Gpu> gpus, bool software_installed = false);

}  // namespace gpulane::adapters
