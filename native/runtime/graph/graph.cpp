#include "runtime/graph/graph.h"

#include "engines/host_room.h"
#include "runtime/graph/request.h"
#include "runtime/scheduler/recycling.h"

namespace gpulane {
namespace {

// Above these, copying a request's arrays or recording its commands may take a millisecond.
constexpr uint64_t kMostLightBytes = 1 * MiB;
constexpr size_t kMostLightSteps = 512;

// A frame keeps programs for this many combinations of given buffers, as long as the graph's programs
// together have no more dispatches than this. A software driver maps memory for each dispatch's bindings.
constexpr size_t kMostPrograms = 128;
constexpr size_t kMostKeptSteps = 65536;
constexpr size_t kMostKeptStepsInSoftware = 8192;

std::shared_ptr<Scratch> scratch_for(const GraphOptions& options, const Queue& queue) {
  if (!options.pool) return std::make_shared<Scratch>();
  if (options.pool->queue.get() != &queue)
    fail(ErrorKind::argument, "The scratch pool belongs to another device.");
  return {options.pool, options.background ? &options.pool->background : &options.pool->normal};
}

std::shared_ptr<Gate> gate_for(const GraphOptions& options, DeviceContext& device) {
  if (options.single_use) return device.transfers.command_gate();
  return std::make_shared<Gate>(concat("a turn at a graph with max_in_flight=", options.max_in_flight),
                                options.max_in_flight, Gate::Entry::when_unblocked);
}

std::shared_ptr<Slicer> slicer_for(const GraphOptions& options, const Recipe& recipe) {
  if (!options.background) return nullptr;
  return std::make_shared<Slicer>(!recipe.ports.scalars().empty() || !recipe.guarded_extents.empty());
}

}  // namespace

Graph::Graph(std::shared_ptr<DeviceContext> context, Recipe recorded, const GraphOptions& options)
    : device(std::move(context)),
      recipe(std::move(recorded)),
      options(options),
      plan(recipe, options.barriers, *device->queue),
      checker(recipe, *device->queue),
      scratch_(scratch_for(options, *device->queue)),
      gate_(gate_for(options, *device)),
      slicer_(slicer_for(options, recipe)) {
  // The scratch's id also puts requests after the graph's setup, and background requests in order.
  Uses uses{{scratch_->id, options.background || !recipe.loops.empty(), /*scratch=*/true}};
  if (recipe.fixed_values) {
    uses.push_back({recipe.fixed_values->id, false});
    own_bytes_ += round_up(recipe.fixed_values->bytes, 16);
  }
  for (const Step& step : recipe.steps) {
    step.for_each_access([&](const Slice& slice, bool write) {
      if (slice.storage) uses.push_back({slice.storage->id, write});
    });
  }
  normalize(uses);
  uses.shrink_to_fit();
  uses_ = std::make_shared<const Uses>(std::move(uses));

  uint64_t moved = 0;
  for (auto ports : {recipe.ports.inputs(), recipe.ports.outputs()}) {
    for (uint32_t port : ports) moved += recipe.ports[port].bytes;
  }
  moves_much_ = moved > kMostLightBytes;
  records_long_ = recipe.steps.size() > kMostLightSteps;
}

std::shared_ptr<Graph> Graph::build(std::shared_ptr<DeviceContext> device, Recipe recipe,
                                    const GraphOptions& options) {
  auto graph = std::make_shared<Graph>(device, std::move(recipe), options);
  graph->scratch_->grow(*device, graph->plan.arena_bytes);
  graph->allocate_slots();
  // Otherwise the first request would queue behind the setup.
  if (!options.single_use) wait_for_setup(device->scheduler);
  return graph;
}

void Graph::allocate_slots() {
  Queue& queue = *device->queue;
  bool software = queue.adapter.kind == "software";
  size_t most_programs = (software ? kMostKeptStepsInSoftware : kMostKeptSteps) / options.max_in_flight /
                         std::max<size_t>(recipe.steps.size(), 1);
  auto [arenas, generation] = scratch_->arenas_and_generation();
  Commands setup;
  for (uint32_t i = 0; i < options.max_in_flight; ++i) {
    Slot& slot = *device->transfers.with_room([&](const EngineUse& use) {
      return &slots_.add(use, recipe, std::clamp<size_t>(most_programs, 2, kMostPrograms));
    });
    own_bytes_ += slot.frame.bytes();
    device->transfers.with_room([&, &arenas = arenas, generation = generation](const EngineUse& use) {
      update_script(slot, arenas, generation);
      if (options.background || !recipe.ports.parameters().empty()) return;
      slot.programs.find(slot.frame, {}, false);
      slot.script->bind({});
      slot.programs.record(use, *slot.script, {}, false);
    });
    queue.use([&](const EngineUse&) { slot.frame.add_setup(setup); });
    Deadline().check("a build");
  }

  struct Resources {
    std::shared_ptr<Graph> graph;
    std::vector<Owned<engine::Buffer>> buffers;
  };
  auto resources = std::make_shared<Resources>(Resources{shared_from_this()});
  if (software && !options.single_use)
    queue.use([&](const EngineUse& use) { add_warming(use, setup, resources->buffers); });
  if (setup.empty()) return;
  auto job = std::make_shared<CommandJob>(std::move(setup), std::move(resources));
  job->terms.uses = {{scratch_->id, true}};
  device->transfers.enqueue(std::move(job)).submit();
}

void Graph::update_script(Slot& slot, const Arenas& arenas, uint64_t generation) const {
  slot.programs.clear();
  slot.scratch_generation = 0;
  const Queue& queue = *device->queue;
  slot.script.emplace(
      queue, recipe, plan, slot.frame, arenas,
      Script::Style{options.barriers != Barriers::hazard, queue.has_timestamps && !options.background});
  slot.scratch_generation = generation;
}

// Software drivers compile a pipeline at its first dispatch, even one of no workgroups.
void Graph::add_warming(const EngineUse& use, Commands& commands,
                        std::vector<Owned<engine::Buffer>>& buffers) const {
  auto stand_in = [&](uint64_t bytes) {
    return engine::Range{
        buffers.emplace_back(use.allocate(bytes, engine::Memory::device, Purpose::staging)).get(), 0, bytes};
  };
  engine::Range no_workgroups;
  for (const RecordedStep& step : recipe.steps) {
    if (!step.kernel || step.runs_nothing() || step.kernel->compiled->warmed.exchange(true)) continue;
    if (!no_workgroups.buffer) commands.push_back(engine::Clear{no_workgroups = stand_in(12)});
    engine::Dispatch dispatch{step.kernel->compiled->pipeline.get(), {}, step.immediate, {}, no_workgroups};
    for (const shader::Binding& binding : step.kernel->signature().bindings)
      dispatch.bindings.push_back(stand_in(round_up(binding.type->size, 4)));
    add_barrier(commands);
    commands.push_back(std::move(dispatch));
  }
}

JobHandle Graph::request(RequestValues values, uint32_t tag, const Deadline& deadline) {
  Queue& queue = *device->queue;
  checker.check_scalars(values.scalars);
  checker.check_buffers(values.buffers, values.scalars);
  // Its slices are recorded as it goes, and to run out half way would leave its buffers half written.
  if (options.background) engine::check_room_for_sets(queue.adapter, 1);
  std::shared_ptr<Graph> self = shared_from_this();
  auto job = std::allocate_shared<Request>(RecyclingAllocator<Request>(), self, std::move(values));
  Terms& terms = job->terms;
  terms.shared_uses = uses_;
  terms.gate = gate_;
  terms.deadline = deadline;
  terms.charge = queue.accounts.charge(tag, recipe.dispatch_count);
  terms.background = options.background;
  terms.heavy = moves_much_ || records_long_ || options.background;
  terms.slow_to_submit = queue.encodes_each_time && !options.background && (records_long_ || moves_much_);
  return {std::move(self), *device->scheduler, std::move(job)};
}

}  // namespace gpulane
