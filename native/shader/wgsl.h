// Reflection of WGSL, which Dawn's C API does not offer. Tint remains the judge of what is valid.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "shader/signature.h"

namespace gpulane::shader {

// `entry` may be left out where the module has one compute entry point. Throws:
//   compile      text that cannot be followed (callers then ask Tint for the better message)
//   argument     an unknown or ambiguous entry point; a constant that is unknown, missing or outside its type
//   unsupported  an entry point that uses a texture or a sampler
Signature reflect_wgsl(std::string_view source, const std::optional<std::string>& entry,
                       const Constants& constants);

// Throws a compile error for a module that is past shader/limits.h. Call it before Tint sees the source.
void check_wgsl_limits(std::string_view source);

// Tint's SPIR-V zeroes `var x: T;` once for each call of its function, not each time round a loop, so this
// makes it `var x= T();`. Nothing if the source needs no change.
std::optional<std::string> initialize_loop_variables(std::string_view source);

// The source with spaces in place of every @subgroup_size attribute.
std::string without_subgroup_size(std::string_view source);

// Only the `entries` of the signature and the names and ids of its `overrides`, which need no choice made.
Signature outline_wgsl(std::string_view source);

}  // namespace gpulane::shader
