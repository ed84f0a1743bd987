#include "engines/metal/pipeline.h"

#include <cstring>

#include "base/error.h"
#include "base/numbers.h"
#include "engines/metal/compiler.h"
#include "engines/wgsl_program.h"

namespace gpulane::engine::metal {
namespace {

// The sections of a cache entry. Metal keeps the machine code in a disk cache of its own.
enum Section { kCode, kEntry, kMemoryBytes, kSectionCount };

drivers::TintMsl translate(drivers::WgslCompiler& compiler, const Source& source,
                           shader::CacheEntry& cached) {
  drivers::TintMsl msl;
  uint32_t& memory = msl.workgroup_memory_bytes;
  if (cached.size() == kSectionCount && cached[kMemoryBytes].size() == sizeof memory) {
    msl.code = cached[kCode];
    msl.entry = cached[kEntry];
    std::memcpy(&memory, cached[kMemoryBytes].data(), sizeof memory);
    return msl;
  }
  msl = compiler.to_msl(wgsl_program(source), source.bounds_checks);
  if (msl.workgroup_size != source.signature.workgroup_size) {
    fail(ErrorKind::unsupported,
         "gpulane and Tint disagree on its workgroup size. Write the size as a plain number.");
  }
  cached = {msl.code, msl.entry, std::string(reinterpret_cast<const char*>(&memory), sizeof memory)};
  return msl;
}

}  // namespace

MetalPipeline::MetalPipeline(id<MTLDevice> device, drivers::WgslCompiler& compiler, const Source& wgsl,
                             shader::CacheEntry& cached)
    : from_tint(true) {
  drivers::TintMsl msl = translate(compiler, wgsl, cached);
  code_ = msl.code;
  // Default options, as Dawn's are: fast math before macOS 15, and since then the mode that the code names.
  id<MTLLibrary> library = compile_library(device, code_, [MTLCompileOptions new], false);
  NSString* name = drivers::to_ns(msl.entry);
  id<MTLFunction> function = name ? [library newFunctionWithName:name] : nil;
  if (!function) fail(ErrorKind::internal, "Tint's MSL has no function ", quote(msl.entry), ".");
  state = compile_state(device, function, false).state;
  // Dawn numbers the buffers by group and then binding, which is the signature's order.
  for (uint32_t slot = 0; slot < wgsl.signature.bindings.size(); ++slot) slots.push_back(slot);
  if (const auto& immediate = wgsl.signature.immediate)
    immediate_alignment = std::max(immediate_alignment, immediate->type->align);
  set_shape(device, wgsl.signature, msl.workgroup_memory_bytes);
}

MetalPipeline::MetalPipeline(id<MTLDevice> device, MslKernels& kernels, const Source& msl)
    : from_tint(false), code_(msl.code) {
  const shader::Signature& signature = msl.signature;
  shader::Constants constants;
  for (const shader::Override& constant : signature.overrides) {
    if (constant.value) constants[constant.name] = *constant.value;
  }
  std::shared_ptr<const MslKernel> kernel = kernels.get(
      {code_, signature.entry, constants, signature.workgroup_size, signature.workgroup_memory_bytes});
  state = kernel->state;
  for (const shader::Binding& binding : signature.bindings) slots.push_back(binding.binding);
  threadgroup_index = kernel->threadgroup_index.value_or(0);
  set_shape(device, signature, kernel->threadgroup_index ? signature.workgroup_memory_bytes : 0);
}

MetalPipeline::~MetalPipeline() {
  @autoreleasepool {
    state = nil;
  }
}

// Metal does not refuse a dispatch that asks for too much: it skips it, or loses the device.
void MetalPipeline::set_shape(id<MTLDevice> device, const shader::Signature& signature,
                              uint64_t argument_bytes) {
  auto [x, y, z] = signature.workgroup_size;
  threads = MTLSizeMake(x, y, z);
  uint64_t most_threads = [state maxTotalThreadsPerThreadgroup];
  if (uint64_t{x} * y > most_threads || uint64_t{x} * y * z > most_threads) {
    fail(ErrorKind::compile, "its workgroup size is ", x, " x ", y, " x ", z,
         ", but Metal can run this kernel with at most ", most_threads, " threads in a workgroup.",
         from_tint ? "" : " [[max_total_threads_per_threadgroup(n)]] makes the compiler plan for more.");
  }
  uint64_t most_bytes = [device maxThreadgroupMemoryLength], fixed = [state staticThreadgroupMemoryLength];
  threadgroup_bytes = round_up(argument_bytes, 16);
  if (argument_bytes > most_bytes || fixed + threadgroup_bytes > most_bytes) {
    fail(ErrorKind::compile, "it needs ", fixed + argument_bytes,
         " bytes of workgroup memory, but the GPU has ", most_bytes, ".");
  }
  resources_.max_threads = static_cast<uint32_t>(most_threads);
  resources_.execution_width = static_cast<uint32_t>([state threadExecutionWidth]);
  resources_.workgroup_memory_bytes = fixed + threadgroup_bytes;
}

}  // namespace gpulane::engine::metal
