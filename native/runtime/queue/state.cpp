#include "runtime/queue/state.h"

namespace gpulane {

void DeviceState::check() const {
  if (inherited()) {
    fail(ErrorKind::fork, "The device ", quote(name_),
         " was opened before fork(), and GPU drivers do not survive one. Open devices after forking, or "
         "start processes with the 'spawn' method.");
  }
  if (closed_) fail(ErrorKind::closed, "The device ", quote(name_), " has been closed.");
  if (lost_) throw Error(ErrorKind::device_lost, loss_);
}

Error DeviceState::lose(std::string_view cause) {
  std::lock_guard lock(losing_);
  if (!lost_) loss_ = concat("The device ", quote(name_), " is lost; open a new one. ", cause);
  lost_ = true;
  return {ErrorKind::device_lost, loss_};
}

void DeviceState::add_user() {
  ++users_;  // first, so that either this sees close() or the closing thread sees this
  try {
    check();
  } catch (...) {
    --users_;
    throw;
  }
}

}  // namespace gpulane
