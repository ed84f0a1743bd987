#include "bindings/submission.h"

#include <nanobind/stl/optional.h>

#include "bindings/arguments.h"

namespace gpulane::bindings {
namespace {

using namespace nb::literals;
using Self = nb::pointer_and_handle<PySubmission>;

// Threads that wait together share one set of arrays. Python code runs here, and with it other threads.
std::shared_ptr<PinnedOutputs> pin_outputs(PySubmission& self) {
  if (self.pinned) return self.pinned;
  PySubmission::Results& results = self.results;
  const PyGraph& graph = *nb::inst_ptr<PyGraph>(results.graph);
  nb::object given = results.arrays ? results.arrays : nb::none();
  nb::dict arrays = output_arrays(graph, given, results.scalars);
  auto pinned = std::make_shared<PinnedOutputs>(graph, arrays, results.scalars);
  if (self.pinned || self.complete) return self.pinned;
  results.arrays = arrays;
  return self.pinned = pinned;
}

nb::object wait(Self self, nb::handle timeout_s) {
  PySubmission& work = *self.p;
  Deadline deadline = to_deadline(timeout_s);
  std::shared_ptr<PinnedOutputs> pinned = work.results.graph && !work.complete ? pin_outputs(work) : nullptr;
  if (!work.complete) {
    begin_job(
        work.handle, [&] { work.handle.wait(deadline, pinned ? pinned->spans() : Outputs()); },
        [&] { return nb::borrow(self.h); });
    if (pinned && !work.complete) pinned->finish();
    work.complete = true;
    work.pinned = nullptr;
  }
  return work.results.graph ? work.results.arrays : nb::none();
}

// For a task whose time is up. The arrays that it gave are its own again.
void expire(Self self) {
  PySubmission& work = *self.p;
  begin_job(
      work.handle, [&] { work.handle.expire(); },
      [&] {
        if (work.results.arrays) work.results.arrays = buffers_among(work.results.arrays);
        work.results.memory = nullptr;
        return nb::borrow(self.h);
      });
}

// A device may keep its last Pending, so the collector must see what that holds.
int traverse(PyObject* object, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(object));
  if (!nb::inst_ready(object)) return 0;
  const PySubmission& self = *nb::inst_ptr<PySubmission>(object);
  for (PyObject* held : {self.device.ptr(), self.results.graph.ptr(), self.results.arrays.ptr()})
    Py_VISIT(held);
  return 0;
}

PyType_Slot slots[] = {{Py_tp_traverse, reinterpret_cast<void*>(traverse)}, {0, nullptr}};

}  // namespace

nb::object to_pending(const PyDevice& core, nb::handle device, JobHandle handle,
                      PySubmission::Results results) {
  nb::object pending = nb::inst_alloc(core.pending);
  new (nb::inst_ptr<PySubmission>(pending))
      PySubmission{nb::borrow(device), std::move(results), std::move(handle)};
  nb::inst_mark_ready(pending);
  return pending;
}

void raise_timeout(const Error& error, nb::handle pending) {
  nb::object type = package_attr("_errors", "WaitTimeoutError"), value = type(to_str(error.what()));
  value.attr("submitted") = !pending.is_none();
  value.attr("pending") = pending;
  PyErr_SetObject(type.ptr(), value.ptr());
  throw nb::python_error();
}

void bind_submission(nb::module_& m) {
  nb::class_<PySubmission>(m, "Submission", nb::type_slots(slots))
      .def_ro("_device", &PySubmission::device)
      .def("_wait", wait, "timeout_s"_a.none())
      .def("_done",
           [](PySubmission& self) {
             return self.complete || without_gil([&] { return self.handle.poll(Until::finished); });
           })
      // The rest is for tasks, whose jobs are begun with start().
      .def(
          "_subscribe",
          [](PySubmission& self, bool accepted) -> std::optional<uint64_t> {
            Until until = accepted ? Until::accepted : Until::finished;
            if (self.complete || self.handle.poll(until)) return std::nullopt;
            return self.handle.subscribe(until);
          },
          "accepted"_a)
      .def("_seconds_left",
           [](const PySubmission& self) -> std::optional<double> {
             const Deadline& deadline = self.handle.deadline();
             return deadline.is_set() ? std::optional(seconds(deadline.end() - Clock::now())) : std::nullopt;
           })
      .def("_promise", [](PySubmission& self) { without_gil([&] { self.handle.promise(); }); })
      .def("_withdraw", [](PySubmission& self) { without_gil([&] { self.handle.withdraw(); }); })
      .def("_expire", expire);
}

}  // namespace gpulane::bindings
