// A graph's inputs and outputs as Python objects. An array of exactly the right kind is used as it is; any
// other goes through _compute/arrays.py, which converts its layout or explains what is wrong.
#pragma once

#include "bindings/host_memory.h"
#include "bindings/inline_array.h"
#include "bindings/objects.h"

namespace gpulane::bindings {

using Scalars = std::span<const uint64_t>;

// Both classes are made and destroyed with the GIL held.
class PinnedInputs {
 public:
  PinnedInputs(const PyGraph& graph, nb::handle inputs);

  RequestValues values;

 private:
  InlineArray<HostMemory> memory_;
  InlineArray<std::span<const std::byte>> spans_;
  InlineArray<uint64_t> scalars_;
};

// What a request returns for each output: the array or the buffer in `out`, or else a new array. Where the
// output is cut to a length, so is that.
nb::dict output_arrays(const PyGraph& graph, nb::handle out, Scalars scalars);
// Those of a request's output arrays that are device buffers.
nb::dict buffers_among(nb::handle arrays);

class PinnedOutputs {
 public:
  // `arrays` is from output_arrays(). Its device buffers are added to `buffers`, if that is given.
  PinnedOutputs(const PyGraph& graph, nb::handle arrays, Scalars scalars,
                std::vector<GivenBuffer>* buffers = nullptr);

  Outputs spans() { return spans_.span(); }
  // Once the spans are filled: passes their contents on to the arrays that are not contiguous.
  void finish();

 private:
  InlineArray<HostMemory> memory_;
  InlineArray<std::span<std::byte>> spans_;
  std::vector<std::pair<nb::object, nb::object>> detours_;
};

}  // namespace gpulane::bindings
