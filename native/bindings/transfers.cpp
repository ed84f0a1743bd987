// A device's methods that make buffers and move their bytes. `device` is the package's Device.
#include "bindings/arguments.h"
#include "bindings/submission.h"

namespace gpulane::bindings {
namespace {

using namespace nb::literals;

const Slice& transferable(const PyDevice& self, const View& view, const HostMemory& memory, bool write) {
  if (const char* problem = ownership_problem(view.slice, *self.device->queue, 0, write))
    fail(ErrorKind::argument, "The buffer to ", write ? "write " : "read ", problem, ".");
  if (view.slice.bytes != memory.bytes().size())
    fail(ErrorKind::argument, "The array does not fit the buffer.");
  return view.slice;
}

nb::object start(const PyDevice& self, nb::handle device, JobHandle job,
                 std::unique_ptr<HostMemory> memory = nullptr) {
  without_gil([&] { job.start(); });
  return to_pending(self, device, std::move(job), {.memory = std::move(memory)});
}

}  // namespace

void bind_transfers(nb::class_<PyDevice>& device) {
  device
      .def(
          "check_buffer_size",
          [](const PyDevice& self, uint64_t bytes) { self.device->transfers.check_buffer_size(bytes); },
          "bytes"_a)
      .def(
          "zeros",
          [](PyDevice& self, uint64_t bytes) {
            return View{without_gil([&] { return self.device->transfers.zeros(bytes); })};
          },
          "bytes"_a)
      .def(
          "upload",
          [](PyDevice& self, nb::handle array) {
            HostMemory memory(array, false);
            return View{without_gil([&] { return self.device->transfers.upload(memory.bytes()); })};
          },
          "array"_a)
      .def(
          "write",
          [](PyDevice& self, const View& view, nb::handle array) {
            HostMemory memory(array, false);
            const Slice& slice = transferable(self, view, memory, true);
            without_gil([&] { self.device->transfers.write(slice, memory.bytes(), {}, false).submit(); });
          },
          "view"_a, "array"_a)
      .def(
          "read",
          [](PyDevice& self, const View& view, nb::handle array, nb::handle timeout_s) {
            Deadline deadline = to_deadline(timeout_s);
            HostMemory memory(array, true);
            const Slice& slice = transferable(self, view, memory, false);
            without_gil([&] { self.device->transfers.read(slice, memory.bytes(), deadline).run(); });
          },
          "view"_a, "array"_a, "timeout_s"_a.none())
      .def(
          "copy",
          [](PyDevice& self, const View& from, const View& to) {
            without_gil([&] { self.device->copy(from.slice, to.slice).submit(); });
          },
          "source"_a, "target"_a)
      .def(
          "fill",
          [](PyDevice& self, const View& to, const nb::bytes& item) {
            auto bytes = bytes_of(item);
            without_gil([&] { self.device->fill(to.slice, bytes).submit(); });
          },
          "target"_a, "item"_a)
      .def(
          "start_write",
          [](PyDevice& self, nb::handle device, const View& view, nb::handle array, nb::handle timeout_s) {
            Deadline deadline = to_deadline(timeout_s);
            auto memory = std::make_unique<HostMemory>(array, false);
            JobHandle job = self.device->transfers.write(transferable(self, view, *memory, true),
                                                         memory->bytes(), deadline, true);
            return start(self, device, std::move(job), std::move(memory));
          },
          "device"_a, "view"_a, "array"_a, "timeout_s"_a.none())
      .def(
          "start_read",
          [](PyDevice& self, nb::handle device, const View& view, nb::handle array, nb::handle timeout_s) {
            Deadline deadline = to_deadline(timeout_s);
            auto memory = std::make_unique<HostMemory>(array, true);
            JobHandle job = self.device->transfers.read(transferable(self, view, *memory, false),
                                                        memory->bytes(), deadline);
            return start(self, device, std::move(job), std::move(memory));
          },
          "device"_a, "view"_a, "array"_a, "timeout_s"_a.none())
      .def(
          "start_copy",
          [](PyDevice& self, nb::handle device, const View& from, const View& to, nb::handle timeout_s) {
            Deadline deadline = to_deadline(timeout_s);
            return start(self, device,
                         without_gil([&] { return self.device->copy(from.slice, to.slice, deadline); }));
          },
          "device"_a, "source"_a, "target"_a, "timeout_s"_a.none());
}

}  // namespace gpulane::bindings
