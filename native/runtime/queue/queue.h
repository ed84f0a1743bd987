// One engine, and the parts that share it safely between threads. Each part has its own lock, and holds it
// over nothing slow.
#pragma once

#include "runtime/queue/cleanup.h"
#include "runtime/queue/staging.h"
#include "runtime/queue/state.h"
#include "runtime/queue/timeline.h"

namespace gpulane {

// The right to call the engine and to use its resources, which stay alive meanwhile. Queue::use() gives one.
class EngineUse {
 public:
  EngineUse(const EngineUse&) = delete;
  ~EngineUse();

  engine::Engine& engine() const;
  // Where memory is short, this first frees what the GPU is done with. It does not wait for the GPU.
  Owned<engine::Buffer> allocate(uint64_t bytes, engine::Memory memory, Purpose purpose,
                                 const engine::Sharing* sharing = nullptr) const;
  Owned<engine::Program> record(std::span<const engine::Command> commands, bool once = false) const;
  template <class T>
  Owned<T> own(std::unique_ptr<T> resource, Purpose purpose = Purpose::other, uint64_t bytes = 0) const;

  Queue& queue;

 private:
  friend class Queue;
  friend class Cleanup;
  struct WhileClosing {};

  explicit EngineUse(Queue& queue);
  EngineUse(Queue& queue, WhileClosing) : queue(queue), counted_(false) {}

  const bool counted_ = true;
};

class Queue final : public std::enable_shared_from_this<Queue>, public Retirer {
 public:
  // The queue closes when the last copy of the result goes. Pointers from shared_from_this() keep only the
  // object alive.
  static std::shared_ptr<Queue> open(std::unique_ptr<engine::Engine> engine);
  explicit Queue(std::unique_ptr<engine::Engine> engine);

  // Calls `work` with an EngineUse. Throws if the device is closed, lost or inherited.
  template <class Work>
  auto use(Work&& work) {
    EngineUse use(*this);
    try {
      return work(std::as_const(use));
    } catch (const Error& error) {
      if (error.kind != ErrorKind::device_lost) throw;
      throw state.lose(error.what());
    }
  }

  void retire(Resources::Place place) noexcept override;
  // Keeps a staging buffer for reuse once `serial` has finished.
  void give_back(StagingBuffer buffer, Serial serial) noexcept;
  Accounts::Report report_accounts(bool reset);
  MemoryStats memory_stats();

  // Copies of what the engine says, which outlive it.
  const std::string engine_name;
  const Adapter adapter;
  const bool has_timestamps;
  const bool executes;
  const bool encodes_each_time;
  const bool tracks_whole_buffers;
  const uint32_t copy_alignment;
  // The most that one submission clears or copies on the device, so that other work can go in between.
  const uint64_t piece_bytes;

  DeviceState state;
  Accounts accounts;
  Resources resources;
  Timeline timeline;
  StagingPool staging;
  Cleanup cleanup{*this};

 private:
  friend class EngineUse;
  friend class Cleanup;

  std::unique_ptr<engine::Engine> engine_;
};

inline EngineUse::EngineUse(Queue& queue) : queue(queue) { queue.state.add_user(); }
inline EngineUse::~EngineUse() {
  if (counted_) queue.state.remove_user();
}
inline engine::Engine& EngineUse::engine() const { return *queue.engine_; }

template <class T>
Owned<T> EngineUse::own(std::unique_ptr<T> resource, Purpose purpose, uint64_t bytes) const {
  T* pointer = resource.get();
  return {queue.shared_from_this(), queue.resources.add(std::move(resource), purpose, bytes), pointer};
}

}  // namespace gpulane
