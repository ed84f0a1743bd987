target_sources(gpulane_runtime PRIVATE
  copies.cpp
  deadline.cpp
  device.cpp
  frame.cpp
  graph.cpp
  housekeeping.cpp
  kernel.cpp
  open.cpp
  planner.cpp
  queue.cpp
  recipe.cpp
  recorder.cpp
  reflection.cpp
  replay.cpp
  replay_memory.cpp
  resources.cpp
  staging.cpp
  step.cpp
  transfers.cpp
)

# Dawn computes on Metal on macOS, on Direct3D 12 on Windows, and on Vulkan everywhere else.
set_property(SOURCE open.cpp TARGET_DIRECTORY gpulane_runtime
             PROPERTY COMPILE_DEFINITIONS GPULANE_VULKAN_PLATFORM=$<NOT:$<PLATFORM_ID:Darwin,Windows>>)
