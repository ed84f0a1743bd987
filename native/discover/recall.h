// A driver cannot name a GPU that it has lost, so the process remembers what it said before.
#pragma once

#include "discover/merge.h"

namespace gpulane::discover {

// Gives a card that its probe could not identify the id that it had in `known`. `siblings` are all of
// that probe's records. Returns the card, and after it the slices that were lost with it.
std::vector<Gpu> recall(const Gpu& record, const std::string& source, const std::vector<Gpu>& siblings,
                        const std::vector<Gpu>& known);

// Brings `known` up to date with a scan.
void remember(const std::vector<MergedGpu>& gpus, std::vector<Gpu>& known);

}  // namespace gpulane::discover
