target_sources(gpulane_drivers PRIVATE
  dawn_builds.cpp
  dawn_device.cpp
  dawn_library.cpp
  dawn_loader.cpp
  shader_extensions.cpp
  software_driver.cpp
  tint_assumptions.cpp
  tint_msl.cpp
  vulkan_drivers.cpp
  vulkan_features.cpp
  vulkan_instance.cpp
  wgsl_compiler.cpp
)
if(GPULANE_LINK_DAWN)
  target_sources(gpulane_drivers PRIVATE dawn_linked.cpp)
  set_property(SOURCE dawn_linked.cpp TARGET_DIRECTORY gpulane_drivers PROPERTY COMPILE_DEFINITIONS
               GPULANE_DAWN_PATH="${dawn_file}" GPULANE_DAWN_DIGEST="${dawn_digest}")
else()
  target_sources(gpulane_drivers PRIVATE dawn_unlinked.cpp)
endif()
if(APPLE)
  target_sources(gpulane_drivers PRIVATE metal_devices.mm)
  target_link_libraries(gpulane_drivers PUBLIC "-framework Foundation" "-framework Metal")
else()
  target_sources(gpulane_drivers PRIVATE metal_absent.cpp)
endif()

if(WIN32)
  set(loader vulkan-1.dll)
elseif(APPLE)
  set(loader libvulkan.1.dylib)
else()
  set(loader libvulkan.so.1)
endif()
set_property(SOURCE vulkan_drivers.cpp TARGET_DIRECTORY gpulane_drivers
             PROPERTY COMPILE_DEFINITIONS GPULANE_VULKAN_LOADER="${loader}")

# A module has no soname, so nothing takes it for the real loader unless it is opened by its path.
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  add_library(gpulane_vulkan_relay MODULE vulkan_relay.cpp)
  set_target_properties(gpulane_vulkan_relay PROPERTIES OUTPUT_NAME vulkan SUFFIX .so.1)
  install(TARGETS gpulane_vulkan_relay LIBRARY DESTINATION gpulane/_vulkan_relay)
endif()
