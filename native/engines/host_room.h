// A software driver's memory is this process's own. lavapipe maps memory for each allocation, descriptor set
// and pipeline, does not check that the mapping worked, and crashes when it first uses one that did not. So
// the engines look before they ask. For a GPU these checks do nothing.
#pragma once

#include "drivers/adapter.h"

namespace gpulane::engine {

// Each throws an out_of_memory error if the process could not map that much more, with some to spare.
void check_room_for_memory(const Adapter& adapter, uint64_t bytes);
void check_room_for_sets(const Adapter& adapter, uint64_t count);
void check_room_for_pipeline(const Adapter& adapter);

}  // namespace gpulane::engine
