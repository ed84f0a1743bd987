target_sources(gpulane_discover PRIVATE
  catalog.cpp cuda_order.cpp discover.cpp identity.cpp isolation.cpp job.cpp links.cpp merge.cpp nvml.cpp
  nvml_activity.cpp nvml_condition.cpp nvml_topology.cpp parse.cpp recall.cpp scanner.cpp settings.cpp
  visibility.cpp vulkan.cpp wire.cpp
)

# Each platform defines what platform.h declares.
if(WIN32)
  target_sources(gpulane_discover PRIVATE
    child_windows.cpp environment_windows.cpp windows/cpu.cpp windows/dxgi.cpp windows/hip.cpp windows/host.cpp
    windows/kernel_adapter.cpp windows/probe_list.cpp
  )
  if("${CMAKE_CXX_COMPILER_ARCHITECTURE_ID};${CMAKE_CXX_COMPILER_TARGET};${CMAKE_CXX_COMPILER}" MATCHES "^ARM|aarch64")
    target_sources(gpulane_discover PRIVATE windows/features_arm.cpp)
  else()
    target_sources(gpulane_discover PRIVATE windows/features_x86.cpp)
  endif()
else()
  target_sources(gpulane_discover PRIVATE child_posix.cpp environment_posix.cpp)
endif()
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  target_sources(gpulane_discover PRIVATE
    linux/amdgpu.cpp linux/cgroup.cpp linux/core_kinds.cpp linux/cpu.cpp linux/cpuinfo.cpp linux/host.cpp
    linux/kfd.cpp linux/libraries.cpp linux/memory.cpp linux/nvidia_files.cpp linux/pci.cpp linux/probe_list.cpp
    linux/rocm_smi.cpp linux/sysroot.cpp linux/tegra.cpp
  )
endif()
if(APPLE)
  target_sources(gpulane_discover PRIVATE macos/host.cpp macos/metal.mm macos/probe_list.cpp)
endif()
