target_sources(gpulane_runtime PRIVATE
  device.cpp
  graph/arena_packing.cpp
  graph/frame.cpp
  graph/graph.cpp
  graph/guards.cpp
  graph/plan.cpp
  graph/planner.cpp
  graph/ports.cpp
  graph/programs.cpp
  graph/recorder.cpp
  graph/request.cpp
  graph/request_values.cpp
  graph/schedule.cpp
  graph/scratch.cpp
  graph/script.cpp
  graph/slicer.cpp
  graph/slots.cpp
  kernels/copy_steps.cpp
  kernels/kernel.cpp
  kernels/reflection.cpp
  kernels/step.cpp
  kernels/step_job.cpp
  measure/copies.cpp
  measure/replay.cpp
  measure/replay_memory.cpp
  memory/commands.cpp
  memory/read_job.cpp
  memory/sharing.cpp
  memory/transfers.cpp
  memory/write_job.cpp
  open.cpp
  queue/accounts.cpp
  queue/cleanup.cpp
  queue/clock.cpp
  queue/deadline.cpp
  queue/queue.cpp
  queue/resources.cpp
  queue/side_thread.cpp
  queue/staging.cpp
  queue/state.cpp
  queue/timeline.cpp
  scheduler/callers.cpp
  scheduler/gate.cpp
  scheduler/handle.cpp
  scheduler/ordering.cpp
  scheduler/scheduler.cpp
  scheduler/steps.cpp
  scheduler/workers.cpp
)

# Dawn computes on Metal on macOS, on Direct3D 12 on Windows, and on Vulkan everywhere else.
set_property(SOURCE open.cpp TARGET_DIRECTORY gpulane_runtime
             PROPERTY COMPILE_DEFINITIONS GPULANE_VULKAN_PLATFORM=$<NOT:$<PLATFORM_ID:Darwin,Windows>>)
