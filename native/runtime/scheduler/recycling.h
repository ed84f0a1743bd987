// An allocator that keeps a few freed blocks for the next object of their type, so that a request makes no
// call to malloc. Safe from any thread.
#pragma once

#include <array>
#include <atomic>
#include <memory>

namespace gpulane {

template <class T>
struct RecyclingAllocator {
  using value_type = T;

  RecyclingAllocator() = default;
  template <class U>
  RecyclingAllocator(const RecyclingAllocator<U>&) {}
  bool operator==(const RecyclingAllocator&) const = default;

  // For one object at a time, as std::allocate_shared asks.
  T* allocate(size_t) {
    for (std::atomic<T*>& spare : spares) {
      if (T* block = spare.load(std::memory_order_relaxed) ? spare.exchange(nullptr) : nullptr) return block;
    }
    return std::allocator<T>().allocate(1);
  }

  void deallocate(T* block, size_t) noexcept {
    for (std::atomic<T*>& spare : spares) {
      T* none = nullptr;
      if (!spare.load(std::memory_order_relaxed) && spare.compare_exchange_strong(none, block)) return;
    }
    std::allocator<T>().deallocate(block, 1);
  }

  static inline std::array<std::atomic<T*>, 16> spares{};
};

}  // namespace gpulane
