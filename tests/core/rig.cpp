#define DOCTEST_CONFIG_IMPLEMENT
#include "rig.h"

#include <cstdio>
#include <cstring>

#include "base/thread.h"

namespace gpulane {
namespace {

std::atomic<Clock::rep> now_ns = Clock::duration(std::chrono::hours(1)).count();
std::atomic<bool> refusing_threads = false;
std::mutex threads_mutex;
std::vector<std::thread> threads;

void join_threads() {
  for (size_t i = 0;; ++i) {
    std::unique_lock lock(threads_mutex);
    if (i == threads.size()) return;
    std::thread thread = std::move(threads[i]);
    lock.unlock();
    thread.join();
  }
}

}  // namespace

// These two are linked in place of the core's own.

Clock::time_point Clock::now() noexcept {
  // Relaxed, so that the clock orders no threads and hides no race from the sanitizer.
  return time_point(duration(now_ns.load(std::memory_order_relaxed)));
}

bool start_thread(std::function<void()> work) noexcept {
  if (refusing_threads) return false;
  std::lock_guard lock(threads_mutex);
  threads.emplace_back(std::move(work));
  return true;
}

namespace testing {

void give_up(const char* condition, const char* file, int line) {
  std::fprintf(stderr, "%s:%d: failed: %s\n", file, line, condition);
  std::abort();
}

bool comes_true(const std::function<bool()>& condition) {
  for (auto end = std::chrono::steady_clock::now() + 30s; !condition(); std::this_thread::sleep_for(100us)) {
    if (std::chrono::steady_clock::now() > end) return false;
  }
  return true;
}

void let_threads_run() { std::this_thread::sleep_for(20ms); }

std::string error_of(const std::function<void()>& call) try {
  call();
  return "none";
} catch (const Error& error) {
  switch (error.kind) {
    case ErrorKind::out_of_memory:
      return "out_of_memory";
    case ErrorKind::device_lost:
      return "device_lost";
    case ErrorKind::timeout:
      return "timeout";
    case ErrorKind::closed:
      return "closed";
    case ErrorKind::internal:
      return "internal";
    default:
      return error.what();
  }
}

void advance_clock(Clock::duration by) { now_ns += by.count(); }
void refuse_threads(bool refuse) { refusing_threads = refuse; }

int threads_started() {
  std::lock_guard lock(threads_mutex);
  return static_cast<int>(threads.size());
}

Bytes pattern(size_t size, uint32_t seed) {
  constexpr size_t kPeriod = 4093;  // a prime, so that a piece in the wrong place shows
  Bytes bytes(size);
  for (size_t i = 0; i < std::min(size, kPeriod); ++i)
    bytes[i] = static_cast<std::byte>((seed = seed * 1664525 + 1013904223) >> 24);
  for (size_t i = kPeriod; i < size; i += kPeriod)
    std::memcpy(&bytes[i], &bytes[0], std::min(kPeriod, size - i));
  return bytes;
}

Caller::Caller(std::function<void()> call)
    : thread_([this, call = std::move(call)] {
        error_ = error_of(call);
        done_ = true;
      }) {}

std::string Caller::error() {
  WAIT_UNTIL(done());
  if (thread_.joinable()) thread_.join();
  return error_;
}

ScriptedJob::ScriptedJob(std::string label, const Script& script)
    : label_(std::move(label)), pieces_(script.pieces) {
  terms.uses = script.uses;
  terms.gate = script.gate;
  terms.weight = script.weight;
  terms.charge.emplace();
  terms.background = script.background;
  terms.heavy = script.heavy;
  if (script.timeout_s) terms.deadline = Deadline(*script.timeout_s);
}

std::optional<Piece> ScriptedJob::prepare(const Turn& turn) {
  preparing.pass();
  Commands commands;
  if (!label_.empty()) commands.push_back(labelled(pieces_ == 1 ? label_ : concat(label_, prepared_ + 1)));
  Submission submission = record_once(turn.use, commands);
  return Piece{std::move(submission), ++prepared_ == pieces_ ? Piece::Next::none : Piece::Next::at_once};
}

Rig::Rig(GpuOptions options)
    : gpu(options),
      device(
          std::make_shared<Device>(gpu.make_engine(), /*cache_folder=*/"", /*cache_bytes=*/0, /*spin=*/0ns)),
      queue(device->queue->shared_from_this()),
      scheduler(device->scheduler) {}

Rig::~Rig() {
  refuse_threads(false);
  set_interrupt_check(nullptr);
  gpu.run_freely();
  queue->cleanup.close(30s);
  MUST(gpu.engine_destroyed());
}

Work Rig::make(std::string label, const ScriptedJob::Script& script) {
  return {scheduler, std::make_shared<ScriptedJob>(std::move(label), script)};
}

Work Rig::start(std::string label, const ScriptedJob::Script& script) {
  Work work = make(std::move(label), script);
  work.start();
  return work;
}

Work Rig::submit(std::string label, const ScriptedJob::Script& script) {
  Work work = start(std::move(label), script);
  work.promise();
  return work;
}

void Rig::fill_driver() {
  for (size_t i = gpu.unfinished(); i < Timeline::kMostSubmissions; ++i) submit("");
  WAIT_UNTIL(gpu.unfinished() == Timeline::kMostSubmissions);
}

std::string Rig::finish_all() {
  gpu.run_freely();
  MUST(Caller([&] { make_fence(scheduler, {}).run(); }).error() == "none");
  return gpu.order();
}

Slice Rig::upload(const Bytes& data) {
  gpu.run_freely();
  Slice slice = device->transfers.upload(data);
  finish_all();
  gpu.hold();
  return slice;
}

Bytes Rig::read(const Slice& slice) {
  Bytes bytes(slice.bytes);
  gpu.run_freely();
  MUST(Caller([&] { device->transfers.read(slice, bytes, {}).run(); }).error() == "none");
  gpu.hold();
  return bytes;
}

std::shared_ptr<Gate> gate_of(uint64_t capacity, Gate::Entry entry) {
  return std::make_shared<Gate>("a turn at the gate", capacity, entry);
}

std::shared_ptr<Gate> taken_gate(Rig& rig) {
  std::shared_ptr<Gate> gate = gate_of(1);
  rig.submit("", {.gate = gate});
  return gate;
}

}  // namespace testing
}  // namespace gpulane

int main(int argc, char** argv) {
  int status = doctest::Context(argc, argv).run();
  // Every device has been closed, so each of the runtime's threads must end by itself.
  gpulane::testing::Caller(gpulane::join_threads).error();
  return status;
}
