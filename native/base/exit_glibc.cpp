#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "base/exit_guard.h"
#include "base/process.h"

namespace gpulane {
namespace {

// Never freed, because an exit handler cannot be unregistered.
struct Registration {
  uint32_t generation = fork_generation();
  std::atomic<bool> active = true;
};

void end_child_early(int status, void* argument) {
  const auto& registration = *static_cast<Registration*>(argument);
  if (!registration.active || registration.generation == fork_generation()) return;
  std::fflush(nullptr);
  _exit(status);
}

}  // namespace

ChildExitGuard::ChildExitGuard() {
  Registration* registration = std::make_unique<Registration>().release();
  active_ = &registration->active;
  on_exit(end_child_early, registration);
}

}  // namespace gpulane
