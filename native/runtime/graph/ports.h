// The one table of what a graph's requests give, get and use: arrays, device buffers and numbers.
#pragma once

#include <set>

#include "runtime/memory/storage.h"

namespace gpulane {

struct Port {
  enum class Kind { input, output, scratch, parameter };

  Kind kind = Kind::scratch;
  std::string name;  // scratch has none
  std::vector<uint64_t> shape;
  uint64_t bytes = 0;
  bool zero = false;               // it starts each request as zeros
  std::optional<uint32_t> length;  // the scalar that says how many rows of an output are returned

  // The recorder works these out.
  bool written = false;
  uint32_t alignment = 4;  // of the buffer that is given for it
  uint32_t region = 0;     // in which it was declared
};

struct ScalarPort {
  std::string name;
  shader::Scalar type = shader::Scalar::f32;
};

// The first ports hold what the graph itself needs. Each may be empty.
enum HiddenPort : uint32_t {
  kFixedValues,    // values given at record time; one buffer serves every request
  kRequestValues,  // values that hold a scalar, and workgroup counts that come from one
  kGuards,         // what guard kernels write: workgroup counts, and their verdicts
  kHiddenPorts,
};

class Ports {
 public:
  Ports();

  // Each returns an index, and throws if the name is taken.
  uint32_t add(Port port);
  uint32_t add_scalar(ScalarPort scalar);

  Port& operator[](uint32_t index) { return all_[index]; }
  const Port& operator[](uint32_t index) const { return all_[index]; }
  uint32_t size() const { return static_cast<uint32_t>(all_.size()); }

  // The indices of a caller's ports of one kind, in the order in which they were declared.
  std::span<const uint32_t> of_kind(Port::Kind kind) const { return by_kind_[static_cast<size_t>(kind)]; }
  std::span<const uint32_t> inputs() const { return of_kind(Port::Kind::input); }
  std::span<const uint32_t> outputs() const { return of_kind(Port::Kind::output); }
  std::span<const uint32_t> parameters() const { return of_kind(Port::Kind::parameter); }
  std::span<const ScalarPort> scalars() const { return scalars_; }

  // "input 'x'", for a message.
  std::string describe(uint32_t index) const;

 private:
  std::vector<Port> all_;
  std::array<std::vector<uint32_t>, 4> by_kind_;
  std::vector<ScalarPort> scalars_;
  std::set<std::string> given_names_, output_names_;
};

}  // namespace gpulane
