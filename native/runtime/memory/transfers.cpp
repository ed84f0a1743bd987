#include "runtime/memory/transfers.h"

#include <cstring>

#include "runtime/memory/read_job.h"
#include "runtime/memory/write_job.h"

namespace gpulane {
namespace {

constexpr uint64_t kMostStagingBytes = 64 * MiB;  // each way
constexpr uint64_t kMostWaitingJobs = 256;        // of each kind
// Up to here the host zeroes a new buffer in less time than a submission takes.
constexpr uint64_t kLargestHostZeroing = 256 * KiB;

// Even the smallest transfer holds a recording and a staging buffer.
uint64_t weight_of(uint64_t staged_bytes) {
  return std::max(StagingPool::size_for(staged_bytes), kMostStagingBytes / kMostWaitingJobs);
}

}  // namespace

Transfers::Transfers(std::shared_ptr<Queue> queue, std::shared_ptr<Scheduler> scheduler)
    : queue_(std::move(queue)),
      scheduler_(std::move(scheduler)),
      uploads_(std::make_shared<Gate>("the GPU to take earlier writes", kMostStagingBytes,
                                      Gate::Entry::on_arrival)),
      downloads_(std::make_shared<Gate>("the GPU to finish earlier reads", kMostStagingBytes,
                                        Gate::Entry::when_unblocked)),
      commands_(std::make_shared<Gate>("the GPU to take earlier dispatches", kMostWaitingJobs,
                                       Gate::Entry::on_arrival)) {}

void Transfers::check_buffer_size(uint64_t bytes) const {
  uint64_t limit = round_down(queue_->adapter.limits.max_buffer_bytes, 16);
  if (bytes > limit)
    fail(ErrorKind::argument, "A buffer of ", bytes, " bytes is above the device's limit of ", limit, ".");
}

Slice Transfers::allocate(uint64_t bytes, Purpose purpose, const engine::Sharing* sharing) {
  queue_->state.check();
  check_buffer_size(bytes);
  return with_room([&](const EngineUse& use) {
    return Slice::of(std::make_shared<Storage>(
        Storage{queue_, bytes, use.allocate(bytes, engine::Memory::device, purpose, sharing)}));
  });
}

Slice Transfers::zeros(uint64_t bytes, Purpose purpose) {
  Slice slice = allocate(bytes, purpose);
  Commands commands;
  queue_->use([&](const EngineUse&) {
    engine::Buffer& buffer = *slice.storage->buffer;
    if (buffer.zeroed) return;
    if (!buffer.host || buffer.size > kLargestHostZeroing)
      return add_clear(commands, *queue_, {&buffer, 0, buffer.size});
    std::memset(buffer.host, 0, buffer.size);
  });
  if (commands.empty()) return slice;
  auto job = std::make_shared<CommandJob>(std::move(commands), slice.storage);
  job->terms.uses = {{slice.storage->id, true}};
  enqueue(std::move(job)).submit();
  return slice;
}

Slice Transfers::upload(std::span<const std::byte> data, Purpose purpose) {
  if (data.empty()) return zeros(0, purpose);
  Slice slice = allocate(data.size(), purpose);
  initialize(slice, data);
  return slice;
}

void Transfers::initialize(const Slice& slice, std::span<const std::byte> data) {
  bool done = queue_->use([&](const EngineUse&) {
    engine::Buffer& buffer = *slice.storage->buffer;
    if (!buffer.host || data.size() > kHostPieceBytes) return false;
    std::fill(std::ranges::copy(data, buffer.host).out, buffer.host + buffer.size, std::byte{0});
    return true;
  });
  if (done) return;
  auto job = std::make_shared<WriteJob>(slice, data, WriteJob::Kind::initial);
  job->terms.gate = uploads_;
  job->terms.weight = weight_of(job->staged_bytes());
  handle_for(std::move(job)).submit();
}

JobHandle Transfers::write(const Slice& slice, std::span<const std::byte> data, const Deadline& deadline,
                           bool cancellable) {
  auto job = std::make_shared<WriteJob>(slice, data,
                                        cancellable ? WriteJob::Kind::cancellable : WriteJob::Kind::plain);
  job->terms.gate = uploads_;
  job->terms.weight = weight_of(job->staged_bytes());
  job->terms.deadline = deadline;
  return handle_for(std::move(job));
}

JobHandle Transfers::read(const Slice& slice, std::span<std::byte> out, const Deadline& deadline) {
  auto job = std::make_shared<ReadJob>(slice, out);
  job->terms.gate = downloads_;
  job->terms.weight = weight_of(std::min(out.size(), static_cast<size_t>(2 * kHostPieceBytes)));
  job->terms.deadline = deadline;
  return handle_for(std::move(job));
}

JobHandle Transfers::enqueue(std::shared_ptr<Job> job) {
  job->terms.gate = commands_;
  return handle_for(std::move(job));
}

}  // namespace gpulane
