// SPIR-V may declare several variables on one binding, and may repeat a name.
#pragma once

#include "shader/signature.h"

namespace gpulane::shader::spirv {

// Leaves one binding for each place, with the other variables there, used or not, as its aliases.
void merge_aliases(Signature& signature);

// Names are only hints in SPIR-V. Buffers that share one lose it, and are given by set and binding.
void drop_ambiguous_names(Signature& signature);

}  // namespace gpulane::shader::spirv
