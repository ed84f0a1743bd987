// Deferred deletion. A resource's owner only lets go of it. It is destroyed from here, once the GPU has
// finished all that was submitted by then, or when the device closes.
#pragma once

#include <atomic>
#include <list>
#include <mutex>
#include <utility>

#include "engines/engine.h"

namespace gpulane {

using engine::Serial;

enum class Purpose { buffer, graph, staging, other };

struct MemoryStats {
  uint64_t buffer_count = 0;
  uint64_t buffer_bytes = 0;
  uint64_t graph_bytes = 0;
  uint64_t staging_bytes = 0;
  uint64_t retiring_bytes = 0;  // dropped, but perhaps still in use by the GPU
  uint64_t total_bytes = 0;
  uint64_t peak_bytes = 0;
  std::optional<uint64_t> reserved_bytes;
};

class EngineUse;

// Safe from any thread. Its lock is never held while a driver is called.
class Resources {
 public:
  struct Entry {
    std::unique_ptr<engine::Resource> resource;
    Purpose purpose = Purpose::other;
    uint64_t bytes = 0;
    Serial last_use = 0;
  };
  using Place = std::list<Entry>::iterator;

  Place add(std::unique_ptr<engine::Resource> resource, Purpose purpose, uint64_t bytes);
  void retire(Place place, Serial last_use) noexcept;

  // For a resource that the GPU is known to be done with.
  void destroy_now(const EngineUse&, Place place) noexcept;
  void destroy_retired(const EngineUse&, Serial finished) noexcept;
  // When the device closes. Their owners may outlive them.
  void destroy_all(const EngineUse&);

  // The submission that the longest-retired resource waits for, if any is retired.
  std::optional<Serial> first_awaited();
  // Whether a thread is inside destroy_retired(), with memory that the driver does not yet have back.
  bool destroying() const { return destroying_ != 0; }
  uint64_t retiring_bytes() const { return retiring_bytes_; }
  MemoryStats stats();

 private:
  void count(const Entry& entry, int sign);

  std::mutex mutex_;
  std::list<Entry> live_, retired_;
  std::atomic<int> destroying_ = 0;
  std::atomic<uint64_t> retiring_bytes_ = 0;
  MemoryStats stats_;
};

// Takes resources back from their owners.
class Retirer {
 public:
  virtual void retire(Resources::Place place) noexcept = 0;

 protected:
  ~Retirer() = default;
};

// A resource of a device. It may be dropped at any time and on any thread, but used only with an EngineUse.
template <class T>
class Owned {
 public:
  Owned() = default;
  Owned(std::shared_ptr<Retirer> retirer, Resources::Place place, T* resource)
      : retirer_(std::move(retirer)), place_(place), resource_(resource) {}
  Owned(Owned&& other) noexcept { *this = std::move(other); }
  Owned& operator=(Owned&& other) noexcept {
    std::swap(retirer_, other.retirer_);
    std::swap(place_, other.place_);
    std::swap(resource_, other.resource_);
    return *this;
  }
  ~Owned() {
    if (resource_) retirer_->retire(place_);
  }

  T* get() const { return resource_; }
  T* operator->() const { return resource_; }
  T& operator*() const { return *resource_; }
  explicit operator bool() const { return resource_ != nullptr; }

  // Skips the deferral, for a resource that the GPU is known to be done with.
  void destroy_now(const EngineUse& use, Resources& resources) noexcept {
    if (std::exchange(resource_, nullptr)) resources.destroy_now(use, place_);
    retirer_ = nullptr;
  }

 private:
  std::shared_ptr<Retirer> retirer_;
  Resources::Place place_{};
  T* resource_ = nullptr;
};

}  // namespace gpulane
