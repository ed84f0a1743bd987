// Whether the device can run a caller's SPIR-V. A driver may crash on a capability that it lacks.
#pragma once

#include "drivers/wgsl_compiler.h"
#include "engines/vulkan/context.h"
#include "shader/spirv.h"

namespace gpulane::engine::vulkan {

// Throws an unsupported error that names what is missing.
void require_support(const Context& vk, const shader::SpirvModule& module);

// Throws a compile error for a module that is not valid, with which a driver may do anything.
void require_valid(const Context& vk, drivers::WgslCompiler& validator, std::span<const uint32_t> words,
                   const shader::Constants& constants);

}  // namespace gpulane::engine::vulkan
