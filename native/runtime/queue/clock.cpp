#include "runtime/queue/clock.h"

namespace gpulane {

Clock::time_point Clock::now() noexcept {
  return time_point(std::chrono::steady_clock::now().time_since_epoch());
}

}  // namespace gpulane
