#include "runtime/graph/slots.h"

namespace gpulane {

Slot& Slots::add(const EngineUse& use, const Recipe& recipe, size_t most_programs) {
  return *slots_.emplace_back(std::make_unique<Slot>(use, recipe, most_programs));
}

Slot* Slots::take(std::shared_ptr<SlotHolder> job, bool may_move_results) {
  std::unique_lock lock(mutex_);
  Slot* oldest = nullptr;
  for (const auto& slot : slots_) {
    if (!slot->holder_) {
      slot->holder_ = std::move(job);
      return slot.get();
    }
    if (slot->holder_->ended() && (!oldest || slot->holder_->position() < oldest->holder_->position()))
      oldest = slot.get();
  }
  if (!oldest) fail(ErrorKind::internal, "A request passed its gate, but the graph has no frame for it.");
  if (!may_move_results) return nullptr;
  std::swap(oldest->holder_, job);
  lock.unlock();
  try {
    job->leave_slot();
  } catch (...) {
    lock.lock();
    std::swap(oldest->holder_, job);
    throw;
  }
  return oldest;
}

void Slots::give_back(Slot& slot, const SlotHolder& job) noexcept {
  std::shared_ptr<SlotHolder> former;  // let go after the lock
  std::lock_guard lock(mutex_);
  if (slot.holder_.get() == &job) former = std::move(slot.holder_);
}

}  // namespace gpulane
