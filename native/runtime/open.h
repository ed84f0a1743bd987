// Which adapters there are, and opening an engine on one.
#pragma once

#include "engines/engine.h"

namespace gpulane {

struct AdapterList {
  std::vector<Adapter> adapters;
  std::vector<std::string> problems;  // why a driver or a device is not among them
};

// Throws in a child of a process that had opened a device. A driver's threads and locks are process-wide, so
// a call into it could hang on the parent's.
void refuse_if_forked();

// Where Dawn computes on Vulkan, the list comes from Vulkan, by Dawn's rules, and Dawn is not loaded.
AdapterList list_adapters();

// `name` is "auto", "dawn", "vulkan" or "metal". Only "auto" falls back.
std::unique_ptr<engine::Engine> open_engine(const Adapter& adapter, std::string_view name,
                                            const engine::DebugOptions& debug);

}  // namespace gpulane
