// The device. Its figures go to Python as tuples, in the order of the fields of their dataclasses.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/arguments.h"
#include "bindings/submission.h"
#include "runtime/open.h"

namespace gpulane::bindings {
namespace {

using namespace nb::literals;

// close() frees at once unless the GPU is busy for longer than this; then a thread does it later.
constexpr auto kPatienceToClose = std::chrono::milliseconds(250);

void check_signals() {
  WithGil gil;
  if (PyErr_CheckSignals() < 0) throw nb::python_error();
}

nb::tuple row(const Counters& c) {
  return nb::make_tuple(c.submissions, c.dispatches, c.encode_s, c.submit_s, c.wait_s, c.gpu_s,
                        c.timed_submissions);
}

// Without `waits` it returns at once, and the dispatch can be withdrawn until its turn comes.
nb::object run(PyDevice& self, nb::handle device, nb::handle kernel, nb::handle arguments, nb::handle threads,
               nb::handle workgroups, nb::handle timeout_s, bool waits) {
  Deadline deadline = to_deadline(timeout_s);
  Call call = to_call(kernel, arguments, threads, workgroups, 0);
  uint32_t tag = self.tag();
  return to_pending(self, device, without_gil([&] {
                      JobHandle job = self.device->dispatch(call, tag, deadline);
                      waits ? job.submit() : job.start();
                      return job;
                    }));
}

void synchronize(PyDevice& self, nb::handle device, nb::handle timeout_s) {
  JobHandle fence = make_fence(self.device->scheduler, to_deadline(timeout_s));
  begin_job(fence, [&] { fence.run(); }, [&] { return to_pending(self, device, std::move(fence)); });
}

std::vector<uint64_t> take_notices(PyDevice& self) {
  auto take = [&](const EngineUse& use) { return self.device->scheduler->take_notices(use, kCheckInterval); };
  return without_gil([&] { return self.device->queue->use(take); });
}

void bind_figures(nb::class_<PyDevice>& device) {
  device
      .def(
          "accounts",
          [](PyDevice& self, bool reset) {
            Accounts::Report report = without_gil([&] { return self.device->queue->report_accounts(reset); });
            return nb::make_tuple(row(report.since_reset), row(report.lifetime), report.gpu_s);
          },
          "reset"_a)
      .def("memory_stats",
           [](PyDevice& self) {
             MemoryStats s = without_gil([&] { return self.device->queue->memory_stats(); });
             return nb::make_tuple(s.buffer_count, s.buffer_bytes, s.graph_bytes, s.staging_bytes,
                                   s.retiring_bytes, s.total_bytes, s.peak_bytes, s.reserved_bytes);
           })
      .def("cache_stats", [](PyDevice& self) {
        KernelCache& cache = *self.device->kernels;
        self.device->queue->state.check();
        auto [s, disk] = without_gil([&] { return std::pair(cache.stats(), cache.disk.usage()); });
        return nb::make_tuple(s.memory_hits, s.disk_hits, s.misses, s.pipelines, s.compile_s, disk.entries,
                              disk.bytes,
                              disk.problem.empty() ? nb::none() : nb::object(to_str(disk.problem)));
      });
}

}  // namespace

void bind_device(nb::module_& m) {
  set_interrupt_check(check_signals);
  Py_AtExit(Cleanup::close_all_at_exit);

  nb::class_<PyDevice> device(m, "Device");
  device
      .def(
          "__init__",
          [](PyDevice* self, const Adapter& adapter, const std::string& engine, const nb::bytes& cache_folder,
             uint64_t cache_bytes, int64_t spin_ns, nb::callable current_tag, nb::type_object pending,
             bool staging, bool noncoherent, bool align256, bool uncached, bool unexecuted) {
            std::string folder(cache_folder.c_str(), cache_folder.size());
            auto opened = without_gil([&] {
              return std::make_shared<Device>(
                  open_engine(adapter, engine, {staging, noncoherent, align256, uncached, unexecuted}),
                  folder, cache_bytes, std::chrono::nanoseconds(spin_ns));
            });
            new (self) PyDevice{std::move(opened), std::move(current_tag), std::move(pending)};
          },
          "adapter"_a, "engine"_a, "cache_folder"_a, "cache_bytes"_a, "spin_ns"_a, "current_tag"_a,
          "pending"_a, "staging"_a = false, "noncoherent"_a = false, "align256"_a = false,
          "uncached"_a = false, "unexecuted"_a = false)
      .def_prop_ro("engine", [](const PyDevice& self) { return self.device->queue->engine_name; })
      .def_prop_ro("adapter", [](const PyDevice& self) { return self.device->queue->adapter; })
      .def_prop_ro("closed", [](const PyDevice& self) { return self.device->queue->state.closed(); })
      .def("check", [](const PyDevice& self) { self.device->queue->state.check(); })
      .def("start_tagging",
           [](PyDevice& self) {
             self.tagged = true;
             self.device->queue->state.check();
             self.device->queue->accounts.start_timing();
           })
      .def("close",
           [](PyDevice& self) { without_gil([&] { self.device->queue->cleanup.close(kPatienceToClose); }); })
      .def("run", run, "device"_a, "kernel"_a.none(), "arguments"_a.none(), "threads"_a.none(),
           "workgroups"_a.none(), "timeout_s"_a.none(), "waits"_a)
      .def("synchronize", synchronize, "device"_a, "timeout_s"_a.none())
      .def("take_notices", take_notices);
  bind_transfers(device);
  bind_sharing(device);
  bind_figures(device);
}

}  // namespace gpulane::bindings
