#include "runtime/graph/frame.h"

#include <bit>
#include <cstring>

#include "base/numbers.h"
#include "runtime/graph/guards.h"

namespace gpulane {
namespace {

using Kind = Port::Kind;

// Up to here the host clears memory in less time than a GPU command and a barrier take: where its caches
// cover that memory, and where they do not.
constexpr uint64_t kLargestHostClear = 64 * KiB;
constexpr uint64_t kLargestUncachedHostClear = 4 * KiB;
// An output up to this size may be written straight to the host's memory, which saves a copy and a barrier.
constexpr uint64_t kLargestDirectOutput = 64 * KiB;
// A cut output is downloaded in a power of two of at least this many bytes, so that a few programs serve all
// lengths.
constexpr uint64_t kSmallestCutDownload = 16 * KiB;

// On a discrete GPU the host's memory is across a bus, where reading back and atomics are slow.
bool may_write_outputs_directly(const Queue& queue, const Recipe& recipe) {
  if (queue.adapter.kind != "discrete") return true;
  if (recipe.steps.size() != 1) return false;
  const auto& kernel = recipe.steps[0].kernel;
  const engine::Source* source = kernel ? kernel->compiled->source.get() : nullptr;
  return !source ||
         (source->language == engine::Language::wgsl && source->code.find("atomic") == std::string::npos);
}

const Slice* find(std::span<const GivenBuffer> buffers, uint32_t port) {
  auto found = std::ranges::find(buffers, port, &GivenBuffer::port);
  return found == buffers.end() ? nullptr : &found->slice;
}

}  // namespace

Frame::Frame(const EngineUse& use, const Recipe& recipe, bool own_scratch)
    : queue_(use.queue),
      recipe_(recipe),
      memory_(recipe.ports.size()),
      scalars_(recipe.ports.scalars().size()) {
  bool direct = may_write_outputs_directly(queue_, recipe);
  for (uint32_t i = kRequestValues; i < memory_.size(); ++i) {
    const Port& port = recipe.ports[i];
    if (port.bytes && port.kind != Kind::parameter && (own_scratch || port.kind != Kind::scratch))
      allocate(use, i, direct);
  }
}

void Frame::allocate(const EngineUse& use, uint32_t index, bool direct_outputs) {
  const Port& port = recipe_.ports[index];
  Memory& memory = memory_[index];
  auto make = [&](engine::Memory kind) {
    Owned<engine::Buffer> buffer = use.allocate(port.bytes, kind, Purpose::graph);
    bytes_ += buffer->size;
    return buffer;
  };
  ports_.push_back(index);
  if (port.kind == Kind::input) {
    memory.device = make(engine::Memory::input);
    if (!memory.device->host) memory.staging = make(engine::Memory::upload);
    memory.filled = round_up(port.bytes, 4);
    return;
  }
  bool direct = port.kind == Kind::output && direct_outputs && port.bytes <= kLargestDirectOutput;
  memory.device = make(direct ? engine::Memory::output : engine::Memory::device);
  if (port.kind != Kind::output) return;
  if (!memory.device->readable) memory.staging = make(engine::Memory::download);
  memory.host_clears =
      port.zero && memory.device->host &&
      port.bytes <= (memory.device->readable ? kLargestHostClear : kLargestUncachedHostClear);
}

engine::Range Frame::range_of(const Slice& slice) const {
  if (slice.storage) return slice.range();
  uint32_t port = slice.port.index;
  return {(port == kFixedValues ? recipe_.fixed_values->buffer : memory_[port].device).get(), slice.offset,
          slice.bytes};
}

engine::Range Frame::whole(uint32_t port) const {
  return {memory_[port].device.get(), 0, round_up(recipe_.ports[port].bytes, 4)};
}

// Memory that no request clears must not show what another buffer held.
void Frame::add_setup(Commands& commands) const {
  for (uint32_t i : ports_) {
    const Port& port = recipe_.ports[i];
    if (port.kind != Kind::input && !port.zero && !memory_[i].device->zeroed)
      add_clear(commands, queue_, whole(i));
  }
}

void Frame::fill_input(uint32_t port, std::span<const std::byte> data) {
  Memory& memory = memory_[port];
  if (!memory.device) return;
  engine::Buffer& buffer = memory.host_side();
  if (!data.empty()) std::memcpy(buffer.host, data.data(), data.size());
  uint64_t end = round_up(data.size(), 4), stale = std::max(end, memory.filled);
  std::memset(buffer.host + data.size(), 0, stale - data.size());
  buffer.mark_written(stale);
  memory.filled = recipe_.ports[port].written ? whole(port).size : end;
}

void Frame::fill_request_values() {
  fill_input(kRequestValues, recipe_.request_values);
  std::byte* host = memory_[kRequestValues].host_side().host;
  for (auto [offset, index] : recipe_.patches)
    std::memcpy(host + offset, &scalars_[index], shader::size_of(recipe_.ports.scalars()[index].type));
  for (const Recipe::LateExtent& late : recipe_.scalar_extents) {
    std::array<uint32_t, 3> workgroups = workgroups_of(recipe_, late, scalars_);
    std::memcpy(host + late.offset, workgroups.data(), sizeof workgroups);
  }
}

void Frame::fill(const RequestValues& values) {
  std::ranges::copy(values.scalars, scalars_.begin());
  if (!recipe_.request_values.empty()) fill_request_values();
  auto input = values.inputs.begin();
  for (uint32_t port : recipe_.ports.inputs()) {
    if (!find(values.buffers, port))
      fill_input(port, *input);
    else
      memory_[port].filled = whole(port).size;
    ++input;
  }
  for (uint32_t port : ports_) {
    Memory& memory = memory_[port];
    if (memory.host_clears) std::memset(memory.device->host, 0, whole(port).size);
    if (recipe_.ports[port].kind == Kind::output)
      memory.returned = find(values.buffers, port) ? 0 : output_bytes(recipe_.ports[port], scalars_);
  }
}

void Frame::add_uploads(Commands& commands, std::span<const GivenBuffer> buffers) const {
  for (uint32_t i : ports_) {
    const Memory& memory = memory_[i];
    engine::Range all = whole(i);
    if (recipe_.ports[i].kind != Kind::input) {
      if (recipe_.ports[i].zero && !memory.host_clears) add_clear(commands, queue_, all);
    } else if (const Slice* given = find(buffers, i)) {
      uint64_t bytes = round_up(given->bytes, 4);
      add_copy(commands, queue_, given->at(given->offset, bytes).range(), {all.buffer, 0, bytes});
      add_clear(commands, queue_, {all.buffer, bytes, all.size - bytes});
    } else if (memory.staging) {
      add_copy(commands, queue_, {memory.staging.get(), 0, all.size}, all);
    }
  }
}

uint64_t Frame::downloaded_bytes(uint32_t port) const {
  if (!memory_[port].staging) return 0;
  if (!recipe_.ports[port].length) return whole(port).size;
  return std::min(std::bit_ceil(std::max(memory_[port].returned, kSmallestCutDownload)), whole(port).size);
}

void Frame::add_downloads(Commands& commands, std::span<const GivenBuffer> buffers) const {
  if (!recipe_.guarded_extents.empty()) add_guard_download(commands);
  for (uint32_t i : recipe_.ports.outputs()) {
    const Slice* given = find(buffers, i);
    uint64_t bytes = given ? round_up(given->bytes, 4) : downloaded_bytes(i);
    engine::Range to =
        given ? given->at(given->offset, bytes).range() : engine::Range{memory_[i].staging.get(), 0, bytes};
    add_copy(commands, queue_, {memory_[i].device.get(), 0, bytes}, to);
  }
}

void Frame::add_guard_download(Commands& commands) const {
  uint64_t bytes = downloaded_bytes(kGuards);
  add_copy(commands, queue_, {memory_[kGuards].device.get(), 0, bytes},
           {memory_[kGuards].staging.get(), 0, bytes});
}

void Frame::describe_downloads(std::vector<uint64_t>& key) const {
  for (uint32_t i : recipe_.ports.outputs()) {
    if (recipe_.ports[i].length && memory_[i].staging) key.push_back(downloaded_bytes(i));
  }
}

bool Frame::has_stopped(const Loop& loop) const {
  LoopState state;
  std::memcpy(&state, memory_[kGuards].host_side().read() + loop.state, sizeof state);
  return state.stopped;
}

void Frame::check_guards() const {
  // Where nothing executes, no guard has written its report.
  if (recipe_.guarded_extents.empty() || !queue_.executes) return;
  const std::byte* guards = memory_[kGuards].host_side().read();
  for (const auto& [step, extent, offset] : recipe_.guarded_extents) {
    GuardedCount count;
    std::memcpy(&count, guards + offset, sizeof count);
    if (!count.refused) continue;
    try {
      workgroups_for(*recipe_.steps[step].kernel, extent.threads,
                     {count.counts[0], count.counts[1], count.counts[2]});
    } catch (const Error& error) {
      fail(error.kind, "The dispatch ", quote(recipe_.steps[step].label), " did not run, for its ",
           extent.name(), " buffer asked too much. ", error.what());
    }
  }
}

std::span<const std::byte> Frame::output(uint32_t port) const {
  const Memory& memory = memory_[port];
  return {memory.returned ? memory.host_side().read() : nullptr, memory.returned};
}

}  // namespace gpulane
