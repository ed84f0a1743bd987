// The parts of a device that graphs, recorders and replays share. Safe from any thread.
#pragma once

#include "runtime/kernels/kernel.h"
#include "runtime/memory/sharing.h"

namespace gpulane {

struct DeviceContext : std::enable_shared_from_this<DeviceContext> {
  // An empty `cache_folder` keeps pipelines in memory only. `spin` is how long a wait may poll before it
  // blocks.
  DeviceContext(std::unique_ptr<engine::Engine> engine, const std::string& cache_folder, uint64_t cache_bytes,
                std::chrono::nanoseconds spin)
      : queue(Queue::open(std::move(engine))),
        scheduler(std::make_shared<Scheduler>(*queue, spin)),
        kernels(std::make_shared<KernelCache>(queue, cache_folder, cache_bytes)),
        transfers(queue, scheduler) {}

  const std::shared_ptr<Queue> queue;
  const std::shared_ptr<Scheduler> scheduler;
  const std::shared_ptr<KernelCache> kernels;
  Transfers transfers;
  SharedBuffers shared{transfers};
};

}  // namespace gpulane
