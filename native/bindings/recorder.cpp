#include "bindings/recorder.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/arguments.h"

namespace gpulane::bindings {
namespace {

using namespace nb::literals;

std::optional<uint32_t> index_of(const PyRecorder& recorder, nb::handle scalar) {
  const shader::Placeholder* placeholder = to_placeholder(scalar, recorder.core.id);
  return placeholder ? std::optional(placeholder->index) : std::nullopt;
}

// With the GIL held, so that no graph is built with the port but without its dtype.
View add_port(PyRecorder& self, Port::Kind kind, std::string name, std::vector<uint64_t> shape,
              nb::handle dtype, uint64_t bytes, bool zero, nb::handle length) {
  Slice slice =
      self.core.add_port({kind, std::move(name), std::move(shape), bytes, zero, index_of(self, length)});
  self.dtypes[nb::int_(slice.port.index)] = dtype;
  return {std::move(slice)};
}

}  // namespace

void bind_recorder(nb::module_& m) {
  nb::enum_<Port::Kind>(m, "PortKind")
      .value("input", Port::Kind::input)
      .value("output", Port::Kind::output)
      .value("scratch", Port::Kind::scratch)
      .value("parameter", Port::Kind::parameter);

  nb::class_<PyRecorder>(m, "Recorder")
      .def(nb::init<const PyDevice&>(), "device"_a)
      .def("add_port", add_port, "kind"_a, "name"_a, "shape"_a, "dtype"_a, "bytes"_a, "zero"_a,
           "length"_a.none())
      .def("add_marker", [](PyRecorder& self) { without_gil([&] { self.core.add_marker(); }); })
      .def(
          "add_limit",
          [](PyRecorder& self, const nb::list& scalars, uint64_t most, std::string reason) {
            Recipe::Limit limit{{}, most, std::move(reason)};
            for (nb::handle scalar : scalars) limit.scalars.push_back(index_of(self, scalar).value());
            without_gil([&] { self.core.add_limit(std::move(limit)); });
          },
          "scalars"_a, "most"_a, "reason"_a)
      .def(
          "dispatch",
          [](PyRecorder& self, nb::handle kernel, nb::handle arguments, nb::handle threads,
             nb::handle workgroups, const std::optional<std::string>& label) {
            Call call = to_call(kernel, arguments, threads, workgroups, self.core.id);
            without_gil([&] { self.core.dispatch(call, label); });
          },
          "kernel"_a.none(), "arguments"_a.none(), "threads"_a.none(), "workgroups"_a.none(),
          "label"_a.none())
      .def(
          "copy",
          [](PyRecorder& self, const View& from, const View& to) {
            without_gil([&] { self.core.copy(from.slice, to.slice); });
          },
          "source"_a, "target"_a)
      .def(
          "fill",
          [](PyRecorder& self, const View& to, const nb::bytes& item) {
            auto bytes = bytes_of(item);
            without_gil([&] { self.core.fill(to.slice, bytes); });
          },
          "target"_a, "item"_a)
      .def(
          "begin_loop",
          [](PyRecorder& self, std::optional<uint64_t> count, nb::handle scalar, const View* flag) {
            std::optional<uint32_t> index = index_of(self, scalar);
            without_gil(
                [&] { self.core.begin_loop(count, index, flag ? std::optional(*flag) : std::nullopt); });
          },
          "count"_a.none(), "scalar"_a.none(), "flag"_a.none())
      .def("end_loop", [](PyRecorder& self) { without_gil([&] { self.core.end_loop(); }); });

  nb::class_<PyScalar>(m, "Scalar")
      .def(
          "__init__",
          [](PyScalar* self, PyRecorder& recorder, const std::string& name, shader::Scalar type,
             std::optional<uint64_t> most) {
            new (self) PyScalar{without_gil([&] { return recorder.core.add_scalar({name, type}, most); }),
                                recorder.core.id};
          },
          "recorder"_a, "name"_a, "type"_a, "most"_a.none());
}

}  // namespace gpulane::bindings
