// NumPy's dtypes as the core sees them, and the rules of shader/host_layout.h for the package.
#pragma once

#include "bindings/common.h"
#include "shader/host_layout.h"

namespace gpulane::bindings {

struct PyItemType {
  std::shared_ptr<const shader::ItemType> item;
};

// Call it once ScalarType is bound.
void bind_layout(nb::module_& m);

// Issues a gpulane.DataWarning if the array can be bound, but may be misread. It throws if the caller has
// made warnings errors, so call it before anything is submitted.
void warn_if_doubtful(const shader::Binding& binding, const shader::HostLayout& host);

}  // namespace gpulane::bindings
