#include "bindings/request.h"

#include "bindings/arguments.h"

namespace gpulane::bindings {
namespace {

struct Names {
  nb::handle ndarray, empty, dtype, buffer_dtype, buffer_shape, as_input, check_output, check_buffer,
      cut_output;
};

// Not a guarded static: the import may release the GIL, and a thread waiting on the guard would hold it.
const Names& names() {
  static Names known;
  if (!known.ndarray) {
    nb::module_ numpy = nb::module_::import_("numpy");
    auto helper = [](const char* name) { return package_attr("_compute.arrays", name).release(); };
    known = {nb::getattr(numpy, "ndarray").release(),
             nb::getattr(numpy, "empty").release(),
             PyUnicode_InternFromString("dtype"),
             PyUnicode_InternFromString("_dtype"),
             PyUnicode_InternFromString("_shape"),
             helper("as_input"),
             helper("check_output"),
             helper("check_buffer"),
             helper("cut_output")};
  }
  return known;
}

bool has_dtype(nb::handle array, nb::handle attribute, const ArrayPort& port) {
  nb::object dtype = nb::getattr(array, attribute);
  return dtype.is(port.dtype) || dtype.equal(port.dtype);
}

// `rows` is the length of the first axis, which an input may fall short of.
bool pin_if_exact(HostMemory& memory, nb::handle array, const ArrayPort& port, uint64_t rows) {
  bool output = port.port.kind == Port::Kind::output;
  if (!array.type().is(names().ndarray) || !has_dtype(array, names().dtype, port) ||
      !memory.try_pin(array, output))
    return false;
  auto shape = memory.shape();
  const std::vector<uint64_t>& wanted = port.port.shape;
  if (shape.size() != wanted.size() || shape.empty()) return shape.size() == wanted.size();
  auto same = [](auto length, uint64_t other) { return std::cmp_equal(length, other); };
  return (output ? same(shape[0], rows) : std::cmp_less_equal(shape[0], rows)) &&
         std::equal(shape.begin() + 1, shape.end(), wanted.begin() + 1, same);
}

uint64_t rows_of(const ArrayPort& port, Scalars scalars) {
  if (port.port.length) return scalars[*port.port.length];
  return port.port.shape.empty() ? 0 : port.port.shape[0];
}

nb::tuple shape_of(const ArrayPort& port, Scalars scalars) {
  if (!port.port.length) return port.shape;
  nb::list shape(port.shape);
  shape[0] = rows_of(port, scalars);
  return nb::tuple(shape);
}

const View* as_view(nb::handle value) { return value.type().is(names().ndarray) ? nullptr : as<View>(value); }

GivenBuffer take_buffer(const PyGraph& graph, nb::handle given, const ArrayPort& port,
                        const nb::tuple& shape) {
  const View* view = as_view(given);
  if (!view || !has_dtype(given, names().buffer_dtype, port) ||
      !nb::getattr(given, names().buffer_shape).equal(shape)) {
    names().check_buffer(given, to_str("The " + graph.graph->recipe.ports.describe(port.index)), shape,
                         port.dtype, port.port.kind == Port::Kind::input);
  }
  return {port.index, view->slice};
}

[[noreturn]] void refuse_names(const char* what, const nb::dict& given, std::span<const ArrayPort> ports,
                               std::span<const ArrayPort> parameters = {},
                               std::span<const nb::str> scalars = {}) {
  nb::list wanted;
  for (auto group : {ports, parameters}) {
    for (const ArrayPort& port : group) wanted.append(port.name);
  }
  for (const nb::str& name : scalars) wanted.append(name);
  fail(ErrorKind::argument,
       nb::str(package_attr("_compute.values", "wrong_names")(what, given, wanted)).c_str());
}

nb::object find(const nb::dict& given, const nb::str& name) {
  return nb::borrow(PyDict_GetItem(given.ptr(), name.ptr()));
}

}  // namespace

PinnedInputs::PinnedInputs(const PyGraph& graph, nb::handle inputs)
    : memory_(graph.inputs.size()), spans_(graph.inputs.size()), scalars_(graph.scalars.size()) {
  size_t count = graph.inputs.size() + graph.parameters.size() + graph.scalars.size();
  if (count == 0 && inputs.is_none()) return;
  nb::dict given = to_dict(inputs, "inputs");
  auto refuse = [&] { refuse_names("input", given, graph.inputs, graph.parameters, graph.scalars); };
  auto take = [&](const nb::str& name) {
    nb::object value = given.size() == count ? find(given, name) : nb::object();
    if (!value) refuse();
    return value;
  };
  if (given.size() != count) refuse();
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    const ArrayPort& port = graph.inputs[i];
    nb::object array = take(port.name);
    if (as_view(array)) {
      values.buffers.push_back(take_buffer(graph, array, port, port.shape));
      continue;
    }
    uint64_t rows = rows_of(port, {});
    if (!pin_if_exact(memory_[i], array, port, rows) &&
        !pin_if_exact(memory_[i], names().as_input(array, port.name, port.shape, port.dtype), port, rows)) {
      fail(ErrorKind::argument, "The input ", quote(port.name.c_str()), " changed while it was being read.");
    }
    spans_[i] = memory_[i].bytes();
  }
  values.buffers.reserve(graph.parameters.size());
  for (const ArrayPort& port : graph.parameters)
    values.buffers.push_back(take_buffer(graph, take(port.name), port, port.shape));
  for (size_t i = 0; i < graph.scalars.size(); ++i) {
    const auto& [name, type] = graph.graph->recipe.ports.scalars()[i];
    scalars_[i] = 0;
    shader::pack_number(type, to_number(take(graph.scalars[i]), name), name,
                        reinterpret_cast<std::byte*>(&scalars_[i]));
  }
  values.inputs = spans_.span();
  values.scalars = scalars_.span();
  if (graph.cuts_outputs)
    graph.graph->checker.check_scalars(values.scalars);  // before arrays are made to those lengths
}

