// State that belongs to the process: its environment, and surviving fork().
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

namespace gpulane {

std::optional<std::string> get_env(const char* name);
void set_env(const char* name, const std::optional<std::string>& value);

// Differs between a process and each of its forked descendants. Costs one load.
uint32_t fork_generation();

// The process's one T. It is never destroyed, so no driver is called from a static destructor, and a
// forked child gets a fresh one, so it inherits no held lock. T's constructor must be cheap: racing
// threads may each run it.
template <class T>
T& per_process() {
  struct Holder {
    uint32_t generation = fork_generation();
    T value{};
  };
  static std::atomic<Holder*> current;
  Holder* holder = current.load(std::memory_order_acquire);
  if (holder && holder->generation == fork_generation()) return holder->value;
  auto fresh = std::make_unique<Holder>();
  if (current.compare_exchange_strong(holder, fresh.get())) holder = fresh.release();
  return holder->value;
}

}  // namespace gpulane
