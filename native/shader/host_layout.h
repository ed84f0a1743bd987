// The rules under which an array's bytes may stand for a shader's type. Dispatches, Kernel.pack and the
// command line all ask here, so an array means the same to each of them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "shader/signature.h"

namespace gpulane::shader {

// One item of a host array: a NumPy dtype, flattened.
struct ItemType {
  struct Run {  // `count` adjacent scalars
    uint64_t offset = 0;
    std::optional<Scalar> scalar;  // nothing for a type that shaders lack
    uint64_t count = 1;
    bool padding = false;  // from a field named like padding ("pad", "_pad0"): the shader need not have it
  };
  struct Field {  // at any depth; of an array of structs, only those of the first element
    std::string name;
    uint64_t offset = 0;
    uint64_t row_bytes = 0;  // as in HostLayout
  };

  std::string name;  // as NumPy prints it
  uint64_t size = 0;
  bool structured = false;
  std::vector<Run> runs;  // by offset; void fields are left out
  std::vector<Field> fields;
  char kind = 'V';  // NumPy's letter: b, i, u, f, c, or V for anything else
};

struct HostLayout {
  const ItemType& item;
  uint64_t bytes = 0;
  uint64_t row_bytes = 0;  // of the last axis of an array with two or more; otherwise 0
  // How this caller asks for a conversion that checks each value. Remedies quote it.
  std::string_view how_to_cast = "kernel.pack(name, array, cast=True)";
};

struct LayoutProblem {
  enum class Cause {
    // The array is refused.
    dtype,     // its numbers are of another type
    bits,      // likewise, and the kernel most likely wants their bits, not their values
    unpadded,  // it holds the right numbers, but without the padding between them
    rows,      // its rows fit the type neither with padding nor without
    size,
    fields,  // a structured dtype differs from the struct
    // The array is bound, which may or may not be what was meant.
    packed,     // several small integers go into each word
    ambiguous,  // it would also fit if it had no padding
    regrouped,  // its rows cut across the type's vectors, or its fields name other components
    surplus,    // it is longer than a type of fixed size
  };

  Cause cause;
  std::string fault;   // the end of a sentence about the array: "holds float64, but ..."
  std::string remedy;  // sentences, without the last full stop; may be empty

  bool refused() const { return cause < Cause::packed; }
  std::string text() const { return remedy.empty() ? fault : fault + ". " + remedy; }
};

// The usual case, a plain dtype for an array of that scalar, allocates nothing.
std::optional<LayoutProblem> layout_problem(const Type& type, const HostLayout& host);

// The text of the problem, if it is one for which the array is refused.
std::optional<std::string> layout_mismatch(const Type& type, const HostLayout& host);

}  // namespace gpulane::shader
