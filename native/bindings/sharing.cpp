// A device's methods for memory that processes share.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "bindings/arguments.h"
#include "bindings/submission.h"

namespace gpulane::bindings {

using namespace nb::literals;

void bind_sharing(nb::class_<PyDevice>& device) {
  device
      .def(
          "upload_shareable",
          [](PyDevice& self, nb::handle array) {
            HostMemory memory(array, false);
            return View{without_gil([&] { return self.device->shared.upload(memory.bytes()); })};
          },
          "array"_a)
      // The address, the view's offset, and the bytes of the whole buffer.
      .def(
          "shared_place",
          [](PyDevice& self, const View& view) {
            if (const char* problem = ownership_problem(view.slice, *self.device->queue, 0, false))
              fail(ErrorKind::argument, "The buffer to share ", problem, ".");
            const Storage& storage = *view.slice.storage;
            std::string address = without_gil([&] { return SharedBuffers::address_of(storage); });
            return nb::make_tuple(address, view.slice.offset, storage.bytes);
          },
          "view"_a)
      .def(
          "attach_own",
          [](PyDevice& self, const std::string& address) {
            self.device->queue->state.check();
            Slice slice = without_gil([&] { return self.device->shared.attach_own(address); });
            return slice ? std::optional(View{slice}) : std::nullopt;
          },
          "address"_a)
      .def(
          "attach",
          [](PyDevice& self, uint64_t bytes, const nb::bytes& message, int memory, int listener) {
            engine::Sharing received{{message.c_str(), message.size()}, memory, listener};
            return View{without_gil([&] { return self.device->shared.attach(bytes, received); })};
          },
          "bytes"_a, "message"_a, "memory"_a, "listener"_a);
}

}  // namespace gpulane::bindings
