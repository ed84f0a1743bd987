#include "runtime/graph/recorder.h"

#include <bit>
#include <cstring>

#include "base/numbers.h"
#include "runtime/graph/guards.h"
#include "shader/numbers.h"

namespace gpulane {
namespace {

using Kind = Port::Kind;

std::atomic<uint64_t> last_id = 0;

// The words of a buffer from the last place where it can be bound, and the index of the slice's first among
// them.
std::pair<Slice, uint32_t> bindable(const Slice& slice, const Limits& limits) {
  uint64_t start = round_down(slice.offset, limits.storage_alignment_bytes);
  return {slice.at(start, slice.end() - start), static_cast<uint32_t>((slice.offset - start) / 4)};
}

}  // namespace

Recorder::Recorder(std::shared_ptr<DeviceContext> device, bool single_use)
    : id(++last_id), device_(std::move(device)), single_use_(single_use) {
  device_->queue->state.check();
}

// Calls `compile` without the lock, with whether a loop is being recorded, and returns while that still
// holds.
template <class Compile>
auto Recorder::compile_then_lock(Lock& lock, Compile compile) {
  device_->queue->state.check();
  for (lock = Lock(mutex_);;) {
    bool was_in_loop = in_loop();
    lock.unlock();
    auto result = compile(was_in_loop);
    lock.lock();
    if (was_in_loop == in_loop()) return result;
  }
}

void Recorder::check_integer(uint32_t scalar, std::string_view use) const {
  const auto& [name, type] = recipe_.ports.scalars()[scalar];
  if (shader::is_float(type))
    fail(ErrorKind::argument, use, " is the ", name_of(type), " scalar ", quote(name),
         "; expected one of integers.");
}

Slice Recorder::new_port(Port port) {
  port.region = region_;
  bool each_round = in_loop() && port.kind == Kind::scratch && port.zero;
  uint64_t bytes = port.bytes;
  uint32_t index = recipe_.ports.add(std::move(port));
  if (each_round) unzeroed_.insert(index);
  return Slice::of(PortRef{id, index, bytes});
}

Slice Recorder::add_port(Port port) {
  device_->queue->state.check();
  device_->transfers.check_buffer_size(port.bytes);
  Lock lock(mutex_);
  if (!port.length) return new_port(std::move(port));
  check_integer(*port.length, "length");
  if (port.shape.empty()) fail(ErrorKind::argument, "An output of shape () has no axis to cut to a length.");
  Recipe::Limit limit{
      {*port.length}, port.shape[0], concat("It is the length of the output ", quote(port.name), ".")};
  Slice slice = new_port(std::move(port));
  recipe_.limits.push_back(std::move(limit));
  return slice;
}

shader::Placeholder Recorder::add_scalar(ScalarPort scalar, std::optional<uint64_t> most) {
  device_->queue->state.check();
  if (most && shader::is_float(scalar.type))
    fail(ErrorKind::argument, "The scalar ", quote(scalar.name), " is ", name_of(scalar.type),
         ", but max is for integers.");
  Lock lock(mutex_);
  uint32_t index = recipe_.ports.add_scalar(scalar);
  if (most)
    recipe_.limits.push_back(
        {{index}, scalar_limits_[index] = *most, "That is the max that it was declared with."});
  return {index, scalar.type, std::move(scalar.name)};
}

void Recorder::add_limit(Recipe::Limit limit) {
  Lock lock(mutex_);
  for (uint32_t scalar : limit.scalars) check_integer(scalar, "A number with a limit");
  auto same = [&](const Recipe::Limit& other) {
    return other.scalars == limit.scalars && other.most == limit.most;
  };
  if (std::ranges::none_of(recipe_.limits, same)) recipe_.limits.push_back(std::move(limit));
}

void Recorder::add_marker() {
  device_->queue->state.check();
  Lock lock(mutex_);
  ++section_;
}

Slice Recorder::extend(HiddenPort port, uint64_t bytes) {
  uint64_t& size = recipe_.ports[port].bytes;
  uint64_t offset = round_up(size, binding_alignment(device_->queue->adapter.limits));
  device_->transfers.check_buffer_size(offset + bytes);
  if (port == kFixedValues) fixed_values_.resize(offset + bytes);
  if (port == kRequestValues) recipe_.request_values.resize(offset + bytes);
  size = offset + bytes;
  return hidden(port, offset, bytes);
}

// Equal values share their place, so a graph that uses one scalar a thousand times writes it once.
Slice Recorder::place_value(std::vector<std::byte> bytes, std::vector<shader::Patch> patches) {
  Slice& slice = placed_[{std::string(reinterpret_cast<const char*>(bytes.data()), bytes.size()), patches}];
  if (slice) return slice;
  bool fixed = patches.empty() && !single_use_;
  slice = extend(fixed ? kFixedValues : kRequestValues, bytes.size());
  std::ranges::copy(bytes, (fixed ? fixed_values_ : recipe_.request_values).data() + slice.offset);
  for (auto [offset, index] : patches) recipe_.patches.push_back({slice.offset + offset, index});
  return slice;
}

Slice Recorder::place_stand_in(uint64_t bytes) { return new_port({.bytes = bytes, .zero = true}); }

void Recorder::append(Step step, std::string label, Role role) {
  if (!unzeroed_.empty()) zero_round_scratch(step);
  step.for_each_access([&](const Slice& slice, bool write) {
    if (!slice.storage && write) recipe_.ports[slice.port.index].written = true;
  });
  const Limits& limits = device_->queue->adapter.limits;
  for (size_t i = 0; step.kernel && i < step.bindings.size(); ++i) {
    if (step.bindings[i].storage) continue;
    bool uniform = step.kernel->signature().bindings[i].space == shader::Space::uniform;
    uint32_t& alignment = recipe_.ports[step.bindings[i].port.index].alignment;
    alignment =
        std::max(alignment, uniform ? limits.uniform_alignment_bytes : limits.storage_alignment_bytes);
  }
  recipe_.steps.push_back(
      {std::move(step), std::move(label), role, recipe_.dispatch_count, section_, region_});
}

void Recorder::append(const ByteOperation& operation) {
  for (Step& step : operation.steps(*this)) append(std::move(step), operation.name(), Role::transfer);
}

// Scratch that is declared in a loop starts each round as zeros.
void Recorder::zero_round_scratch(const Step& step) {
  step.for_each_access([&](const Slice& slice, bool) {
    if (slice.storage || !unzeroed_.erase(slice.port.index)) return;
    append(ByteOperation::zero(*device_->queue, Slice::of(slice.port), fill_kernel_));
    ++section_;
  });
}

Step Recorder::guard_for(Step& step, const Extent& extent, std::shared_ptr<const Kernel> kernel) {
  const Slice& given = extent.buffer->slice;
  auto [words, first] = bindable(given, device_->queue->adapter.limits);
  std::array<uint32_t, 3> size{1, 1, 1};
  if (extent.threads) size = step.kernel->signature().workgroup_size;
  CountRule rule{size, first, most_workgroups(*step.kernel), static_cast<uint32_t>(given.bytes / 4)};
  Step guard{std::move(kernel),
             {words, extend(kGuards, sizeof(GuardedCount)),
              place_words(*this, std::bit_cast<std::array<uint32_t, 8>>(rule))},
             {},
             {1, 1, 1}};
  if (in_loop()) guard.bindings.push_back(hidden(kGuards, recipe_.loops.back().state, sizeof(LoopState)));
  step.indirect = hidden(kGuards, guard.bindings[1].offset, 12);
  return guard;
}

// Dispatches with the same extent share their counts, so a request computes them once. `step` is the next
// one.
Slice Recorder::counts_for(const Step& step, const Extent& extent) {
  std::array<uint32_t, 3> scalars{};
  for (size_t axis = 0; axis < 3; ++axis)
    scalars[axis] = extent.scalars[axis] ? extent.scalars[axis]->index + 1 : 0;
  ExtentKey key{extent.threads, extent.counts, scalars, step.kernel->signature().workgroup_size};
  auto known = extent_offsets_.find(key);
  if (known == extent_offsets_.end()) {
    known = extent_offsets_.emplace(key, extend(kRequestValues, 12).offset).first;
    recipe_.scalar_extents.push_back({static_cast<uint32_t>(recipe_.steps.size()), extent, known->second});
  }
  return hidden(kRequestValues, known->second, 12);
}

void Recorder::dispatch(const Call& call, std::optional<std::string> label) {
  Lock lock;
  std::shared_ptr<const Kernel> guard = compile_then_lock(lock, [&](bool in_loop) {
    return call.extent.buffer ? count_guard(*device_->kernels, in_loop) : nullptr;
  });
  Step step = make_step(call, *device_->queue, id, *this);
  if (!label) label = call.kernel->label;
  zero_round_scratch(step);
  if (guard) {
    append(guard_for(step, call.extent, std::move(guard)), *label, Role::count_guard);
    recipe_.guarded_extents.push_back(
        {static_cast<uint32_t>(recipe_.steps.size()), {call.extent.threads}, step.indirect.offset});
  } else if (call.extent.per_request()) {
    step.indirect = counts_for(step, call.extent);
  }
  append(std::move(step), std::move(*label), Role::dispatch);
  ++recipe_.dispatch_count;
}

void Recorder::copy(const Slice& from, const Slice& to) {
  Lock lock;
  append(compile_then_lock(lock, [&](bool in_loop) {
    return ByteOperation::copy(*device_->kernels, *device_->queue, id, from, to, in_loop);
  }));
}

void Recorder::fill(const Slice& to, std::span<const std::byte> item) {
  Lock lock;
  append(compile_then_lock(lock, [&](bool in_loop) {
    return ByteOperation::fill(*device_->kernels, *device_->queue, id, to, item, in_loop);
  }));
}

void Recorder::begin_loop(std::optional<uint64_t> count, std::optional<uint32_t> scalar,
                          const std::optional<View>& flag) {
  const Queue& queue = *device_->queue;
  if (flag) {
    if (const char* problem = ownership_problem(flag->slice, queue, id, false))
      fail(ErrorKind::argument, "while_ ", problem, ".");
    if (!holds_words(*flag) || flag->slice.bytes != 4) {
      fail(ErrorKind::argument, "while_ is a buffer of ",
           flag->slice.bytes / std::max<uint64_t>(flag->item->size, 1), " ", flag->item->name,
           "; expected one uint32, at a multiple of 4 bytes.");
    }
  }
  Lock lock;
  auto [guard, filler] = compile_then_lock(lock, [&](bool) {
    return std::pair(loop_guard(*device_->kernels), ByteOperation::fill_kernel(*device_->kernels));
  });
  if (in_loop()) {
    fail(ErrorKind::unsupported,
         "A repeat cannot be nested in another. Write the inner loop out with a Python loop, or put it in a "
         "kernel.");
  }
  if (scalar) {
    const auto& [name, type] = recipe_.ports.scalars()[*scalar];
    if (type != shader::Scalar::u32 && type != shader::Scalar::i32)
      fail(ErrorKind::argument, "The count is the ", name_of(type), " scalar ", quote(name),
           "; expected one of uint32 or int32.");
    if (!count && !scalar_limits_.contains(*scalar)) {
      fail(ErrorKind::argument, "The count is the scalar ", quote(name),
           ", which has no limit. Give max= to scalar() or to repeat().");
    }
    if (!count) count = scalar_limits_[*scalar];
  }
  if (*count > kMostRounds)
    fail(ErrorKind::argument, "A repeat of up to ", *count, " rounds is above the limit of ", kMostRounds,
         ".");
  if (scalar) recipe_.limits.push_back({{*scalar}, *count, "It is the count of a repeat."});

  const uint32_t always[] = {1};
  flag_ = flag ? flag->slice : place_words(*this, always);
  recipe_.loops.push_back(
      {static_cast<uint32_t>(*count), scalar, flag.has_value(), extend(kGuards, sizeof(LoopState)).offset});
  fill_kernel_ = filler;
  ++region_;
  loop_guard_ = recipe_.steps.size();
  recipe_.steps.push_back({{guard}, "repeat", Role::loop_guard, recipe_.dispatch_count, ++section_, region_});
}

void Recorder::end_loop() {
  Lock lock(mutex_);
  if (!in_loop()) fail(ErrorKind::argument, "No repeat is being recorded.");
  switch_body_by_guard();
  flag_ = {};
  unzeroed_.clear();
  ++region_;
  ++section_;
}

// Makes the body's steps take their workgroup counts from the loop's guard, and completes that.
void Recorder::switch_body_by_guard() {
  // Where a step's counts come from now: its own numbers, or a place in kRequestValues. Equal ones share an
  // entry.
  using Source = std::pair<std::array<uint32_t, 3>, std::optional<uint64_t>>;
  std::map<Source, uint64_t> entries;
  std::vector<std::pair<Step*, uint64_t>> switched;
  for (RecordedStep& step : std::span(recipe_.steps).subspan(loop_guard_ + 1)) {
    bool has_own_guard =
        step.role == Role::count_guard || (step.indirect && step.indirect.port.index == kGuards);
    if (step.runs_nothing() || has_own_guard) continue;
    Source source = step.indirect ? Source{{}, step.indirect.offset} : Source{step.workgroups, std::nullopt};
    switched.emplace_back(&step, entries.try_emplace(source, 12 * entries.size()).first->second);
  }
  const Loop& loop = recipe_.loops.back();
  Slice counts = extend(kGuards, 12 * std::max<size_t>(entries.size(), 1));
  Slice table = extend(kRequestValues, 4 * kLoopTableHeader + counts.bytes);
  auto [flag_words, flag_index] = bindable(flag_, device_->queue->adapter.limits);
  const uint32_t header[kLoopTableHeader] = {loop.count, flag_index};
  std::memcpy(&recipe_.request_values[table.offset], header, sizeof header);
  if (loop.scalar) recipe_.patches.push_back({table.offset, *loop.scalar});
  std::vector<Recipe::LateExtent> added;
  for (const auto& [source, entry] : entries) {
    uint64_t offset = table.offset + sizeof header + entry;
    std::memcpy(&recipe_.request_values[offset], source.first.data(), 12);
    if (!source.second) continue;
    Recipe::LateExtent late =
        *std::ranges::lower_bound(recipe_.scalar_extents, *source.second, {}, &Recipe::LateExtent::offset);
    late.offset = offset;
    added.push_back(std::move(late));
  }
  std::ranges::sort(added, {}, &Recipe::LateExtent::offset);
  recipe_.scalar_extents.insert(recipe_.scalar_extents.end(), added.begin(), added.end());
  for (auto [step, entry] : switched) step->indirect = hidden(kGuards, counts.offset + entry, 12);

  RecordedStep& guard = recipe_.steps[loop_guard_];
  guard.bindings = {hidden(kGuards, loop.state, sizeof(LoopState)), counts, table, flag_words};
  guard.workgroups = {1, 1, 1};
  if (!flag_.storage) {
    uint32_t& alignment = recipe_.ports[flag_.port.index].alignment;
    alignment = std::max(alignment, device_->queue->adapter.limits.storage_alignment_bytes);
  }
}

std::shared_ptr<Graph> Recorder::build(const GraphOptions& options) {
  device_->queue->state.check();
  Lock lock(mutex_);
  if (in_loop())
    fail(ErrorKind::argument, "A graph cannot be built inside a repeat. Call build() after its with block.");
  Recipe recipe = recipe_;
  std::vector<std::byte> values = fixed_values_;
  lock.unlock();
  if (!values.empty()) recipe.fixed_values = device_->transfers.upload(values, Purpose::graph).storage;
  return Graph::build(device_, std::move(recipe), options);
}

}  // namespace gpulane
