#include <condition_variable>
#include <deque>
#include <thread>
#include <utility>

#include "engines/dawn/program.h"
#include "engines/wgsl_program.h"

namespace gpulane::engine {
namespace dawn {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// Dawn holds a lock that submission needs for as long as a wait blocks. So one thread at a time waits in
// Dawn, briefly, and steps aside for submitters; a wait that drags on sleeps outside Dawn instead.
constexpr auto kLongestBlock = 250us;
constexpr auto kBlockingFor = 20ms;
constexpr auto kSleep = 1ms;
// A waiter steps aside for a submitter by yielding, and by sleeping once the submission proves to be long.
constexpr auto kYieldingFor = 200us;
constexpr uint64_t kWorthTrimming = 1 << 20;  // bytes

class DawnEngine final : public Engine {
 public:
  explicit DawnEngine(const Adapter& wanted) : context_(wanted), compiler_(wanted), marks_(context_) {
    name = "dawn";
    adapter = context_.device.adapter();
    // Dawn's figure leaves out the largest allocation that the driver allows.
    adapter.limits.max_buffer_bytes =
        std::min(adapter.limits.max_buffer_bytes, wanted.limits.max_buffer_bytes);
    languages = {Language::wgsl};
    copy_alignment = 4;
    controls_barriers = false;
    tracks_whole_buffers = true;
    cache_identity = drivers::dawn_identity();  // Dawn's own keys, inside each entry, cover the rest
    spare_receipts_.push_back(std::make_unique<Receipt>(context_, marks_));
  }

  std::unique_ptr<Buffer> create_buffer(uint64_t size, Memory memory) override {
    return std::make_unique<DawnBuffer>(context_, size, memory);
  }

  void check_wgsl(std::string_view source) override { context_.device.parse(source); }

  std::unique_ptr<Pipeline> compile(std::shared_ptr<const Source> source,
                                    shader::CacheEntry& cached) override {
    if (cached.size() % 2) cached.clear();
    auto objects = context_.device.compile(wgsl_program(*source), cached);
    return std::make_unique<DawnPipeline>(std::move(source), std::move(objects), compiler_);
  }

  std::unique_ptr<Program> record(std::span<const Command> commands, bool) override {
    return std::make_unique<DawnProgram>(context_, commands);
  }

  Serial submit(Program& program, bool timed) override {
    ++submitters_;
    std::lock_guard turn(turn_);
    --submitters_;
    if (spare_receipts_.empty()) spare_receipts_.push_back(std::make_unique<Receipt>(context_, marks_));
    Running& running = running_.emplace_back(Running{&static_cast<DawnProgram&>(program)});
    running.receipt = std::move(spare_receipts_.back());
    spare_receipts_.pop_back();
    context_.busy = true;
    try {
      running.program->submit(timed, *running.receipt);
    } catch (const std::exception& error) {
      // Its buffers have been unmapped, and the inputs of some are gone, so it cannot be tried again.
      running_.pop_back();
      fail(ErrorKind::device_lost, error.what());
    }
    return finished_ + running_.size();
  }

  Serial wait(Serial serial, std::chrono::nanoseconds timeout) override {
    if (timeout <= 0ns) {
      if (std::unique_lock turn(turn_, std::try_to_lock); turn) advance(0ns);
      return finished_;
    }
    auto deadline = Clock::now() + timeout;
    std::unique_lock lock(mutex_);
    while (finished_ < serial && Clock::now() < deadline) {
      if (leading_) {
        progress_.wait_until(lock, deadline);
      } else {
        Lead lead(*this, lock);
        for (Serial before = finished_; finished_ == before && before < serial && Clock::now() < deadline;)
          step(deadline);
      }
    }
    return finished_;
  }

  // Dawn frees destroyed buffers only at a later submission, which an idle device never makes.
  void trim() noexcept override {
    if (context_.destroyed_bytes.exchange(0) >= kWorthTrimming) context_.reclaim_memory();
  }

  void drain() noexcept override {
    std::lock_guard turn(turn_);
    for (; !running_.empty(); running_.pop_front()) running_.front().receipt->wait(std::nullopt);
    context_.busy = true;  // the device is about to go, and all its memory with it
  }

 private:
  struct Running {
    DawnProgram* program = nullptr;
    std::unique_ptr<Receipt> receipt;
  };

  // Marks this thread as the one that waits in Dawn, and releases the lock meanwhile.
  struct Lead {
    Lead(DawnEngine& engine, std::unique_lock<std::mutex>& lock) : engine(engine), lock(lock) {
      engine.leading_ = true;
      lock.unlock();
    }
    ~Lead() {
      lock.lock();
      engine.leading_ = false;
      engine.progress_.notify_all();
    }
    DawnEngine& engine;
    std::unique_lock<std::mutex>& lock;
  };

  void step(Clock::time_point deadline) {
    std::unique_lock turn(turn_, std::defer_lock);
    auto now = Clock::now();
    for (auto began = now; submitters_ || !turn.try_lock(); now = Clock::now()) {
      if (now >= deadline) return;
      now - began < kYieldingFor ? std::this_thread::yield() : std::this_thread::sleep_for(kYieldingFor);
    }
    if (waiting_for_ != finished_ + 1) std::tie(waiting_for_, waiting_since_) = std::pair(finished_ + 1, now);
    auto left = std::max<Clock::duration>(deadline - now, 0ns);
    bool block = now - waiting_since_ < kBlockingFor;
    if (advance(block ? std::min<Clock::duration>(left, kLongestBlock) : 0ns) || block) return;
    turn.unlock();
    std::this_thread::sleep_for(std::min<Clock::duration>(left, kSleep));
  }

  // Under turn_. Whether anything finished.
  bool advance(std::chrono::nanoseconds timeout) {
    Serial before = finished_;
    while (!running_.empty() && running_.front().receipt->wait(std::exchange(timeout, 0ns))) {
      context_.device.check();  // a lost device completes its futures too
      running_.front().program->finish(*running_.front().receipt);
      spare_receipts_.push_back(std::move(running_.front().receipt));
      running_.pop_front();
      context_.busy = !running_.empty();
      ++finished_;
    }
    context_.device.check();
    return finished_ != before;
  }

  Context context_;
  drivers::WgslCompiler compiler_;
  ReceiptMarks marks_;

  std::mutex turn_;
  std::atomic<int> submitters_ = 0;
  std::deque<Running> running_;
  std::vector<std::unique_ptr<Receipt>> spare_receipts_;
  std::atomic<Serial> finished_ = 0;
  Serial waiting_for_ = 0;
  Clock::time_point waiting_since_;

  std::mutex mutex_;
  std::condition_variable progress_;
  bool leading_ = false;
};

}  // namespace
}  // namespace dawn

std::unique_ptr<Engine> open_dawn(const Adapter& adapter) {
  return std::make_unique<dawn::DawnEngine>(adapter);
}

}  // namespace gpulane::engine
