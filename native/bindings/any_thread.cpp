#include "bindings/any_thread.h"

#include <nanobind/nanobind.h>

#include <condition_variable>
#include <mutex>

#include "base/error.h"
#include "base/on_exit.h"
#include "base/process.h"

namespace gpulane::bindings {
namespace {

namespace nb = nanobind;

// Asking for the GIL during shutdown ends the thread, hangs it or crashes, depending on the moment.
struct Calls {
  std::mutex mutex;
  std::condition_variable finished;
  int running = 0;
  bool refused = false;
};

void finish_calls() {
  nb::gil_scoped_release released;
  Calls& calls = per_process<Calls>();
  std::unique_lock lock(calls.mutex);
  calls.refused = true;
  calls.finished.wait(lock, [&] { return calls.running == 0; });
}

// `atexit` drops its handlers once it has run them all, just before shutdown begins. Acting then, and not in
// a handler, leaves gpulane usable in the handlers that run after ours.
struct ExitWatch {
  bool exiting = false;  // false when the handlers are only cleared, as multiprocessing does in a child
  ~ExitWatch() {
    if (exiting) finish_calls();
  }
};

}  // namespace

void watch_interpreter_exit() {
  auto handler = [watch = std::make_shared<ExitWatch>()] { watch->exiting = true; };
  nb::module_::import_("atexit").attr("register")(nb::cpp_function(std::move(handler)));
}

void call_python_from_any_thread(const std::function<void()>& work) {
  Calls& calls = per_process<Calls>();
  {
    std::lock_guard lock(calls.mutex);
    if (calls.refused) fail(ErrorKind::closed, "Python is shutting down.");
    ++calls.running;
  }
  OnExit leave{[&] {
    std::lock_guard lock(calls.mutex);
    --calls.running;
    calls.finished.notify_all();
  }};
  bool started_by_python = PyGILState_GetThisThreadState() != nullptr;
  nb::gil_scoped_acquire gil;
  try {
    work();
  } catch (const nb::python_error& error) {
    // Destroying a python_error takes the GIL, which another thread could not do safely later.
    if (started_by_python) throw;
    fail(ErrorKind::unsupported, nb::str(error.value()).c_str());
  }
}

}  // namespace gpulane::bindings
