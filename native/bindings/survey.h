// The list of adapters, and choosing one of them.
#pragma once

#include "bindings/common.h"

namespace gpulane::bindings {

void bind_survey(nb::module_& m);

}  // namespace gpulane::bindings
