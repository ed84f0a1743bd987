// Whether a device may be used: it may be closed, lost, or inherited through fork(). Safe from any thread.
#pragma once

#include <mutex>

#include "base/error.h"
#include "base/process.h"

namespace gpulane {

class DeviceState {
 public:
  explicit DeviceState(std::string name) : name_(std::move(name)) {}

  bool closed() const { return closed_; }
  bool lost() const { return lost_; }
  bool inherited() const { return generation_ != fork_generation(); }
  // Throws if it is any of the three.
  void check() const;

  void close() { closed_ = true; }
  // Marks the device as lost. Returns the error that every caller gets from now on, with the first cause.
  Error lose(std::string_view cause);

  // The engine is not destroyed while it has users. add_user() throws as check() does.
  void add_user();
  void remove_user() { --users_; }
  bool has_users() const { return users_ != 0; }

 private:
  const std::string name_;
  const uint32_t generation_ = fork_generation();
  std::atomic<int> users_ = 0;
  std::atomic<bool> closed_ = false, lost_ = false;
  std::mutex losing_;
  std::string loss_;  // written once, before lost_ is set
};

}  // namespace gpulane
