// An engine whose GPU does nothing until a test says so. It runs copies and clears, and fails the test if the
// runtime breaks a rule of engine.h.
#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>

#include "base/error.h"
#include "engines/engine.h"

namespace gpulane::testing {

// A place in the code where a test can stop a thread, or make the call fail. Safe from any thread.
class Checkpoint {
 public:
  // Stops the next thread that comes, until resume().
  void pause();
  void wait_until_paused();
  void resume();
  // After `skip` calls, the next `times` fail.
  void fail(ErrorKind kind, int times = 1, int skip = 0);
  int calls();
  int failures_left();

  // For the code under test.
  void pass();

 private:
  std::mutex mutex_;
  std::condition_variable resumed_;
  bool armed_ = false, paused_ = false;
  ErrorKind kind_ = ErrorKind::internal;
  int failures_ = 0, skips_ = 0, calls_ = 0;
};

struct GpuOptions {
  bool host_visible = false;  // whether the host can read and write device memory
  uint32_t copy_alignment = 1;
  uint64_t memory_bytes = UINT64_MAX;
};

// The test's side of the engine, which it outlives. Safe from any thread.
class FakeGpu {
 public:
  explicit FakeGpu(GpuOptions options) : options_(options) {}

  std::unique_ptr<engine::Engine> make_engine();

  // Waits until the driver has that many submissions, and runs them.
  void finish(size_t count = 1);
  // Reports the oldest submission as finished without running it, as a driver does after a reset.
  void skip();
  // Runs what the driver has and, until hold(), each submission as it comes.
  void run_freely();
  void hold();
  void lose();

  size_t submitted();
  size_t unfinished();
  // The labels of the dispatches that have been submitted, in order, with spaces between them.
  std::string order();
  // How many copies and clears the oldest unfinished submission has.
  size_t transfers_in_oldest();
  uint64_t allocated_bytes();
  size_t live_programs();
  bool engine_destroyed();

  Checkpoint allocating, recording, submitting, waiting, destroying;

 private:
  class Buffer;
  class Program;
  class Engine;
  using Lock = std::unique_lock<std::mutex>;

  void end_oldest(const Lock&, bool run);

  const GpuOptions options_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Program*> unfinished_;
  engine::Serial finished_ = 0;
  std::string order_;
  uint64_t allocated_bytes_ = 0;
  size_t live_programs_ = 0;
  bool running_freely_ = false, lost_ = false, in_submit_ = false, engine_destroyed_ = false;
};

// A dispatch that does nothing but appear in FakeGpu::order().
engine::Command labelled(std::string_view label);

}  // namespace gpulane::testing
