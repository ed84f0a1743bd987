// How GPUs are connected to each other.
#pragma once

#include "discover/merge.h"

namespace gpulane::discover {

struct GpuLink {
  size_t first, second;  // places in the list of GPUs
  Link link;
};

// Each pair of usable GPUs of which something is known.
std::vector<GpuLink> find_links(const std::vector<MergedGpu>& gpus);

}  // namespace gpulane::discover
