// What a caller chooses in a module, whatever its language: an entry point, and values for constants.
// Everything here throws argument errors.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "shader/signature.h"

namespace gpulane::shader {

// The index in `entries` of the one asked for, or of the only one.
size_t choose_entry(std::span<const std::string> entries, const std::optional<std::string>& wanted);

// Gives each constant to the override with its name or id. The overrides' types are not yet needed.
void assign_constants(std::span<Override> overrides, const Constants& constants);

// Whether the value given, if any, suits the override's type. Unless `finite`, a float may be infinite or
// NaN.
void check_constant(const Override& constant, bool finite = true);

// Orders the bindings, and throws a compile error if two of them share a place.
void sort_bindings(Signature& signature);

}  // namespace gpulane::shader
