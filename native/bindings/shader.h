// Reflection as plain Python data.
#pragma once

#include "bindings/common.h"
#include "shader/signature.h"

namespace gpulane::bindings {

// By shader::Type::Kind.
inline constexpr const char* kKindNames[] = {"scalar", "vector", "matrix", "array", "structure"};

// Dicts and lists with the names of the structs' fields; enums are strings, and what is absent is None.
// A Type that is shared is one dict, so code that converts the result should remember each by its id().
nb::dict describe(const shader::Signature& signature);

}  // namespace gpulane::bindings
