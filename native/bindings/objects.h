// The runtime's objects as Python holds them.
#pragma once

#include "bindings/common.h"
#include "runtime/device.h"
#include "runtime/graph/graph.h"

namespace gpulane::bindings {

// Also for a Python subclass. Null for any other object.
template <class T>
T* as(nb::handle value) {
  return nb::isinstance<T>(value) && nb::inst_ready(value) ? nb::inst_ptr<T>(value) : nullptr;
}

struct PyDevice {
  std::shared_ptr<Device> device;
  nb::object current_tag;  // returns a tuple that starts with the number of the caller's tag
  nb::object pending;      // the Python subclass of PySubmission
  bool tagged = false;     // whether any tag has been made

  uint32_t tag() const { return tagged ? nb::cast<uint32_t>(current_tag()[0]) : 0; }
};

void bind_sharing(nb::class_<PyDevice>& device);
void bind_transfers(nb::class_<PyDevice>& device);

struct PyKernel {
  std::shared_ptr<const Kernel> kernel;
  nb::dict parameters;  // from each name and (group, binding) to its index, or to None if it is unused
};

struct PyScalar {
  shader::Placeholder placeholder;
  uint64_t recorder = 0;
};

// One of the core's ports, with what a request compares Python's objects to.
struct ArrayPort {
  uint32_t index;
  const Port& port;
  nb::str name;
  nb::tuple shape;
  nb::object dtype;
};

struct PyGraph {
  std::shared_ptr<Graph> graph;
  nb::object owner;  // of `device`
  const PyDevice& device;
  std::vector<ArrayPort> inputs, outputs, parameters;
  std::vector<nb::str> scalars;
  bool cuts_outputs = false;
};

}  // namespace gpulane::bindings
