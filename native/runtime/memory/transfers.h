// New buffers, and bytes between them and the host, in order with all other work. Safe from any thread.
#pragma once

#include "base/numbers.h"
#include "runtime/memory/commands.h"
#include "runtime/memory/storage.h"
#include "runtime/scheduler/handle.h"

namespace gpulane {

// The host copies this much at a time, which bounds staging memory and how long a caller cannot leave.
constexpr uint64_t kHostPieceBytes = 4 * MiB;

class Transfers {
 public:
  Transfers(std::shared_ptr<Queue> queue, std::shared_ptr<Scheduler> scheduler);

  void check_buffer_size(uint64_t bytes) const;
  // These may wait, if the caller is far ahead of the device.
  Slice zeros(uint64_t bytes, Purpose purpose = Purpose::buffer);
  Slice upload(std::span<const std::byte> data, Purpose purpose = Purpose::buffer);
  // A buffer with whatever its memory held before.
  Slice allocate(uint64_t bytes, Purpose purpose, const engine::Sharing* sharing = nullptr);
  // Gives a buffer that nothing has used yet its contents.
  void initialize(const Slice& slice, std::span<const std::byte> data);

  // Each job is yet to be begun. With `cancellable`, a write that is too large to stage does not start
  // until the work before it has finished, so that it can be withdrawn for as long as possible.
  JobHandle write(const Slice& slice, std::span<const std::byte> data, const Deadline& deadline,
                  bool cancellable);
  JobHandle read(const Slice& slice, std::span<std::byte> out, const Deadline& deadline);
  // Gives a job of commands its place among the few that may wait for the device at one time.
  JobHandle enqueue(std::shared_ptr<Job> job);
  const std::shared_ptr<Gate>& command_gate() const { return commands_; }

  // Calls `allocate`. If memory is short while earlier work holds some, waits for that and calls it again.
  template <class Allocate>
  auto with_room(Allocate allocate) {
    bool may_free = scheduler_->has_unsubmitted_jobs();
    try {
      return queue_->use(allocate);
    } catch (const Error& error) {
      if (error.kind != ErrorKind::out_of_memory || !(may_free || queue_->resources.retiring_bytes())) throw;
    }
    make_fence(scheduler_, {}).run();
    return queue_->use(allocate);
  }

 private:
  JobHandle handle_for(std::shared_ptr<Job> job) const { return {scheduler_, *scheduler_, std::move(job)}; }

  const std::shared_ptr<Queue> queue_;
  const std::shared_ptr<Scheduler> scheduler_;
  const std::shared_ptr<Gate> uploads_, downloads_, commands_;
};

}  // namespace gpulane
