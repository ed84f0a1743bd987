// What the files behind shader/host_layout.h share.
#pragma once

#include <map>

#include "base/text.h"
#include "shader/host_layout.h"

namespace gpulane::shader::layout {

using Kind = Type::Kind;
using Cause = LayoutProblem::Cause;
using Problem = std::optional<LayoutProblem>;

// ---- summary.cpp ----

struct Summary {
  std::optional<Scalar> only;  // the type of every scalar, if they are all alike
  uint64_t numbers = 1;        // how many scalars, counting one element of a runtime-sized array
  bool padded = false;
  bool has_struct = false;
};

// Structs may share their members' types exponentially, so each is summarised once.
class Summaries {
 public:
  Summary of(const Type& type);

 private:
  std::optional<std::map<const Type*, Summary>> structs_;
};

// What a host array's items or rows may stand for.
struct Slot {
  const Type* type;
  uint64_t stride;

  // Steps into an array, or into a struct that only wraps one. False if the type is neither.
  bool descend();
};

// The element of the outermost array, or else the type itself.
Slot outer_element(const Type& type);

// The runtime-sized array that ends a type, and its offset.
std::pair<const Type*, uint64_t> tail_of(const Type& type);

std::string_view dtype_of(Scalar scalar);  // "float32"

// ---- shapes.cpp ----

// For any dtype: whether that many bytes can fill the type, and whether they do more than fill it.
Problem size_problem(const Type& type, uint64_t bytes);
Problem surplus_problem(const Type& type, const HostLayout& host);

// For a plain array of the type's only scalar.
Problem shape_problem(const Type& type, const HostLayout& host, Summaries& summaries);

// For a field with two or more axes, which stands for a member of this type.
Problem field_shape_problem(const Type& type, const ItemType::Field& field, Summaries& summaries);

// ---- dtypes.cpp ----

// For a plain array of any other dtype.
Problem dtype_problem(const Type& type, const HostLayout& host, Summaries& summaries);

// ---- names.cpp ----

// Whether a field has the name of one member, but lies elsewhere or has another shape.
Problem named_field_problem(const Type& type, const ItemType& item, Summaries& summaries);

// ---- structs.cpp ----

Problem structured_problem(const Type& type, const HostLayout& host, Summaries& summaries);

// The graver of two problems, or the first of equally grave ones.
inline Problem graver(Problem first, Problem second) {
  return !first || (second && second->refused() && !first->refused()) ? second : first;
}

}  // namespace gpulane::shader::layout
