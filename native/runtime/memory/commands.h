// Lists of engine commands, and a job that submits one in pieces.
#pragma once

#include "runtime/scheduler/job.h"

namespace gpulane {

using Commands = std::vector<engine::Command>;

// Appends a copy or a clear, as several if it is larger than the queue's piece_bytes. An empty one adds
// nothing.
void add_copy(Commands& commands, const Queue& queue, engine::Range from, engine::Range to);
void add_clear(Commands& commands, const Queue& queue, engine::Range range);
// Appends a barrier, unless there is nothing to wait for.
void add_barrier(Commands& commands, bool asked = false);

// The bytes that a command moves or binds: a rough measure of how long it takes.
uint64_t bytes_of(const engine::Command& command);

// Commands that run once. A piece holds about the queue's piece_bytes of them.
class CommandJob : public Job {
 public:
  CommandJob() = default;
  // `resources` keeps alive all that the commands refer to.
  CommandJob(Commands commands, std::shared_ptr<const void> resources)
      : commands_(std::move(commands)), resources_(std::move(resources)) {}

 protected:
  std::optional<Piece> prepare(const Turn& turn) override;
  void release(Serial last_serial) noexcept override;

  Commands commands_;

 private:
  std::shared_ptr<const void> resources_;
  size_t next_ = 0;
};

// A piece of these commands that is submitted only once.
Submission record_once(const EngineUse& use, std::span<const engine::Command> commands, bool timed = false);

}  // namespace gpulane
