#include "engines/wgsl_program.h"

#include "base/numbers.h"
#include "shader/wgsl.h"

namespace gpulane::engine {

drivers::WgslProgram wgsl_program(const Source& source) {
  shader::check_wgsl_limits(source.code);
  const shader::Signature& signature = source.signature;
  drivers::WgslProgram program{source.code, signature.entry};
  for (const shader::Override& constant : signature.overrides) {
    if (constant.value) {
      program.constants.emplace_back(constant.id ? std::to_string(*constant.id) : constant.name,
                                     shader::to_double(*constant.value));
    }
  }
  size_t declared = signature.bindings.size() - source.reports_bounds;
  for (const shader::Binding& binding : std::span(signature.bindings).first(declared)) {
    WGPUBufferBindingType type = binding.space == shader::Space::uniform ? WGPUBufferBindingType_Uniform
                                 : binding.writable ? WGPUBufferBindingType_Storage
                                                    : WGPUBufferBindingType_ReadOnlyStorage;
    program.slots.push_back({binding.group, binding.binding, type});
  }
  if (signature.immediate)
    program.immediate_bytes = static_cast<uint32_t>(round_up(signature.immediate->type->size, 4));
  program.with_loop_initializers = shader::initialize_loop_variables(source.code);
  if (signature.subgroup_size && signature.workgroup_size[0] % signature.subgroup_size == 0) {
    program.subgroup_size = signature.subgroup_size;
    program.without_subgroup_size =
        shader::without_subgroup_size(program.with_loop_initializers.value_or(source.code));
  }
  return program;
}

}  // namespace gpulane::engine
