#include "engines/dawn/program.h"

#include <bit>

#include "base/numbers.h"
#include "engines/host_room.h"
#include "engines/wgsl_program.h"

namespace gpulane::engine::dawn {
namespace {

constexpr uint32_t kTimersPerSet = 2048;  // a query set holds 4096 timestamps
constexpr uint32_t kNoQuery = UINT32_MAX;
constexpr uint64_t kTimerBytes = 2 * sizeof(uint64_t);

}  // namespace

std::string DawnPipeline::native_code() { return compiler_.native_code(wgsl_program(*source)); }

DawnProgram::DawnProgram(Context& context, std::span<const Command> commands) : context_(context) {
  bool pass_open = false;
  auto pass = [&]() -> Pass& {
    if (!pass_open || !std::holds_alternative<Pass>(steps_.back())) steps_.emplace_back(Pass{});
    pass_open = true;
    return std::get<Pass>(steps_.back());
  };
  for (const Command& command : commands) {
    if (auto* dispatch = std::get_if<Dispatch>(&command)) {
      pass().launches.push_back(prepare(*dispatch));
    } else if (auto* copy = std::get_if<Copy>(&command)) {
      add_copy(*copy);
    } else if (auto* clear = std::get_if<Clear>(&command)) {
      steps_.emplace_back(*clear);
      note_use(clear->range.buffer);
    } else if (auto* barrier = std::get_if<Barrier>(&command)) {
      // Dawn finds hazards itself. A new pass is the nearest thing to a barrier on request.
      if (barrier->asked) pass_open = false;
    } else if (std::holds_alternative<BeginTimer>(command)) {
      pass_open = false;
      pass().begins = timer_count_;
    } else {
      pass().ends = timer_count_++;
      pass_open = false;
    }
  }
  if (timer_count_) create_timers();
  context_.device.check();
}

void DawnProgram::add_copy(const Copy& copy) {
  note_use(copy.from.buffer);
  note_use(copy.to.buffer);
  if (copy.from.buffer != copy.to.buffer) return steps_.push_back(copy);
  // WebGPU cannot copy within one buffer.
  if (detours_.empty() || detours_.back()->size < copy.from.size)
    detours_.push_back(
        std::make_unique<DawnBuffer>(context_, std::bit_ceil(round_up(copy.from.size, 16)), Memory::device));
  Range detour{detours_.back().get(), 0, copy.from.size};
  steps_.push_back(Copy{copy.from, detour});
  steps_.push_back(Copy{detour, copy.to});
}

void DawnProgram::note_use(Buffer* buffer) {
  auto* used = static_cast<DawnBuffer*>(buffer);
  if (used && used->shared_with_host()) host_buffers_.insert(used);
}

DawnProgram::Launch DawnProgram::prepare(const Dispatch& dispatch) {
  const auto& pipeline = static_cast<const DawnPipeline&>(*dispatch.pipeline);
  const auto& bindings = pipeline.source->signature.bindings;
  Launch launch{
      pipeline.objects.handle.get(), {}, dispatch.immediate, dispatch.workgroups, dispatch.indirect};
  note_use(dispatch.indirect.buffer);
  for (size_t first = 0, last; first < bindings.size(); first = last) {
    uint32_t group = bindings[first].group;
    std::vector<WGPUBindGroupEntry> entries;
    for (last = first; last < bindings.size() && bindings[last].group == group; ++last) {
      const Range& range = dispatch.bindings[last];
      entries.push_back({nullptr, bindings[last].binding, handle_of(range.buffer), range.offset, range.size});
      note_use(range.buffer);
      if (bindings[last].writable) last_written_ = range;
    }
    WGPUBindGroupLayout layout = pipeline.objects.groups[group].get();
    auto& made = groups_[{layout, {dispatch.bindings.begin() + first, dispatch.bindings.begin() + last}}];
    WGPUBindGroupDescriptor descriptor{nullptr, {}, layout, entries.size(), entries.data()};
    if (!made) {
      check_room_for_sets(context_.device.adapter(), 1);
      made.reset(wgpu.DeviceCreateBindGroup(context_.device.handle(), &descriptor));
    }
    launch.groups[group] = made.get();
  }
  return launch;
}

void DawnProgram::create_timers() {
  for (uint32_t first = 0; first < timer_count_; first += kTimersPerSet) {
    WGPUQuerySetDescriptor descriptor{
        nullptr, {}, WGPUQueryType_Timestamp, 2 * std::min(kTimersPerSet, timer_count_ - first)};
    queries_.emplace_back(wgpu.DeviceCreateQuerySet(context_.device.handle(), &descriptor));
  }
  resolved_ = std::make_unique<DawnBuffer>(context_, timer_count_ * kTimerBytes, Memory::device);
  ticks_ = std::make_unique<DawnBuffer>(context_, timer_count_ * kTimerBytes, Memory::download);
}

void DawnProgram::encode(WGPUCommandEncoder encoder, const Pass& pass, bool timed) {
  WGPUComputePassDescriptor descriptor{};
  WGPUPassTimestampWrites writes{};
  if (timed && (pass.begins || pass.ends)) {
    uint32_t timer = pass.begins ? *pass.begins : *pass.ends;
    uint32_t query = timer % kTimersPerSet * 2;
    writes = {nullptr, queries_[timer / kTimersPerSet].get(), pass.begins ? query : kNoQuery,
              pass.ends ? query + 1 : kNoQuery};
    descriptor.timestampWrites = &writes;
  }
  DawnPtr<WGPUComputePassEncoder> owner(wgpu.CommandEncoderBeginComputePass(encoder, &descriptor));
  WGPUComputePassEncoder out = owner.get();
  WGPUComputePipeline pipeline = nullptr;
  std::array<WGPUBindGroup, 4> groups{};
  for (const Launch& launch : pass.launches) {
    if (launch.pipeline != pipeline) wgpu.ComputePassEncoderSetPipeline(out, pipeline = launch.pipeline);
    for (uint32_t i = 0; i < groups.size(); ++i) {
      if (launch.groups[i] != groups[i])
        wgpu.ComputePassEncoderSetBindGroup(out, i, groups[i] = launch.groups[i], 0, nullptr);
    }
    if (!launch.immediate.empty())
      wgpu.ComputePassEncoderSetImmediates(out, 0, launch.immediate.data(), launch.immediate.size());
    if (launch.indirect.buffer) {
      wgpu.ComputePassEncoderDispatchWorkgroupsIndirect(out, handle_of(launch.indirect.buffer),
                                                        launch.indirect.offset);
    } else {
      wgpu.ComputePassEncoderDispatchWorkgroups(out, launch.workgroups[0], launch.workgroups[1],
                                                launch.workgroups[2]);
    }
  }
  wgpu.ComputePassEncoderEnd(out);
}

void DawnProgram::submit(bool timed, Receipt& receipt) {
  timed_ = timed = timed && timer_count_;
  for (DawnBuffer* buffer : host_buffers_) buffer->give_to_gpu();

  DawnPtr<WGPUCommandEncoder> owner(wgpu.DeviceCreateCommandEncoder(context_.device.handle(), nullptr));
  WGPUCommandEncoder encoder = owner.get();
  for (const auto& step : steps_) {
    if (auto* pass = std::get_if<Pass>(&step)) {
      encode(encoder, *pass, timed);
    } else if (auto* copy = std::get_if<Copy>(&step)) {
      wgpu.CommandEncoderCopyBufferToBuffer(encoder, handle_of(copy->from.buffer), copy->from.offset,
                                            handle_of(copy->to.buffer), copy->to.offset, copy->from.size);
    } else {
      const Range& range = std::get<Clear>(step).range;
      wgpu.CommandEncoderClearBuffer(encoder, handle_of(range.buffer), range.offset, range.size);
    }
  }
  if (timed) {
    ticks_->give_to_gpu();
    for (uint32_t first = 0; first < timer_count_; first += kTimersPerSet) {
      wgpu.CommandEncoderResolveQuerySet(encoder, queries_[first / kTimersPerSet].get(), 0,
                                         2 * std::min(kTimersPerSet, timer_count_ - first),
                                         resolved_->handle(), first * kTimerBytes);
    }
    wgpu.CommandEncoderCopyBufferToBuffer(encoder, resolved_->handle(), 0, ticks_->handle(), 0, ticks_->size);
  }
  receipt.encode(encoder, last_written_);
  DawnPtr<WGPUCommandBuffer> finished(wgpu.CommandEncoderFinish(encoder, nullptr));
  WGPUCommandBuffer commands = finished.get();
  wgpu.QueueSubmit(context_.queue.get(), 1, &commands);
  context_.device.check();

  for (DawnBuffer* buffer : host_buffers_) buffer->start_mapping();
  if (timed) ticks_->start_mapping();
  receipt.start_mapping();
}

void DawnProgram::finish(Receipt& receipt) {
  for (DawnBuffer* buffer : host_buffers_) buffer->finish_mapping();
  if (timed_) ticks_->finish_mapping();
  ran_to_end_ = receipt.was_written();
}

void DawnProgram::read_timers(std::vector<Interval>& intervals) {
  intervals.clear();
  if (!timed_) return;
  const auto* ns = reinterpret_cast<const uint64_t*>(ticks_->read());
  // WebGPU allows a later timestamp to be the smaller one, as when the GPU's clock is reset.
  auto between = [](uint64_t from, uint64_t to) {
    return to > from ? static_cast<double>(to - from) * 1e-9 : 0.0;
  };
  for (size_t i = 0; i < 2 * timer_count_; i += 2)
    intervals.push_back({between(ns[0], ns[i]), between(ns[i], ns[i + 1])});
}

}  // namespace gpulane::engine::dawn
