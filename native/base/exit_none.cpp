#include "base/exit_guard.h"

namespace gpulane {

ChildExitGuard::ChildExitGuard() = default;

}  // namespace gpulane
