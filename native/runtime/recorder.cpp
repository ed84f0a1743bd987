#include "runtime/recorder.h"

#include "base/numbers.h"

namespace gpulane {
namespace {

using Kind = Port::Kind;

// Drivers may hang or crash on counts above their limit, so counts from the GPU go through this.
constexpr const char* kGuardSource = R"(
struct Rule { size: vec3u, first: u32, limit: vec3u, axes: u32 }
@group(0) @binding(0) var<storage, read> given: array<u32>;
@group(0) @binding(1) var<storage, read_write> guarded: array<u32, 7>;
@group(0) @binding(2) var<uniform> rule: Rule;

@compute @workgroup_size(1)
fn guard_counts() {
  var counts = vec3u(1);
  for (var axis = 0u; axis < rule.axes; axis++) { counts[axis] = given[rule.first + axis]; }
  let workgroups = counts / rule.size + vec3u(counts % rule.size != vec3u(0));
  let refused = any(workgroups > rule.limit);
  let run = select(workgroups, vec3u(0), refused);
  guarded = array(run.x, run.y, run.z, u32(refused), counts.x, counts.y, counts.z);
}
)";

std::atomic<uint64_t> last_id = 0;

}  // namespace

Recorder::Recorder(std::shared_ptr<Device> device) : id(++last_id), device_(std::move(device)) {
  device_->queue->check();
  hidden_ = {new_port({Kind::scratch}), new_port({Kind::input}), new_port({Kind::output})};
}

std::shared_ptr<Storage> Recorder::new_port(Port port) {
  recipe_.ports.push_back(port);
  auto index = static_cast<uint32_t>(recipe_.ports.size() - 1);
  return std::make_shared<Storage>(Storage{device_->queue, port.bytes, {}, id, index});
}

Slice Recorder::add_port(Kind kind, uint64_t bytes, bool zero) {
  device_->queue->check();
  device_->check_buffer_size(bytes);
  std::lock_guard lock(mutex_);
  return {new_port({kind, bytes, zero}), 0, bytes};
}

shader::Placeholder Recorder::add_scalar(std::string name, shader::Scalar type) {
  device_->queue->check();
  std::lock_guard lock(mutex_);
  recipe_.scalars.push_back({name, type});
  return {static_cast<uint32_t>(recipe_.scalars.size() - 1), type, std::move(name)};
}

void Recorder::add_marker() {
  device_->queue->check();
  std::lock_guard lock(mutex_);
  ++section_;
}

Slice Recorder::extend(HiddenPort port, uint64_t bytes) {
  const Limits& limits = device_->queue->adapter.limits;
  uint64_t& size = recipe_.ports[port].bytes;
  uint64_t offset = round_up(size, std::max(limits.storage_alignment_bytes, limits.uniform_alignment_bytes));
  device_->check_buffer_size(offset + bytes);
  if (port == kFixedValues) fixed_values_.resize(offset + bytes);
  if (port == kRequestValues) recipe_.request_values.resize(offset + bytes);
  size = offset + bytes;
  return {hidden_[port], offset, bytes};
}

// Equal values share their place, so a graph that uses one scalar a thousand times writes it once.
Slice Recorder::place_value(std::vector<std::byte> bytes, std::vector<shader::Patch> patches) {
  Slice& slice = placed_[{std::string(reinterpret_cast<const char*>(bytes.data()), bytes.size()), patches}];
  if (slice.storage) return slice;
  slice = extend(patches.empty() ? kFixedValues : kRequestValues, bytes.size());
  std::ranges::copy(bytes, (patches.empty() ? fixed_values_ : recipe_.request_values).data() + slice.offset);
  for (auto [offset, index] : patches) recipe_.patches.push_back({slice.offset + offset, index});
  return slice;
}

Slice Recorder::place_stand_in(uint64_t bytes) { return {new_port({Kind::scratch, bytes, true}), 0, bytes}; }

RecordedStep Recorder::guard_for(RecordedStep& step, const Extent& extent) {
  const Limits& limits = device_->queue->adapter.limits;
  const Slice& given = extent.buffer->slice;
  uint64_t start = round_down(given.offset, limits.storage_alignment_bytes);
  std::array<uint32_t, 3> size{1, 1, 1};
  if (extent.threads) size = step.kernel->signature().workgroup_size;
  std::array<uint32_t, 3> limit = most_workgroups(*step.kernel);
  const uint32_t rule[8] = {size[0],  size[1],  size[2],  static_cast<uint32_t>((given.offset - start) / 4),
                            limit[0], limit[1], limit[2], static_cast<uint32_t>(given.bytes / 4)};
  auto rule_bytes = std::as_bytes(std::span(rule));

  RecordedStep guard{
      {device_->kernel({.code = kGuardSource})}, step.label, step.dispatch, step.section, true};
  guard.bindings = {{given.storage, start, given.offset + given.bytes - start},
                    extend(kGuardedCounts, sizeof(GuardedCount)),
                    place_value({rule_bytes.begin(), rule_bytes.end()}, {})};
  guard.workgroups = {1, 1, 1};
  step.indirect = {hidden_[kGuardedCounts], guard.bindings[1].offset, 12};
  return guard;
}

void Recorder::dispatch(const Call& call, std::optional<std::string> label) {
  device_->queue->check();
  std::lock_guard lock(mutex_);
  RecordedStep step{make_step(call, *device_->queue, id, *this), label.value_or(call.kernel->label),
                    recipe_.dispatch_count, section_};
  Recipe::LateExtent late{static_cast<uint32_t>(recipe_.steps.size()), call.extent};
  if (std::exchange(late.extent.buffer, std::nullopt)) {
    recipe_.steps.push_back(guard_for(step, call.extent));
    ++late.step;
    recipe_.guarded_extents.push_back(late);
  } else if (call.extent.per_request()) {
    // Dispatches with the same extent share their counts, so a request computes them once.
    auto same = std::ranges::find_if(recipe_.scalar_extents, [&](const Recipe::LateExtent& other) {
      auto index = [](const auto& scalar) { return scalar ? scalar->index + 1 : 0; };
      return other.extent.threads == late.extent.threads && other.extent.counts == late.extent.counts &&
             std::ranges::equal(other.extent.scalars, late.extent.scalars, {}, index, index) &&
             recipe_.steps[other.step].kernel->signature().workgroup_size ==
                 step.kernel->signature().workgroup_size;
    });
    bool known = same != recipe_.scalar_extents.end();
    step.indirect = known ? recipe_.steps[same->step].indirect : extend(kRequestValues, 12);
    if (!known) recipe_.scalar_extents.push_back(late);
  }
  const auto& bindings = step.kernel->signature().bindings;
  for (size_t i = 0; i < bindings.size(); ++i) {
    const Storage& storage = *step.bindings[i].storage;
    if (storage.recorder && bindings[i].writable) recipe_.ports[storage.port].written = true;
  }
  recipe_.steps.push_back(std::move(step));
  ++recipe_.dispatch_count;
}

std::shared_ptr<Graph> Recorder::build(Barriers barriers, uint32_t max_in_flight) {
  return device_->queue->use([&] {
    std::unique_lock lock(mutex_);
    Recipe recipe = recipe_;
    std::vector<std::byte> values = fixed_values_;
    lock.unlock();
    if (!values.empty()) recipe.fixed_values = device_->create(values.size(), values, Purpose::graph).storage;
    return std::make_shared<Graph>(device_->queue, device_->transfers, std::move(recipe), barriers,
                                   max_in_flight);
  });
}

}  // namespace gpulane
