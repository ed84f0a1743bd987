// A slow call of the engine that nothing can interrupt, such as a compile. It runs on a thread of its own, so
// that Ctrl-C and close() end the wait for it. The call itself goes on to its end.
#pragma once

#include <functional>

#include "runtime/queue/failure.h"
#include "runtime/queue/queue.h"

namespace gpulane {

// Safe from any thread.
class SideCall {
 public:
  // `work` must own all that it uses, as the caller may be gone before it ends.
  static std::shared_ptr<SideCall> start(std::shared_ptr<Queue> queue,
                                         std::function<void(const EngineUse&)> work);
  // Throws what the work threw.
  void wait(const Queue& queue, const Deadline& deadline = {});

 private:
  std::mutex mutex_;
  std::condition_variable ended_;
  bool done_ = false;
  std::optional<Failure> failure_;
};

// Starts a SideCall, waits for it, and returns what `work` did.
template <class Work>
auto on_side_thread(Queue& queue, Work work) {
  auto result = std::make_shared<std::optional<std::invoke_result_t<Work, const EngineUse&>>>();
  auto run = [result, work = std::move(work)](const EngineUse& use) { result->emplace(work(use)); };
  SideCall::start(queue.shared_from_this(), std::move(run))->wait(queue);
  return std::move(**result);
}

}  // namespace gpulane
