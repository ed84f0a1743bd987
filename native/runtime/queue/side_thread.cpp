#include "runtime/queue/side_thread.h"

#include "base/thread.h"

namespace gpulane {

std::shared_ptr<SideCall> SideCall::start(std::shared_ptr<Queue> queue,
                                          std::function<void(const EngineUse&)> work) {
  auto call = std::make_shared<SideCall>();
  bool started = start_thread([call, queue = std::move(queue), work = std::move(work)]() mutable {
    std::optional<Failure> failure;
    try {
      queue->use(work);
    } catch (const std::exception&) {
      failure = Failure::current();
    }
    work = nullptr;  // what it holds is let go before the caller goes on
    std::lock_guard lock(call->mutex_);
    call->failure_ = std::move(failure);
    call->done_ = true;
    call->ended_.notify_all();
  });
  if (!started) fail(ErrorKind::out_of_memory, "The system could not start a thread to compile on.");
  return call;
}

void SideCall::wait(const Queue& queue, const Deadline& deadline) {
  std::unique_lock lock(mutex_);
  while (!ended_.wait_for(lock, deadline.next_block(), [&] { return done_; })) {
    lock.unlock();
    queue.state.check();
    deadline.check("a compile");
    lock.lock();
  }
  if (failure_) failure_->raise();
}

}  // namespace gpulane
