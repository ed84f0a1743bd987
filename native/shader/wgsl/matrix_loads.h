// What reflection needs for Signature::gathers_matrix_from_vec3.
#pragma once

#include <set>

#include "shader/signature.h"
#include "shader/wgsl/module.h"

namespace gpulane::shader::wgsl {

// A subgroupMatrixLoad of a right matrix by rows, or of another by columns.
struct MatrixGather {
  std::optional<uint32_t> variable;  // nothing if it is given a pointer that was made elsewhere
  uint32_t component_bytes = 0;
  auto operator<=>(const MatrixGather&) const = default;
};

void find_matrix_gathers(const Module& module, const Declaration& function, std::set<MatrixGather>& found);

// The size of the widest scalar that the type holds in an array of vec3, or 0.
uint32_t widest_in_vec3_arrays(const Type& type);

}  // namespace gpulane::shader::wgsl
