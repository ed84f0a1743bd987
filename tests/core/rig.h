// What the tests share: a device on a fake GPU, a clock that moves only by hand, and jobs that follow a
// script. No test depends on how long anything really takes.
#pragma once

#include <doctest/doctest.h>

#include <functional>
#include <thread>

#include "fake_gpu.h"
#include "runtime/device.h"

// Each ends the process if it fails, since threads that are stuck could not be joined. Safe from any thread.
#define MUST(...) ((__VA_ARGS__) ? void() : ::gpulane::testing::give_up(#__VA_ARGS__, __FILE__, __LINE__))
#define WAIT_UNTIL(...) MUST(::gpulane::testing::comes_true([&] { return bool(__VA_ARGS__); }))
// The kind of error that an expression throws, as in error_of().
#define ERROR_OF(...) ::gpulane::testing::error_of([&] { __VA_ARGS__; })

namespace gpulane::testing {

using namespace std::chrono_literals;
using Bytes = std::vector<std::byte>;

[[noreturn]] void give_up(const char* condition, const char* file, int line);
// Waits so long that only a hang returns false.
bool comes_true(const std::function<bool()>& condition);
// Gives other threads time to do what they must not. A slow machine can only make such a check pass.
void let_threads_run();
// "timeout", "device_lost" and so on; or "none".
std::string error_of(const std::function<void()>& call);

void advance_clock(Clock::duration by);
// The runtime's own threads.
void refuse_threads(bool refuse);
int threads_started();

// Bytes that differ with their place and with the seed.
Bytes pattern(size_t size, uint32_t seed);

// A thread of the user's.
class Caller {
 public:
  explicit Caller(std::function<void()> call);
  ~Caller() { error(); }

  bool done() const { return done_; }
  // Waits for the call, and returns as error_of() does.
  std::string error();

 private:
  std::string error_;
  std::atomic<bool> done_ = false;
  std::thread thread_;
};

// Its pieces appear in FakeGpu::order() as "a", or as "a1 a2 a3" if there are several.
class ScriptedJob final : public Job {
 public:
  struct Script {
    Uses uses;
    std::shared_ptr<Gate> gate;
    uint64_t weight = 1;
    std::optional<double> timeout_s;
    int pieces = 1;
    bool background = false, heavy = false;
  };

  ScriptedJob(std::string label, const Script& script);

  Checkpoint preparing;
  std::atomic<int> releases = 0;

 private:
  std::optional<Piece> prepare(const Turn& turn) override;
  void release(Serial) noexcept override { ++releases; }

  const std::string label_;
  const int pieces_;
  int prepared_ = 0;
};

// A scripted job, and its caller's handle.
struct Work : JobHandle {
  Work(const std::shared_ptr<Scheduler>& scheduler, const std::shared_ptr<ScriptedJob>& job)
      : JobHandle(scheduler, *scheduler, job), job(job) {}

  std::shared_ptr<ScriptedJob> job;
};

// At its end it closes the device, and checks that everything was given back.
class Rig {
 public:
  explicit Rig(GpuOptions options = {});
  ~Rig();

  // A job that is yet to be begun; one that is begun as a task's is; and one that is bound to run.
  Work make(std::string label, const ScriptedJob::Script& script = {});
  Work start(std::string label, const ScriptedJob::Script& script = {});
  Work submit(std::string label, const ScriptedJob::Script& script = {});
  // Fills the driver with submissions that have no label.
  void fill_driver();
  // Lets the GPU run, waits for every job, and returns FakeGpu::order().
  std::string finish_all();

  // These let the GPU run meanwhile, and hold it afterwards.
  Slice upload(const Bytes& data);
  Bytes read(const Slice& slice);

  FakeGpu gpu;
  std::shared_ptr<Device> device;
  const std::shared_ptr<Queue> queue;  // it does not keep the device open
  const std::shared_ptr<Scheduler> scheduler;
};

std::shared_ptr<Gate> gate_of(uint64_t capacity, Gate::Entry entry = Gate::Entry::when_unblocked);
// A job that the driver has, and that keeps the one place at a gate until the GPU finishes it.
std::shared_ptr<Gate> taken_gate(Rig& rig);
inline Use reads(uint64_t id) { return {id, false}; }
inline Use writes(uint64_t id) { return {id, true}; }

}  // namespace gpulane::testing
