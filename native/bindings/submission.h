// A job as Python holds it: the base of the package's Pending.
#pragma once

#include "bindings/request.h"

namespace gpulane::bindings {

struct PySubmission {
  // What the job's results go to. It is made with the GIL held, and outlives the job's handle.
  struct Results {
    nb::object graph;                    // a PyGraph, if the job is a request
    nb::object arrays;                   // as from output_arrays(), but perhaps not yet all of them
    std::vector<uint64_t> scalars;       // if they give the outputs' lengths
    std::unique_ptr<HostMemory> memory;  // that a read or a write uses
  };

  nb::object device;  // the package's Device
  Results results;
  JobHandle handle;
  std::shared_ptr<PinnedOutputs> pinned;  // shared by the threads that are waiting
  bool complete = false;
};

// As a Pending. Its Python constructor would cost as much as the rest of a submission.
nb::object to_pending(const PyDevice& core, nb::handle device, JobHandle handle,
                      PySubmission::Results results = {});

// Raises a WaitTimeoutError. `pending` is None if the work never runs.
[[noreturn]] void raise_timeout(const Error& error, nb::handle pending);

// Calls `begin` without the GIL. If that times out and the job runs anyway, the error has `pending()`.
template <class Begin, class Pending>
void begin_job(JobHandle& handle, Begin begin, Pending pending) {
  try {
    without_gil(begin);
  } catch (const Error& error) {
    if (error.kind != ErrorKind::timeout) throw;
    raise_timeout(error, handle.committed() ? pending() : nb::none());
  }
}

}  // namespace gpulane::bindings
