// The vendors' visibility variables, each by its own runtime's rules.
#pragma once

#include "discover/merge.h"
#include "discover/settings.h"

namespace gpulane::discover {

// Whether CUDA's numbering matters here, and may differ from NVML's.
bool needs_cuda_order(const std::vector<MergedGpu>& gpus, const Visibility& visibility);

// Excludes the hidden and the unfit GPUs, sorts the rest into each runtime's order, and sets each one's index
// and variables. `cuda_order` is null unless it is needed. Returns a warning if the result is uncertain.
std::string apply_visibility(std::vector<MergedGpu>& gpus, const Visibility& visibility,
                             const ProbeResult* cuda_order);

}  // namespace gpulane::discover
