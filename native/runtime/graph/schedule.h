// The order in which a graph's steps run, and where the barriers go.
#pragma once

#include "runtime/graph/recipe.h"

namespace gpulane {

enum class Barriers { serial, hazard, markers, none };

// Indices of steps, in stages with a barrier between each two. A stage lies within one region. Steps that run
// nothing are left out.
using Schedule = std::vector<std::vector<uint32_t>>;
Schedule schedule(std::span<const RecordedStep> steps, const Ports& ports, Barriers barriers);

}  // namespace gpulane