nb::dict output_arrays(const PyGraph& graph, nb::handle out, Scalars scalars) {
  nb::dict arrays, given = out.is_none() ? arrays : to_dict(out, "out");
  size_t used = 0;
  for (const ArrayPort& port : graph.outputs) {
    nb::object array = out.is_none() ? nb::object() : find(given, port.name);
    used += array.is_valid();
    if (array && port.port.length)
      array = names().cut_output(array, rows_of(port, scalars), port.port.shape[0]);
    arrays[port.name] = array ? array : names().empty(shape_of(port, scalars), port.dtype);
  }
  if (!out.is_none() && used != given.size()) refuse_names("output", given, graph.outputs);
  return arrays;
}

nb::dict buffers_among(nb::handle arrays) {
  nb::dict buffers;
  for (auto [name, array] : nb::borrow<nb::dict>(arrays)) {
    if (as_view(array)) buffers[name] = array;
  }
  return buffers;
}

PinnedOutputs::PinnedOutputs(const PyGraph& graph, nb::handle arrays, Scalars scalars,
                             std::vector<GivenBuffer>* buffers)
    : memory_(graph.outputs.size()), spans_(graph.outputs.size()) {
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    const ArrayPort& port = graph.outputs[i];
    nb::object array = arrays[port.name];
    if (as_view(array)) {
      if (buffers) buffers->push_back(take_buffer(graph, array, port, shape_of(port, scalars)));
      continue;
    }
    if (uint64_t rows = rows_of(port, scalars); !pin_if_exact(memory_[i], array, port, rows)) {
      nb::tuple shape = shape_of(port, scalars);
      nb::object target = names().check_output(array, port.name, shape, port.dtype);
      if (!pin_if_exact(memory_[i], target, port, rows))
        memory_[i].pin(detours_.emplace_back(target, names().empty(shape, port.dtype)).second, true);
    }
    spans_[i] = memory_[i].bytes();
  }
}

void PinnedOutputs::finish() {
  for (auto& [target, filled] : detours_) target[nb::ellipsis()] = filled;
}

}  // namespace gpulane::bindings
