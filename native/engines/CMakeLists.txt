target_sources(gpulane_engines PRIVATE
  host_room.cpp
  wgsl_program.cpp
  dawn/buffer.cpp
  dawn/engine.cpp
  dawn/program.cpp
  dawn/receipt.cpp
  vulkan/allocator.cpp
  vulkan/context.cpp
  vulkan/descriptor_sets.cpp
  vulkan/encoder.cpp
  vulkan/engine.cpp
  vulkan/layouts.cpp
  vulkan/pipeline.cpp
  vulkan/program.cpp
  vulkan/recording.cpp
  vulkan/spirv_support.cpp
)
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  target_sources(gpulane_engines PRIVATE vulkan/sharing_linux.cpp)
else()
  target_sources(gpulane_engines PRIVATE vulkan/sharing_absent.cpp)
endif()
if(APPLE)
  target_sources(gpulane_engines PRIVATE
    metal/buffer.mm metal/compiler.mm metal/encoder.mm metal/engine.mm metal/mps.mm metal/msl_kernels.mm
    metal/msl_types.mm metal/pipeline.mm metal/program.mm metal/queue.mm
  )
  target_link_libraries(gpulane_engines PUBLIC "-framework MetalPerformanceShaders")
else()
  target_sources(gpulane_engines PRIVATE metal/absent.cpp)
endif()
