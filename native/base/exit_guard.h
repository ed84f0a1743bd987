// Protects forked children from an exit handler that would crash in them.
#pragma once

#include <atomic>

namespace gpulane {

// With glibc, a child that is forked while this object exists skips the C exit handlers that were registered
// before the object was made. Other C libraries offer no way to do that.
class ChildExitGuard {
 public:
  ChildExitGuard();
  ~ChildExitGuard() {
    if (active_) *active_ = false;
  }
  ChildExitGuard(const ChildExitGuard&) = delete;
  ChildExitGuard& operator=(const ChildExitGuard&) = delete;

 private:
  std::atomic<bool>* active_ = nullptr;
};

}  // namespace gpulane
