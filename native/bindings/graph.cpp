// Graphs and scratch pools.
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/arguments.h"
#include "bindings/recorder.h"
#include "bindings/submission.h"

namespace gpulane::bindings {
namespace {

using namespace nb::literals;
using Self = nb::pointer_and_handle<PyGraph>;

struct PyScratchPool {
  std::shared_ptr<ScratchPool> pool;
};

std::vector<ArrayPort> array_ports(const Ports& ports, Port::Kind kind, const nb::dict& dtypes) {
  std::vector<ArrayPort> found;
  for (uint32_t index : ports.of_kind(kind)) {
    PyObject* name = to_str(ports[index].name).release().ptr();
    PyUnicode_InternInPlace(&name);  // as a caller's literal is, so that a lookup compares only addresses
    found.push_back({index, ports[index], nb::steal<nb::str>(name), nb::tuple(nb::cast(ports[index].shape)),
                     dtypes[nb::int_(index)]});
  }
  return found;
}

void build(PyGraph* self, nb::pointer_and_handle<PyDevice> device, PyRecorder& recorder, Barriers barriers,
           uint32_t max_in_flight, bool background, const PyScratchPool* pool) {
  GraphOptions options{barriers, max_in_flight, background, pool ? pool->pool : nullptr};
  PyGraph made{without_gil([&] { return recorder.core.build(options); }), nb::borrow(device.h), *device.p};
  const Ports& ports = made.graph->recipe.ports;
  made.inputs = array_ports(ports, Port::Kind::input, recorder.dtypes);
  made.outputs = array_ports(ports, Port::Kind::output, recorder.dtypes);
  made.parameters = array_ports(ports, Port::Kind::parameter, recorder.dtypes);
  for (const ScalarPort& scalar : ports.scalars()) made.scalars.push_back(to_str(scalar.name));
  made.cuts_outputs = std::ranges::any_of(
      made.outputs, [](const ArrayPort& output) { return output.port.length.has_value(); });
  new (self) PyGraph(std::move(made));
}

PySubmission::Results results_for(Self graph, nb::object arrays, Scalars scalars) {
  if (!graph.p->cuts_outputs) scalars = {};
  return {nb::borrow(graph.h), std::move(arrays), {scalars.begin(), scalars.end()}};
}

nb::dict run(Self graph, nb::handle device, nb::handle inputs, nb::handle out, nb::handle timeout_s) {
  const PyGraph& self = *graph.p;
  Deadline deadline = to_deadline(timeout_s);
  PinnedInputs pinned(self, inputs);
  Scalars scalars = pinned.values.scalars;
  nb::dict arrays = output_arrays(self, out, scalars);
  PinnedOutputs outputs(self, arrays, scalars, &pinned.values.buffers);
  JobHandle job = self.graph->request(std::move(pinned.values), self.device.tag(), deadline);
  begin_job(
      job, [&] { job.run(outputs.spans()); },
      [&] {
        return to_pending(self.device, device, std::move(job),
                          results_for(graph, buffers_among(arrays), scalars));
      });
  outputs.finish();
  return arrays;
}

// Without `waits` it returns at once, and the request can be withdrawn until its turn comes.
nb::object submit(Self graph, nb::handle device, nb::handle inputs, nb::handle out, nb::handle timeout_s,
                  bool waits) {
  const PyGraph& self = *graph.p;
  Deadline deadline = to_deadline(timeout_s);
  PinnedInputs pinned(self, inputs);
  Scalars scalars = pinned.values.scalars;
  nb::object arrays;
  if (!out.is_none()) {
    arrays = output_arrays(self, out, scalars);
    PinnedOutputs(self, arrays, scalars, &pinned.values.buffers);  // a wrong one raises now
  }
  JobHandle job = self.graph->request(std::move(pinned.values), self.device.tag(), deadline);
  auto pending = [&] {
    return to_pending(self.device, device, std::move(job), results_for(graph, arrays, scalars));
  };
  begin_job(job, [&] { waits ? job.submit() : job.start(); }, pending);
  return pending();
}

void check_inputs(const PyGraph& self, nb::handle inputs) {
  self.device.device->queue->state.check();
  PinnedInputs pinned(self, inputs);
  self.graph->checker.check_scalars(pinned.values.scalars);
  self.graph->checker.check_buffers(pinned.values.buffers, pinned.values.scalars);
}

nb::dict specs(const PyGraph& self, Port::Kind kind) {
  nb::dict found;
  for (const ArrayPort& port : kind == Port::Kind::input    ? self.inputs
                               : kind == Port::Kind::output ? self.outputs
                                                            : self.parameters)
    found[port.name] = nb::make_tuple(port.shape, port.dtype);
  return found;
}

}  // namespace

void bind_graph(nb::module_& m) {
  nb::enum_<Barriers>(m, "Barriers")
      .value("serial", Barriers::serial)
      .value("hazard", Barriers::hazard)
      .value("markers", Barriers::markers)
      .value("none", Barriers::none);

  nb::class_<PyScratchPool>(m, "ScratchPool")
      .def(
          "__init__",
          [](PyScratchPool* self, const PyDevice& device) {
            device.device->queue->state.check();
            new (self) PyScratchPool{std::make_shared<ScratchPool>(*device.device->queue)};
          },
          "device"_a)
      .def("_bytes", [](const PyScratchPool& self) {
        return self.pool->normal.bytes() + self.pool->background.bytes();
      });

  nb::class_<PyGraph>(m, "Graph")
      .def("__init__", build, "device"_a, "recorder"_a, "barriers"_a, "max_in_flight"_a, "background"_a,
           "pool"_a.none())
      .def_prop_ro("barrier_count", [](const PyGraph& self) { return self.graph->plan.barrier_count; })
      .def_prop_ro("dispatch_count", [](const PyGraph& self) { return self.graph->recipe.dispatch_count; })
      .def_prop_ro("memory_bytes", [](const PyGraph& self) { return self.graph->memory_bytes(); })
      .def("specs", specs, "kind"_a, "The shape and the dtype of each port of one kind, by name.")
      .def("scalar_types",
           [](const PyGraph& self) {
             nb::dict found;
             for (const auto& [name, type] : self.graph->recipe.ports.scalars()) found[to_str(name)] = type;
             return found;
           })
      .def("labels",
           [](const PyGraph& self) {
             std::vector<std::string> labels;
             for (const RecordedStep& step : self.graph->recipe.steps) {
               if (step.role == RecordedStep::Role::dispatch) labels.push_back(step.label);
             }
             return labels;
           })
      .def("check_inputs", check_inputs, "inputs"_a, "Raises what a request with these inputs would.")
      .def("run", run, "device"_a, "inputs"_a.none(), "out"_a.none(), "timeout_s"_a.none())
      .def("submit", submit, "device"_a, "inputs"_a.none(), "out"_a.none(), "timeout_s"_a.none(), "waits"_a);
}

}  // namespace gpulane::bindings
