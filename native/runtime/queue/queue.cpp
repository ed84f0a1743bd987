#include "runtime/queue/queue.h"

#include <thread>

#include "base/numbers.h"

namespace gpulane {
namespace {

// The cleanup thread frees this much at once. It lets smaller drops gather.
constexpr uint64_t kUrgentBytes = 16 * MiB;

}  // namespace

Queue::Queue(std::unique_ptr<engine::Engine> engine)
    : engine_name(engine->name),
      adapter(engine->adapter),
      has_timestamps(adapter.has("timestamp-query")),
      executes(engine->executes),
      encodes_each_time(engine->encodes_each_time),
      tracks_whole_buffers(engine->tracks_whole_buffers),
      copy_alignment(engine->copy_alignment),
      piece_bytes(adapter.kind == "software" ? 4 * MiB : 32 * MiB),
      state(adapter.name),
      accounts(has_timestamps, engine->free_timers),
      engine_(std::move(engine)) {}

std::shared_ptr<Queue> Queue::open(std::unique_ptr<engine::Engine> engine) {
  auto queue = std::make_shared<Queue>(std::move(engine));
  Cleanup::register_for_exit(queue);
  return {queue.get(), [queue](Queue*) mutable { std::exchange(queue, nullptr)->cleanup.close({}); }};
}

void Queue::retire(Resources::Place place) noexcept {
  if (state.inherited()) return;
  resources.retire(place, timeline.submitted());
  if (!state.closed() && !state.lost()) cleanup.request(resources.retiring_bytes() >= kUrgentBytes);
}

void Queue::give_back(StagingBuffer buffer, Serial serial) noexcept {
  if (buffer && staging.give_back(std::move(buffer), serial)) cleanup.request();
}

Accounts::Report Queue::report_accounts(bool reset) {
  return use([&](const EngineUse& use) {
    timeline.poll(use);
    return accounts.report(reset);
  });
}

MemoryStats Queue::memory_stats() {
  return use([&](const EngineUse& use) {
    timeline.poll(use);
    resources.destroy_retired(use, timeline.finished());
    MemoryStats stats = resources.stats();
    stats.reserved_bytes = use.engine().reserved_bytes();
    return stats;
  });
}

Owned<engine::Buffer> EngineUse::allocate(uint64_t bytes, engine::Memory memory, Purpose purpose,
                                          const engine::Sharing* sharing) const {
  uint64_t size = round_up(std::max<uint64_t>(bytes, 1), 16);
  auto free_retired = [&] {
    queue.timeline.poll(*this);
    queue.resources.destroy_retired(*this, queue.timeline.finished());
  };
  // A loop that makes and drops buffers reuses their memory. Staging is for calls with a timeout, which must
  // not pay for destroying others' objects.
  if (purpose != Purpose::staging && queue.resources.retiring_bytes()) free_retired();
  for (bool first = true;; first = false) {
    bool reclaimable = queue.resources.retiring_bytes() || queue.resources.destroying() ||
                       queue.resources.stats().staging_bytes;
    try {
      auto buffer =
          sharing ? engine().create_shared_buffer(size, *sharing) : engine().create_buffer(size, memory);
      if (!buffer)
        fail(ErrorKind::unsupported, "The ", queue.engine_name, " engine cannot share memory here.");
      return own(std::move(buffer), purpose, size);
    } catch (const Error& error) {
      if (error.kind != ErrorKind::out_of_memory) throw;
      if (!first || !reclaimable) {
        fail(error.kind, "The device ", quote(queue.adapter.name), " has no room for ", bytes,
             " bytes beside the ", queue.resources.stats().total_bytes, " that gpulane holds there. ",
             error.what());
      }
    }
    queue.staging.trim(true);
    free_retired();
    while (queue.resources.destroying()) std::this_thread::sleep_for(std::chrono::microseconds(200));
    engine().trim();
  }
}

Owned<engine::Program> EngineUse::record(std::span<const engine::Command> commands, bool once) const {
  try {
    return own(engine().record(commands, once));
  } catch (const Error& error) {
    if (error.kind != ErrorKind::out_of_memory || !queue.resources.first_awaited()) throw;
  }
  // Dropped programs may hold what ran out.
  queue.timeline.poll(*this);
  queue.resources.destroy_retired(*this, queue.timeline.finished());
  return own(engine().record(commands, once));
}

}  // namespace gpulane
