#include "engines/metal/msl_kernels.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "base/error.h"
#include "base/sysctl.h"
#include "engines/metal/compiler.h"
#include "engines/metal/msl_types.h"
#include "shader/msl_parameters.h"
#include "shader/packing.h"
#include "shader/selection.h"

namespace gpulane::engine::metal {
namespace {

using drivers::items_of;
using drivers::text_of;
using drivers::to_ns;

// Left alone, Metal takes the version from the SDK that Python was built with, which may be very old.
MTLLanguageVersion newest_language() {
  // Darwin 22 is macOS 13, and 25 is macOS 26. The kernel's number is used because macOS gives a false
  // version of its own to programs that were built with an old SDK.
  int darwin = std::atoi(sysctl_text("kern.osrelease").c_str());
  if (darwin >= 25) return static_cast<MTLLanguageVersion>((4 << 16) + std::min(darwin - 25, 1));
  return static_cast<MTLLanguageVersion>((3 << 16) + std::max(darwin - 22, 0));
}

std::vector<MTLFunctionConstant*> constants_of(id<MTLFunction> function) {
  std::vector<MTLFunctionConstant*> constants;
  NSDictionary* by_name = [function functionConstantsDictionary];
  NSEnumerator* names = [by_name keyEnumerator];
  while (id name = [names nextObject]) constants.push_back([by_name objectForKey:name]);
  std::sort(constants.begin(), constants.end(),
            [](MTLFunctionConstant* a, MTLFunctionConstant* b) { return [a index] < [b index]; });
  return constants;
}

std::vector<shader::Override> choose_constants(id<MTLFunction> function, const shader::Constants& given) {
  std::vector<MTLFunctionConstant*> constants = constants_of(function);
  std::vector<shader::Override> overrides;
  for (MTLFunctionConstant* constant : constants)
    overrides.push_back({text_of([constant name]), static_cast<uint32_t>([constant index])});
  shader::assign_constants(overrides, given);
  for (size_t i = 0; i < constants.size(); ++i) {
    shader::Override& constant = overrides[i];
    std::optional<shader::Scalar> type = constant_type([constants[i] type]);
    if (type) constant.type = *type;
    if (!constant.value && ![constants[i] required]) continue;
    if (!type) {
      fail(ErrorKind::unsupported, "The function constant ", quote(constant.name),
           " is a vector or a bfloat. Only other scalars can be given.");
    }
    if (!constant.value)
      fail(ErrorKind::argument, "The function constant ", quote(constant.name),
           " needs a value in constants=.");
    shader::check_constant(constant);
  }
  return overrides;
}

// A function that has constants must be specialised, even with none of them given.
id<MTLFunction> specialize(id<MTLLibrary> library, id<MTLFunction> function,
                           const shader::Signature& signature) {
  if (signature.overrides.empty()) return function;
  MTLFunctionConstantValues* values = [MTLFunctionConstantValues new];
  std::vector<MTLFunctionConstant*> constants = constants_of(function);
  for (size_t i = 0; i < constants.size(); ++i) {
    if (!signature.overrides[i].value) continue;
    uint64_t bits = shader::constant_bits(signature.overrides[i]);
    [values setConstantValue:&bits type:[constants[i] type] atIndex:[constants[i] index]];
  }
  NSError* error = nil;
  id<MTLFunction> special = [library newFunctionWithName:to_ns(signature.entry)
                                          constantValues:values
                                                   error:&error];
  if (!special)
    fail(ErrorKind::compile, "Metal refused its constants: ", printable(drivers::reason_of(error)));
  return special;
}

void add_arguments(MslKernel& kernel, MTLComputePipelineReflection* reflection, std::string_view code) {
  shader::Signature& signature = kernel.signature;
  if (!reflection)
    fail(ErrorKind::unsupported, "Metal did not describe the arguments of ", quote(signature.entry), ".");
  std::set<std::string> references = shader::msl_reference_parameters(code, signature.entry);
  for (id<MTLBinding> argument : items_of<id<MTLBinding>>([reflection bindings])) {
    std::string name = text_of([argument name]);
    auto index = static_cast<uint32_t>([argument index]);
    bool used = [argument isUsed];
    if ([argument type] == MTLBindingTypeBuffer) {
      bool writable = [argument access] != MTLBindingAccessReadOnly, single = references.contains(name);
      shader::Space space = single && !writable ? shader::Space::uniform : shader::Space::storage;
      shader::TypePtr type = used ? type_of(static_cast<id<MTLBufferBinding>>(argument), single) : nullptr;
      (used ? signature.bindings : signature.unused).push_back({name, 0, index, space, writable, type});
    } else if ([argument type] == MTLBindingTypeThreadgroupMemory) {
      kernel.declares_threadgroup = true;
      if (used && std::exchange(kernel.threadgroup_index, index)) {
        fail(ErrorKind::unsupported, "The kernel ", quote(signature.entry),
             " has several threadgroup arguments, but workgroup_memory_bytes= is the size of one. Divide one "
             "between them, or declare the arrays in the kernel's body.");
      }
    } else if (used) {
      fail(ErrorKind::unsupported, "The argument ", quote(name), " of ", quote(signature.entry),
           " is a texture, a sampler or another object. Only buffers can be bound.");
    }
  }
  shader::sort_bindings(signature);
}

void check_threadgroup_argument(const MslKernel& kernel, uint64_t bytes) {
  const std::string& entry = kernel.signature.entry;
  if (kernel.threadgroup_index && !bytes) {
    fail(ErrorKind::argument, "The kernel ", quote(entry),
         " has a threadgroup argument. Give its size with workgroup_memory_bytes=.");
  }
  if (bytes && !kernel.declares_threadgroup) {
    fail(ErrorKind::argument, "workgroup_memory_bytes is ", bytes, ", but the kernel ", quote(entry),
         " has no threadgroup argument.");
  }
}

}  // namespace

MslKernels::Module MslKernels::compile_module(std::string_view code) const {
  MTLCompileOptions* options = [MTLCompileOptions new];
  [options setLanguageVersion:newest_language()];
  Module module{compile_library(device_, std::string(code), options, true)};
  for (NSString* name : items_of<NSString*>([module.library functionNames])) {
    id<MTLFunction> function = [module.library newFunctionWithName:name];
    if ([function functionType] == MTLFunctionTypeKernel) module.entries.push_back(text_of(name));
  }
  std::sort(module.entries.begin(), module.entries.end());
  return module;
}

std::shared_ptr<const MslKernel> MslKernels::get(const MslRequest& request) {
  Module module =
      modules_.get(shader::cache_key({request.code}), [&] { return compile_module(request.code); });
  shader::Signature signature;
  signature.entries = module.entries;
  signature.entry = module.entries[shader::choose_entry(module.entries, request.entry)];
  id<MTLFunction> function = [module.library newFunctionWithName:to_ns(signature.entry)];
  signature.overrides = choose_constants(function, request.constants);

  std::string values;
  for (const shader::Override& constant : signature.overrides)
    values += constant.value ? concat(shader::constant_bits(constant), ",") : ",";
  auto kernel = kernels_.get(shader::cache_key({request.code, signature.entry, values}), [&] {
    Compiled compiled = compile_state(device_, specialize(module.library, function, signature), true);
    MslKernel made{compiled.state, signature};
    add_arguments(made, compiled.reflection, request.code);
    return std::make_shared<const MslKernel>(std::move(made));
  });
  check_threadgroup_argument(*kernel, request.workgroup_memory_bytes);
  return kernel;
}

}  // namespace gpulane::engine::metal
