// Calling Python from a thread that Python may not have started.
#pragma once

#include <functional>

namespace gpulane::bindings {

// Call this once, when the extension is imported.
void watch_interpreter_exit();

// Runs `work` with the GIL, on any thread that does not hold it. The interpreter does not shut down until
// `work` has returned, and once it has begun to, this throws a "closed" Error and runs nothing.
// On a thread that Python did not start, a Python exception becomes an "unsupported" Error with its message.
// Whoever waits for such a thread must release the GIL first.
void call_python_from_any_thread(const std::function<void()>& work);

}  // namespace gpulane::bindings
