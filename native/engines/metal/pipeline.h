// A pipeline state, from Tint's MSL or the caller's, with where its arguments go.
#pragma once

#include "drivers/wgsl_compiler.h"
#include "engines/engine.h"
#include "engines/metal/msl_kernels.h"

namespace gpulane::engine::metal {

constexpr uint32_t kSlotCount = 31;
constexpr uint32_t kImmediateSlot = kSlotCount - 1;  // in Tint's code

class MetalPipeline final : public Pipeline {
 public:
  MetalPipeline(id<MTLDevice> device, drivers::WgslCompiler& compiler, const Source& wgsl,
                shader::CacheEntry& cached);
  MetalPipeline(id<MTLDevice> device, MslKernels& kernels, const Source& msl);
  ~MetalPipeline() override;

  std::string native_code() override { return code_; }
  PipelineResources resources() override { return resources_; }

  const bool from_tint;
  id<MTLComputePipelineState> state = nil;
  std::vector<uint32_t> slots;        // of the signature's bindings
  uint64_t immediate_alignment = 16;  // of the block that Tint's code reads from kImmediateSlot
  MTLSize threads{};
  uint32_t threadgroup_index = 0;
  uint64_t threadgroup_bytes = 0;  // of that argument; a multiple of 16

 private:
  void set_shape(id<MTLDevice> device, const shader::Signature& signature, uint64_t argument_bytes);

  std::string code_;
  PipelineResources resources_;
};

}  // namespace gpulane::engine::metal
