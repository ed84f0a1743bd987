#include "fake_gpu.h"

#include <cstring>

#include "base/on_exit.h"
#include "rig.h"

namespace gpulane::testing {

void Checkpoint::pause() {
  std::lock_guard lock(mutex_);
  armed_ = true;
}

void Checkpoint::wait_until_paused() {
  auto paused = [&] {
    std::lock_guard lock(mutex_);
    return paused_;
  };
  WAIT_UNTIL(paused());
}

void Checkpoint::resume() {
  std::lock_guard lock(mutex_);
  armed_ = paused_ = false;
  resumed_.notify_all();
}

void Checkpoint::fail(ErrorKind kind, int times, int skip) {
  std::lock_guard lock(mutex_);
  std::tie(kind_, failures_, skips_) = std::tuple(kind, times, skip);
}

int Checkpoint::calls() {
  std::lock_guard lock(mutex_);
  return calls_;
}

int Checkpoint::failures_left() {
  std::lock_guard lock(mutex_);
  return failures_;
}

void Checkpoint::pass() {
  std::unique_lock lock(mutex_);
  ++calls_;
  if (std::exchange(armed_, false)) {
    paused_ = true;
    resumed_.wait(lock, [&] { return !paused_; });
  }
  if (!failures_ || skips_-- > 0) return;
  --failures_;
  gpulane::fail(kind_, "The test made this call fail.");
}

class FakeGpu::Buffer final : public engine::Buffer {
 public:
  Buffer(FakeGpu& gpu, uint64_t bytes, bool visible)
      : memory(std::make_unique_for_overwrite<std::byte[]>(bytes)), gpu_(gpu) {
    std::memset(memory.get(), 0xcd, bytes);
    size = bytes;
    host = visible ? memory.get() : nullptr;
    readable = visible;
  }
  ~Buffer() override {
    gpu_.destroying.pass();
    Lock lock(gpu_.mutex_);
    MUST(users == 0 && !gpu_.engine_destroyed_);
    gpu_.allocated_bytes_ -= size;
  }

  static Buffer& of(const engine::Range& range) { return static_cast<Buffer&>(*range.buffer); }
  static std::byte* start_of(const engine::Range& range) { return of(range).memory.get() + range.offset; }

  const std::unique_ptr<std::byte[]> memory;
  int users = 0;  // commands of unfinished submissions

 private:
  FakeGpu& gpu_;
};

class FakeGpu::Program final : public engine::Program {
 public:
  Program(FakeGpu& gpu, std::span<const engine::Command> recorded)
      : commands(recorded.begin(), recorded.end()), gpu_(gpu) {
    Lock lock(gpu_.mutex_);
    ++gpu_.live_programs_;
  }
  ~Program() override {
    Lock lock(gpu_.mutex_);
    MUST(!running && !gpu_.engine_destroyed_);
    --gpu_.live_programs_;
  }

  bool ran_to_end() override {
    Lock lock(gpu_.mutex_);
    MUST(!running);
    return ran;
  }
  void read_timers(std::vector<engine::Interval>& intervals) override { intervals.clear(); }

  void set_running(bool now) {
    MUST(std::exchange(running, now) != now);
    auto count = [&](const engine::Range& range, uint64_t alignment) {
      MUST(range.offset + range.size <= range.buffer->size && (range.offset | range.size) % alignment == 0);
      Buffer::of(range).users += now ? 1 : -1;
    };
    for (const engine::Command& command : commands) {
      if (auto* clear = std::get_if<engine::Clear>(&command)) count(clear->range, 4);
      if (auto* copy = std::get_if<engine::Copy>(&command)) {
        for (const engine::Range& range : {copy->from, copy->to}) count(range, gpu_.options_.copy_alignment);
      }
    }
  }

  void run() const {
    for (const engine::Command& command : commands) {
      if (auto* clear = std::get_if<engine::Clear>(&command))
        std::memset(Buffer::start_of(clear->range), 0, clear->range.size);
      if (auto* copy = std::get_if<engine::Copy>(&command))
        std::memcpy(Buffer::start_of(copy->to), Buffer::start_of(copy->from), copy->from.size);
    }
  }

  const Commands commands;
  bool running = false, ran = false;

 private:
  FakeGpu& gpu_;
};

class FakeGpu::Engine final : public engine::Engine {
 public:
  explicit Engine(FakeGpu& gpu) : gpu_(gpu) {
    name = adapter.name = "fake";
    adapter.kind = "software";
    adapter.limits = {.max_buffer_bytes = 1024 * MiB,
                      .max_storage_binding_bytes = 1024 * MiB,
                      .storage_alignment_bytes = 16,
                      .uniform_alignment_bytes = 16};
    copy_alignment = gpu.options_.copy_alignment;
    encodes_each_time = false;
  }
  ~Engine() override {
    Lock lock(gpu_.mutex_);
    MUST(gpu_.unfinished_.empty() && gpu_.allocated_bytes_ == 0 && gpu_.live_programs_ == 0);
    gpu_.engine_destroyed_ = true;
  }

