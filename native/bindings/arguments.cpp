#include "bindings/arguments.h"

#include <cmath>

#include "bindings/layout.h"

namespace gpulane::bindings {
namespace {

using shader::Number;
using shader::Type;
using shader::Value;

nb::object helper(const char* name) { return package_attr("_compute.values", name); }

bool is_sequence(nb::handle value) {
  return PyList_CheckExact(value.ptr()) || PyTuple_CheckExact(value.ptr());
}

std::string text_of(nb::handle key) {
  Py_ssize_t size = 0;
  const char* text = PyUnicode_Check(key.ptr()) ? PyUnicode_AsUTF8AndSize(key.ptr(), &size) : nullptr;
  PyErr_Clear();
  return text ? std::string(text, static_cast<size_t>(size)) : describe_value(key);
}

std::optional<Number> plain_number(nb::handle value);

// For NumPy's own types of integers and floats, which convert without running Python code.
std::optional<Number> numpy_number(nb::handle value) {
  static nb::handle converters;
  if (!converters) converters = helper("NUMPY_NUMBERS").release();
  PyObject* convert = PyDict_GetItem(converters.ptr(), value.type().ptr());
  return convert ? plain_number(nb::handle(convert)(value)) : std::nullopt;
}

std::optional<Number> plain_number(nb::handle value) {
  PyObject* object = value.ptr();
  if (PyFloat_CheckExact(object)) return PyFloat_AsDouble(object);
  if (PyBool_Check(object)) return object == Py_True;
  if (!PyLong_Check(object)) return numpy_number(value);
  int overflow = 0;
  int64_t small = PyLong_AsLongLongAndOverflow(object, &overflow);
  if (!overflow) return small;
  uint64_t large = PyLong_AsUnsignedLongLong(object);
  if (!PyErr_Occurred()) return large;
  PyErr_Clear();
  double huge = PyLong_AsDouble(object);
  if (!PyErr_Occurred()) return huge;
  PyErr_Clear();
  return overflow * std::numeric_limits<double>::max();
}

// A number, a dict or a list.
nb::object make_plain(nb::handle value, std::string_view name, bool struct_wanted = false) {
  static nb::handle plain;
  if (!plain) plain = helper("plain").release();
  return plain(value, to_str(name), struct_wanted);
}

// Follows the type, so that a value which contains itself, or is enormous, costs nothing. What does not fit
// is passed on in outline, for the packer to refuse.
Value to_value(nb::handle given, const Type& type, std::string_view name, uint64_t recorder) {
  if (auto number = plain_number(given)) return {*number};
  if (PyDict_CheckExact(given.ptr())) {
    Value::Record record;
    record.reserve(type.members.size());
    for (auto [key, field] : nb::borrow<nb::dict>(given)) {
      nb::object held = nb::borrow(field);
      std::string field_name = text_of(key);
      auto member = std::ranges::find(type.members, field_name, &shader::Member::name);
      bool known = member != type.members.end();
      record.push_back(
          {std::move(field_name), known ? to_value(held, *member->type, name, recorder) : Value{}});
      if (!known) break;
    }
    return {std::move(record)};
  }
  if (is_sequence(given) && nb::len(given) <= kLargestValue) {
    Value::List list(nb::len(given));
    for (size_t i = 0; type.element && list.size() == type.count && i < list.size(); ++i)
      list[i] = to_value(nb::object(given[i]), *type.element, name, recorder);
    return {std::move(list)};
  }
  if (auto* placeholder = to_placeholder(given, recorder)) return {*placeholder};
  return to_value(make_plain(given, name, type.kind == Type::Kind::structure), type, name, recorder);
}

Argument to_argument(nb::handle given, const shader::Binding& binding, uint64_t recorder) {
  if (const View* view = as<View>(given)) {
    warn_if_doubtful(binding, {*view->item, view->slice.bytes, view->row_bytes});
    return *view;
  }
  const Type& type = *binding.type;
  if (binding.writable || type.runtime_sized() || type.size > kLargestValue) return Value{};
  return to_value(given, type, name_of(binding), recorder);
}

void set_axis(Extent& extent, size_t axis, nb::handle given, uint64_t recorder) {
  if (auto* scalar = PyLong_CheckExact(given.ptr()) ? nullptr : to_placeholder(given, recorder)) {
    if (scalar->type != shader::Scalar::u32 && scalar->type != shader::Scalar::i32) {
      fail(ErrorKind::argument, extent.name(), " is the ", name_of(scalar->type), " scalar ",
           quote(scalar->name), "; expected one of uint32 or int32.");
    }
    extent.scalars[axis] = *scalar;
    return;
  }
  nb::object index = nb::steal(PyBool_Check(given.ptr()) ? nullptr : PyNumber_Index(given.ptr()));
  PyErr_Clear();
  if (!index || index < nb::int_(0)) {
    fail(ErrorKind::argument, extent.name(), " has ", describe_value(given),
         "; expected one to three whole numbers, each 0 or more.");
  }
  extent.counts[axis] = PyLong_AsUnsignedLongLong(index.ptr());  // the largest, if it is larger still
  PyErr_Clear();
}

// -1 for bytes, and for what is not a sequence.
Py_ssize_t sequence_length(nb::handle given) {
  if (PyBytes_Check(given.ptr()) || !PySequence_Check(given.ptr())) return -1;
  Py_ssize_t length = PySequence_Size(given.ptr());
  PyErr_Clear();
  return length;
}

Extent to_extent(nb::handle threads, nb::handle workgroups, uint64_t recorder) {
  if (threads.is_none() == workgroups.is_none())
    fail(ErrorKind::argument, "A dispatch takes exactly one of threads= and workgroups=.");
  Extent extent{!threads.is_none()};
  nb::handle given = extent.threads ? threads : workgroups;
  if (PyLong_CheckExact(given.ptr())) {
    set_axis(extent, 0, given, recorder);
  } else if (const View* view = as<View>(given)) {
    extent.buffer = *view;
  } else if (Py_ssize_t axes = sequence_length(given); axes >= 0) {
    if (axes < 1 || axes > 3)
      fail(ErrorKind::argument, extent.name(), " has ", axes, " axes; expected 1 to 3.");
    for (Py_ssize_t axis = 0; axis < axes; ++axis) {
      nb::object count = nb::steal(PySequence_GetItem(given.ptr(), axis));
      PyErr_Clear();
      set_axis(extent, axis, count ? count : given, recorder);
    }
  } else {
    set_axis(extent, 0, given, recorder);
  }
  return extent;
}

}  // namespace

std::string describe_value(nb::handle value) { return nb::str(helper("describe")(value)).c_str(); }

nb::dict to_dict(nb::handle mapping, const char* name) {
  if (PyDict_CheckExact(mapping.ptr())) return nb::borrow<nb::dict>(mapping);
  return mapping.is_none() ? nb::dict() : nb::borrow<nb::dict>(helper("as_dict")(mapping, name));
}

Number to_number(nb::handle value, std::string_view name) {
  std::optional<Number> number = plain_number(value);
  if (!number) number = plain_number(make_plain(value, name));
  if (!number)
    fail(ErrorKind::argument, "The scalar ", quote(name), " is ", describe_value(value),
         "; expected a number.");
  return *number;
}

const shader::Placeholder* to_placeholder(nb::handle value, uint64_t recorder) {
  const PyScalar* scalar = as<PyScalar>(value);
  if (scalar && scalar->recorder != recorder) {
    fail(ErrorKind::argument, "The scalar ", quote(scalar->placeholder.name),
         " can be used only with the recorder that made it.");
  }
  return scalar ? &scalar->placeholder : nullptr;
}

Deadline to_deadline(nb::handle timeout_s) {
  if (timeout_s.is_none()) return {};
  std::optional<Number> number = plain_number(timeout_s);
  auto to_double = [](auto value) { return static_cast<double>(value); };
  double seconds = number && !std::holds_alternative<bool>(*number) ? std::visit(to_double, *number) : -1;
  return Deadline(seconds >= 0 ? seconds : nb::cast<double>(helper("seconds")(timeout_s)));
}

Call to_call(nb::handle kernel, nb::handle arguments, nb::handle threads, nb::handle workgroups,
             uint64_t recorder) {
  const PyKernel* known = as<PyKernel>(kernel);
  if (!known)
    fail(ErrorKind::argument, "kernel is ", describe_value(kernel),
         "; expected a result of Device.kernel().");
  const Kernel& target = *known->kernel;
  Call call{known->kernel, std::vector<Argument>(target.parameter_count()),
            to_extent(threads, workgroups, recorder)};
  nb::dict given = to_dict(arguments, "arguments");
  for (auto [borrowed_key, borrowed_value] : given) {
    nb::object key = nb::borrow(borrowed_key), value = nb::borrow(borrowed_value);
    PyObject* place = PyDict_GetItem(known->parameters.ptr(), key.ptr());
    if (!place) refuse_name(target, text_of(key));
    if (place == Py_None) continue;
    size_t index = PyLong_AsSize_t(place);
    if (call.arguments[index].index())
      fail(ErrorKind::argument, "The argument ", quote(name_of(target.parameter(index))), " is given twice.");
    call.arguments[index] = to_argument(value, target.parameter(index), recorder);
  }
  return call;
}

}  // namespace gpulane::bindings
