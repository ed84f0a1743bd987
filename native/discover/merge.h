// Making one GPU of what several drivers report.
#pragma once

#include <memory>
#include <span>
#include <utility>

#include "discover/types.h"

namespace gpulane::discover {

using Results = std::vector<std::shared_ptr<const ProbeResult>>;

using Variables = std::vector<std::pair<std::string, std::string>>;

struct MergedGpu : Gpu {
  size_t meter = 0;               // the probe whose memory figures it has
  std::optional<uint32_t> index;  // its number in its runtime's visibility variable

  // What gives a child process this GPU alone. A MIG slice has no number.
  Variables env_by_uuid;
  std::optional<Variables> env_by_index;
};

// Each GPU gets a name and an id of its own. They keep the order of the probes and their drivers.
// `known` is as for recall().
std::vector<MergedGpu> merge(const Results& results, const std::vector<Gpu>& known);

}  // namespace gpulane::discover
