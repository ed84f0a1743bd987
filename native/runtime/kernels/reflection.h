// From a caller's code to a source that an engine can be given.
#pragma once

#include "runtime/kernels/kernel.h"

namespace gpulane {

// Takes the request's code. Throws unless the engine takes its language and the device has room for it.
std::shared_ptr<const engine::Source> reflect(const EngineUse& use, KernelRequest& request);

}  // namespace gpulane
