// Discovery's results go to Python as tuples, in the order of the fields of its dataclasses.
#pragma once

#include "bindings/common.h"
#include "discover/discover.h"

namespace gpulane::bindings {

template <class Items, class Convert>
nb::tuple to_tuple(const Items& items, Convert convert) {
  auto tuple = nb::steal<nb::tuple>(PyTuple_New(static_cast<Py_ssize_t>(std::size(items))));
  if (!tuple.is_valid()) throw nb::python_error();
  Py_ssize_t place = 0;
  for (const auto& item : items)
    PyTuple_SetItem(tuple.ptr(), place++, nb::object(convert(item)).release().ptr());
  return tuple;
}

// An inventory as Python objects. To convert it costs more than to read all the figures.
struct Converted {
  std::shared_ptr<const discover::Inventory> inventory;
  nb::tuple gpus;  // without the fields that a reading has
  nb::tuple links;
  nb::tuple ids;
};
Converted converted(const std::shared_ptr<const discover::Inventory>& inventory);

nb::tuple reading_row(const discover::Reading& reading);
nb::tuple driver_row(const discover::DriverStatus& status);
nb::tuple system_row(const discover::System& system);

// A finished GpuUsage, since its own __init__ would take longer than asking the driver does.
nb::object to_usage(const discover::Load& load);

nb::dict free_memory_by_id(discover::Sample<discover::Bytes> sample);
nb::dict usage_by_id(const discover::Sample<discover::Load>& sample);

}  // namespace gpulane::bindings
