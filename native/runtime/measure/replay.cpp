#include "runtime/measure/replay.h"

namespace gpulane {
namespace {

using Role = RecordedStep::Role;

constexpr size_t kMostPrograms = 4;
// A replay's loops are written out, so that the host takes no part in what is timed.
constexpr size_t kMostSteps = 1 << 18;

// One submission of a program that is kept.
class ProgramJob final : public Job {
 public:
  ProgramJob(engine::Program& program, bool timed, std::array<std::shared_ptr<const void>, 2> resources)
      : program_(program), timed_(timed), resources_(std::move(resources)) {}

 private:
  std::optional<Piece> prepare(const Turn&) override { return Piece{{&program_, {}, timed_}}; }
  void release(Serial) noexcept override { resources_ = {}; }

  engine::Program& program_;
  const bool timed_;
  std::array<std::shared_ptr<const void>, 2> resources_;
};

RecordedStep with_parameters(RecordedStep step, const Recipe& recipe, std::span<const GivenBuffer> buffers) {
  auto resolve = [&](Slice& slice) {
    if (slice.storage || recipe.ports[slice.port.index].kind != Port::Kind::parameter) return;
    const Slice& given = std::ranges::find(buffers, slice.port.index, &GivenBuffer::port)->slice;
    slice = given.at(given.offset + slice.offset, slice.bytes);
  };
  std::ranges::for_each(step.bindings, resolve);
  if (step.exactly) std::ranges::for_each(*step.exactly, resolve);
  return step;
}

// The steps of one request, in order.
std::vector<RecordedStep> write_out(const Recipe& recipe, const RequestValues& values) {
  std::vector<RecordedStep> steps;
  uint32_t region = 0;
  for (auto first = recipe.steps.begin(), last = first; first != recipe.steps.end(); first = last) {
    last = std::find_if(first, recipe.steps.end(),
                        [&](const RecordedStep& step) { return step.region != first->region; });
    uint64_t rounds = is_loop(first->region) ? recipe.loops[first->region / 2].rounds(values.scalars) : 1;
    if (rounds > 1 && steps.size() + rounds * static_cast<uint64_t>(last - first) > kMostSteps) {
      fail(ErrorKind::argument, "A repeat of ", rounds, " rounds is too long to time: a replay may have ",
           kMostSteps, " steps. Time it with a smaller count.");
    }
    for (uint64_t round = 0; round < rounds; ++round, ++region) {
      for (const RecordedStep& step : std::span(first, last))
        steps.emplace_back(with_parameters(step, recipe, values.buffers)).region = region;
    }
  }
  return steps;
}

// Every step for the whole graph. Otherwise the first round of each dispatch that is named, with its guard.
std::vector<uint32_t> choose(std::span<const RecordedStep> steps, const Recipe& recipe,
                             std::span<const uint32_t> only) {
  std::set<uint32_t> left(only.begin(), only.end());
  bool whole = left.size() == recipe.dispatch_count;
  std::vector<uint32_t> chosen;
  for (uint32_t i = 0; i < steps.size(); ++i) {
    const RecordedStep& step = steps[i];
    bool named = step.role == Role::dispatch ? left.erase(step.dispatch)
                                             : step.role == Role::count_guard && left.contains(step.dispatch);
    if (whole || named) chosen.push_back(i);
  }
  if (left.size() == only.size()) fail(ErrorKind::argument, "There is no dispatch to time.");
  return chosen;
}

}  // namespace

Replay::Replay(std::shared_ptr<const Graph> graph, const RequestValues& values, std::vector<uint32_t> only,
               const Rotation& rotation)
    : device_(*graph->device),
      shared_(std::make_shared<Shared>(Shared{graph, values.buffers})),
      only_(std::move(only)) {
  const Recipe& recipe = graph->recipe;
  graph->checker.check_scalars(values.scalars);
  graph->checker.check_buffers(values.buffers, values.scalars);
  std::ranges::sort(only_);
  only_.erase(std::ranges::unique(only_).begin(), only_.end());
  std::vector<RecordedStep> steps = write_out(recipe, values);
  std::vector<uint32_t> chosen = choose(steps, recipe, only_);
  for (uint32_t index : chosen) steps_.push_back(steps[index]);

  // It only reads the caller's buffers. Its own jobs keep their order.
  Uses uses = graph->uses();
  for (Use& use : uses) use.write = false;
  for (const GivenBuffer& given : values.buffers) uses.push_back({given.slice.storage->id, false});
  uses.push_back({new_resource_id(), true});
  normalize(uses);
  uses_ = std::make_shared<const Uses>(std::move(uses));

  Commands priming, download;
  device_.transfers.with_room([&](const EngineUse& use) {
    priming.clear();
    shared_->memory.emplace(use, recipe, values, steps, chosen, rotation, priming);
  });
  auto job = std::make_shared<CommandJob>(std::move(priming), shared_);
  job->terms.shared_uses = uses_;
  device_.transfers.enqueue(std::move(job)).submit();

  if (Commands resets = memory().resets(true); !resets.empty()) reset_ = record(resets);
  if (!recipe.guarded_extents.empty()) memory().frame().add_guard_download(download);
  if (!download.empty()) guard_download_ = record(download);
  // Filling the copies has left the first and the last of them in the cache.
  turn_ = memory().rotated_copies() / 4;
}

Replay::SharedProgram Replay::record(const Commands& commands) const {
  return std::make_shared<Owned<engine::Program>>(
      device_.queue->use([&](const EngineUse& use) { return use.record(commands); }));
}

JobHandle Replay::job_for(SharedProgram program, bool timed, const Deadline& deadline) const {
  engine::Program* recorded = program->get();
  auto job = std::make_shared<ProgramJob>(
      *recorded, timed, std::array<std::shared_ptr<const void>, 2>{std::move(program), shared_});
  job->terms.shared_uses = uses_;
  job->terms.deadline = deadline;
  job->terms.counts_waits = false;
  return {shared_, *device_.scheduler, std::move(job)};
}

void Replay::check_mode(Queue& queue, Barriers barriers) {
  if (barriers != Barriers::markers && barriers != Barriers::none) return;
  if (queue.use([](const EngineUse& use) { return use.engine().controls_barriers; })) return;
  fail(ErrorKind::unsupported, "The ", queue.engine_name, " engine cannot honour barriers=\"",
       barriers == Barriers::none ? "none" : "markers",
       "\": it adds a barrier wherever it sees a hazard. Use \"serial\" or \"hazard\", or the vulkan or "
       "metal engine.");
}

uint32_t Replay::barrier_count(Barriers barriers) const {
  return static_cast<uint32_t>(
      std::max<size_t>(schedule(steps_, shared_->graph->recipe.ports, barriers).size(), 1) - 1);
}

Commands Replay::commands_for(const Shape& shape) const {
  Schedule stages = schedule(steps_, shared_->graph->recipe.ports, shape.barriers);
  Commands commands, resets = memory().resets(false);
  bool timed = device_.queue->has_timestamps, timing = false;
  for (uint32_t repeat = 0; repeat < shape.repeats; ++repeat) {
    for (const auto& stage : stages) {
      bool first = &stage == &stages.front(), last = &stage == &stages.back();
      if (first && repeat && !resets.empty()) {
        commands.push_back(engine::Barrier{});
        commands.insert(commands.end(), resets.begin(), resets.end());
      }
      add_barrier(commands, !first && shape.barriers != Barriers::hazard);
      // Where each dispatch has a timer, that covers its count guard too, and no copy, fill or loop guard.
      Role role = steps_[stage.back()].role;
      bool starts = !shape.each || role == Role::dispatch || role == Role::count_guard;
      if (timed && starts && !std::exchange(timing, true)) commands.push_back(engine::BeginTimer{});
      for (uint32_t index : stage) commands.push_back(memory().command(steps_[index], turn_ + repeat));
      bool stops =
          shape.each ? role == Role::dispatch : last && (!resets.empty() || repeat + 1 == shape.repeats);
      if (stops && std::exchange(timing, false)) commands.push_back(engine::EndTimer{});
    }
  }
  return commands;
}

Replay::SharedProgram Replay::program_for(const Shape& shape) {
  // A rotation goes on from where the last submission left it, so its program is never the same.
  if (memory().rotated_copies() || (programs_.size() >= kMostPrograms && !programs_.contains(shape)))
    programs_.clear();
  SharedProgram& program = programs_[shape];
  if (!program) program = record(device_.queue->use([&](const EngineUse&) { return commands_for(shape); }));
  turn_ += shape.repeats;
  return program;
}

// One interval for each dispatch that was asked for. It starts with the first round and lasts as long as all
// of them. A dispatch of no workgroups or of no rounds has no timer.
std::vector<engine::Interval> Replay::by_dispatch(std::span<const engine::Interval> timed) const {
  std::map<uint32_t, engine::Interval> found;
  auto next = timed.begin();
  for (const RecordedStep& step : steps_) {
    if (step.role != Role::dispatch || step.runs_nothing() || next == timed.end()) continue;
    found.try_emplace(step.dispatch, engine::Interval{next->start_s}).first->second.duration_s +=
        next->duration_s;
    ++next;
  }
  std::vector<engine::Interval> all;
  for (uint32_t dispatch : only_) {
    double end_s = all.empty() ? 0 : all.back().start_s + all.back().duration_s;
    all.push_back(found.contains(dispatch) ? found[dispatch] : engine::Interval{end_s, 0});
  }
  return all;
}

Replay::Timing Replay::run(const Shape& shape, const Deadline& deadline) {
  if (shape.each && (shape.barriers != Barriers::serial || shape.repeats != 1))
    fail(ErrorKind::argument, "Each dispatch can be timed only in one serial repeat.");
  Queue& queue = *device_.queue;
  // Whatever came before is kept off the clock.
  make_fence(device_.scheduler, deadline, /*counts_waits=*/false).run();
  SharedProgram program = program_for(shape);
  if (reset_) job_for(reset_, false, deadline).run();

  Timing timing;
  JobHandle job = job_for(program, queue.has_timestamps, deadline);
  Clock::time_point began = Clock::now();
  job.submit();
  timing.submit_s = seconds(Clock::now() - began);
  job.wait(deadline);
  timing.wall_s = seconds(Clock::now() - began);

  if (guard_download_) job_for(guard_download_, false, deadline).run();
  queue.use([&](const EngineUse&) {
    memory().frame().check_guards();
    if (!queue.has_timestamps) return;
    (*program)->read_timers(timing.intervals.emplace());
    if (shape.each) timing.intervals = by_dispatch(*timing.intervals);
  });
  return timing;
}

}  // namespace gpulane
