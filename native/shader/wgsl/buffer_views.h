// A variable of the type `buffer` is untyped bytes, and must hold each type that the shader views it as.
#pragma once

#include <map>

#include "shader/wgsl/resolver.h"

namespace gpulane::shader::wgsl {

// By declaration, the size of the largest type that `entry` views each variable as. It follows pointers
// through `let` and calls. A type that names a function's own constant is left out.
std::map<uint32_t, uint64_t> largest_views(Module& module, Resolver& resolver, uint32_t entry);

}  // namespace gpulane::shader::wgsl
