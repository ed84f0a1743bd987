// Timed replays of a graph.
#include "runtime/measure/replay.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "bindings/arguments.h"
#include "bindings/request.h"

namespace gpulane::bindings {
namespace {

using namespace nb::literals;
using Intervals = std::vector<std::pair<double, double>>;

std::tuple<double, double, std::optional<Intervals>> run(Replay& self, Barriers barriers, uint32_t repeats,
                                                         bool each, nb::handle timeout_s) {
  Deadline deadline = to_deadline(timeout_s);
  Replay::Timing timing = without_gil([&] { return self.run({barriers, repeats, each}, deadline); });
  if (!timing.intervals) return {timing.submit_s, timing.wall_s, std::nullopt};
  Intervals intervals;
  for (auto [start_s, duration_s] : *timing.intervals) intervals.emplace_back(start_s, duration_s);
  return {timing.submit_s, timing.wall_s, std::move(intervals)};
}

}  // namespace

void bind_replay(nb::module_& m) {
  nb::class_<Replay>(m, "Replay")
      .def(
          "__init__",
          [](Replay* self, const PyGraph& graph, nb::handle inputs, const std::vector<uint32_t>& only,
             uint64_t rotate_bytes, const std::vector<std::string>& rotate) {
            Rotation rotation{rotate_bytes, rotate};
            PinnedInputs pinned(graph, inputs);
            without_gil([&] { new (self) Replay(graph.graph, pinned.values, only, rotation); });
          },
          "graph"_a, "inputs"_a.none(), "only"_a, "rotate_bytes"_a, "rotate"_a)
      .def_static(
          "check_mode",
          [](const PyGraph& graph, Barriers barriers) {
            Replay::check_mode(*graph.graph->device->queue, barriers);
          },
          "graph"_a, "barriers"_a)
      .def("barrier_count", &Replay::barrier_count, "barriers"_a)
      .def_prop_ro("rotated_copies", [](const Replay& self) { return self.memory().rotated_copies(); })
      .def_prop_ro("rotated_bytes", [](const Replay& self) { return self.memory().rotated_bytes(); })
      .def("run", run, "barriers"_a, "repeats"_a, "each"_a, "timeout_s"_a.none());
}

}  // namespace gpulane::bindings