  std::unique_ptr<engine::Buffer> create_buffer(uint64_t size, engine::Memory memory) override {
    gpu_.allocating.pass();
    {
      Lock lock(gpu_.mutex_);
      if (size > gpu_.options_.memory_bytes - gpu_.allocated_bytes_)
        fail(ErrorKind::out_of_memory, "The fake GPU is full.");
      gpu_.allocated_bytes_ += size;
    }
    return std::make_unique<Buffer>(gpu_, size,
                                    memory != engine::Memory::device || gpu_.options_.host_visible);
  }

  void check_wgsl(std::string_view) override {}
  std::unique_ptr<engine::Pipeline> compile(std::shared_ptr<const engine::Source>,
                                            shader::CacheEntry&) override {
    fail(ErrorKind::unsupported, "The fake GPU runs no kernel.");
  }

  std::unique_ptr<engine::Program> record(std::span<const engine::Command> commands, bool) override {
    gpu_.recording.pass();
    return std::make_unique<Program>(gpu_, commands);
  }

  engine::Serial submit(engine::Program& submitted, bool) override {
    Lock lock(gpu_.mutex_);
    MUST(!std::exchange(gpu_.in_submit_, true));
    OnExit leave{[&] { gpu_.in_submit_ = false; }};
    {
      lock.unlock();
      OnExit relock{[&] { lock.lock(); }};
      gpu_.submitting.pass();
    }
    check_not_lost();
    MUST(gpu_.unfinished_.size() < 16);
    auto& program = static_cast<Program&>(submitted);
    program.set_running(true);
    for (const engine::Command& command : program.commands) {
      auto* dispatch = std::get_if<engine::Dispatch>(&command);
      if (!dispatch) continue;
      if (!gpu_.order_.empty()) gpu_.order_ += ' ';
      for (std::byte letter : dispatch->immediate) gpu_.order_ += static_cast<char>(letter);
    }
    gpu_.unfinished_.push_back(&program);
    if (gpu_.running_freely_) gpu_.end_oldest(lock, true);
    return gpu_.finished_ + gpu_.unfinished_.size();
  }

  engine::Serial wait(engine::Serial serial, std::chrono::nanoseconds timeout) override {
    gpu_.waiting.pass();
    Lock lock(gpu_.mutex_);
    gpu_.changed_.wait_for(lock, timeout, [&] { return gpu_.finished_ >= serial || gpu_.lost_; });
    check_not_lost();
    return gpu_.finished_;
  }

  void drain() noexcept override {
    Lock lock(gpu_.mutex_);
    gpu_.changed_.wait(lock, [&] { return gpu_.unfinished_.empty(); });
  }

 private:
  void check_not_lost() const {
    if (gpu_.lost_) fail(ErrorKind::device_lost, "The fake GPU fell off the bus.");
  }

  FakeGpu& gpu_;
};

std::unique_ptr<engine::Engine> FakeGpu::make_engine() { return std::make_unique<Engine>(*this); }

void FakeGpu::end_oldest(const Lock&, bool run) {
  Program& program = *unfinished_.front();
  unfinished_.pop_front();
  if (run) program.run();
  program.ran = run;
  program.set_running(false);
  ++finished_;
  changed_.notify_all();
}

void FakeGpu::finish(size_t count) {
  for (size_t i = 0; i < count; ++i) {
    WAIT_UNTIL(unfinished() > 0);
    end_oldest(Lock(mutex_), true);
  }
}

void FakeGpu::skip() {
  WAIT_UNTIL(unfinished() > 0);
  end_oldest(Lock(mutex_), false);
}

void FakeGpu::run_freely() {
  Lock lock(mutex_);
  running_freely_ = true;
  while (!unfinished_.empty()) end_oldest(lock, true);
}

void FakeGpu::hold() {
  Lock lock(mutex_);
  running_freely_ = false;
}

void FakeGpu::lose() {
  Lock lock(mutex_);
  lost_ = true;
  while (!unfinished_.empty()) end_oldest(lock, false);
}

size_t FakeGpu::transfers_in_oldest() {
  WAIT_UNTIL(unfinished() > 0);
  Lock lock(mutex_);
  return static_cast<size_t>(std::ranges::count_if(unfinished_.front()->commands, bytes_of));
}

size_t FakeGpu::submitted() {
  Lock lock(mutex_);
  return finished_ + unfinished_.size();
}
size_t FakeGpu::unfinished() {
  Lock lock(mutex_);
  return unfinished_.size();
}
std::string FakeGpu::order() {
  Lock lock(mutex_);
  return order_;
}
uint64_t FakeGpu::allocated_bytes() {
  Lock lock(mutex_);
  return allocated_bytes_;
}
size_t FakeGpu::live_programs() {
  Lock lock(mutex_);
  return live_programs_;
}
bool FakeGpu::engine_destroyed() {
  Lock lock(mutex_);
  return engine_destroyed_;
}

engine::Command labelled(std::string_view label) {
  auto bytes = std::as_bytes(std::span(label));
  return engine::Dispatch{.immediate = {bytes.begin(), bytes.end()}};
}

}  // namespace gpulane::testing
