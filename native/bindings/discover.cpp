// Discovery.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "bindings/discover_rows.h"
#include "discover/isolation.h"
#include "discover/parse.h"

namespace gpulane::bindings {
namespace {

using namespace discover;
using namespace nb::literals;

// The environment is read with the GIL held, which keeps os.environ still.
Request make_request(const std::optional<std::string>& overhead, bool needs_overhead = true) {
  uint64_t bytes = overhead ? parse_size(*overhead, "overhead") : 0;
  Request request{Settings::from_environment(overhead || !needs_overhead ? nullptr : &bytes), bytes};
  request.poll = [] {
    WithGil gil;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  };
  return request;
}

nb::tuple run_discovery(const std::optional<std::string>& overhead, double timeout_s, bool isolate,
                        bool rescan, bool with_load) {
  Request request = make_request(overhead);
  request.timeout_s = timeout_s;
  request.isolate = isolate;
  request.rescan = rescan;
  request.with_load = with_load;
  Report report = without_gil([&] { return discover::discover(request); });
  Converted known = converted(report.inventory);
  auto usage_of = [](const Reading& reading) { return to_usage(reading.load); };
  return nb::make_tuple(known.gpus, known.links, to_tuple(report.readings, reading_row),
                        to_tuple(report.drivers, driver_row), system_row(report.system),
                        with_load ? to_tuple(report.readings, usage_of) : nb::tuple());
}

template <class Figures>
Sample<Figures> take_sample(Sample<Figures> (*take)(const Request&), Request request,
                            std::optional<double> timeout_s) {
  request.timeout_s = timeout_s.value_or(kReadTimeoutSeconds);
  request.first_timeout_s = timeout_s.value_or(request.first_timeout_s);
  return without_gil([&] { return take(request); });
}

nb::dict read_free_memory(const std::optional<std::string>& overhead, std::optional<double> timeout_s) {
  return free_memory_by_id(take_sample(free_memory, make_request(overhead), timeout_s));
}

nb::dict read_usage(std::optional<double> timeout_s) {
  return usage_by_id(take_sample(usage, make_request(std::nullopt, false), timeout_s));
}

nb::tuple system_info() {
  Sources sources = Settings::from_environment().sources;
  return system_row(without_gil([&] { return read_system(sources, !sources.sysroot.empty()); }));
}

nb::bytes to_bytes(const std::string& text) { return nb::bytes(text.data(), text.size()); }

nb::tuple files_to_capture() {
  Sources sources = Settings::from_environment().sources;
  return to_tuple(without_gil([&] { return capture_files(sources); }), [](const Touched& entry) {
    bool folder = entry.kind == Touched::Kind::folder;
    return nb::make_tuple(to_bytes(entry.path), folder ? nb::none() : nb::object(to_bytes(entry.content)));
  });
}

}  // namespace

void bind_discover(nb::module_& m) {
  m.def("discover", run_discovery, "overhead"_a.none(), "timeout_s"_a, "isolate"_a, "rescan"_a,
        "with_load"_a);
  m.def("free_memory", read_free_memory, "overhead"_a.none(), "timeout_s"_a.none());
  m.def("usage", read_usage, "timeout_s"_a.none());
  m.def(
      "parse_size",
      [](const std::string& text, const std::string& origin) { return parse_size(text, origin); }, "text"_a,
      "origin"_a);
  m.def("system_info", system_info);
  m.def("capture_files", files_to_capture);
  m.def(
      "set_probe_command",
      [](const std::vector<nb::bytes>& parts) {
        std::vector<std::string> command;
        for (const nb::bytes& part : parts) command.emplace_back(part.c_str(), part.size());
        set_child_command(std::move(command));
      },
      "command"_a);
  m.def(
      "answer_probe",
      [](const std::string& name) { return to_bytes(without_gil([&] { return answer_parent(name); })); },
      "name"_a);
}

}  // namespace gpulane::bindings
