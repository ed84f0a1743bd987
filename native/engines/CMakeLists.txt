target_sources(gpulane_engines PRIVATE
  wgsl_program.cpp
  dawn/buffer.cpp
  dawn/engine.cpp
  dawn/program.cpp
  vulkan/allocator.cpp
  vulkan/context.cpp
  vulkan/engine.cpp
  vulkan/layouts.cpp
  vulkan/pipeline.cpp
  vulkan/program.cpp
  vulkan/spirv_support.cpp
)
if(APPLE)
  target_sources(gpulane_engines PRIVATE
    metal/buffer.mm metal/compiler.mm metal/encoder.mm metal/engine.mm metal/mps.mm metal/msl_kernels.mm
    metal/msl_types.mm metal/pipeline.mm metal/program.mm metal/queue.mm
  )
  target_link_libraries(gpulane_engines PUBLIC "-framework MetalPerformanceShaders")
else()
  target_sources(gpulane_engines PRIVATE metal/absent.cpp)
endif()
