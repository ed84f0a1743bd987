#include "runtime/queue/resources.h"

namespace gpulane {

void Resources::count(const Entry& entry, int sign) {
  uint64_t change = entry.bytes * static_cast<uint64_t>(sign);
  if (entry.purpose == Purpose::buffer) {
    stats_.buffer_bytes += change;
    stats_.buffer_count += static_cast<uint64_t>(sign);
  }
  if (entry.purpose == Purpose::graph) stats_.graph_bytes += change;
  if (entry.purpose == Purpose::staging) stats_.staging_bytes += change;
}

Resources::Place Resources::add(std::unique_ptr<engine::Resource> resource, Purpose purpose, uint64_t bytes) {
  std::list<Entry> node;
  node.push_back({std::move(resource), purpose, bytes});
  Place place = node.begin();
  std::lock_guard lock(mutex_);
  live_.splice(live_.end(), node);
  count(*place, +1);
  stats_.total_bytes += bytes;
  stats_.peak_bytes = std::max(stats_.peak_bytes, stats_.total_bytes);
  return place;
}

void Resources::retire(Place place, Serial last_use) noexcept {
  std::lock_guard lock(mutex_);
  if (!place->resource) {
    live_.erase(place);
    return;
  }
  place->last_use = last_use;
  retired_.splice(retired_.end(), live_, place);
  count(*place, -1);
  retiring_bytes_ += place->bytes;
}

void Resources::destroy_now(const EngineUse&, Place place) noexcept {
  std::list<Entry> done;  // destroyed after the lock is released
  std::lock_guard lock(mutex_);
  count(*place, -1);
  stats_.total_bytes -= place->bytes;
  done.splice(done.end(), live_, place);
}

void Resources::destroy_retired(const EngineUse&, Serial finished) noexcept {
  std::list<Entry> done;
  {
    std::lock_guard lock(mutex_);
    if (retired_.empty() || retired_.front().last_use > finished) return;
    ++destroying_;
    while (!retired_.empty() && retired_.front().last_use <= finished) {
      retiring_bytes_ -= retired_.front().bytes;
      stats_.total_bytes -= retired_.front().bytes;
      done.splice(done.end(), retired_, retired_.begin());
    }
  }
  done.clear();
  --destroying_;
}

std::optional<Serial> Resources::first_awaited() {
  std::lock_guard lock(mutex_);
  return retired_.empty() ? std::nullopt : std::optional(retired_.front().last_use);
}

void Resources::destroy_all(const EngineUse&) {
  std::vector<std::unique_ptr<engine::Resource>> done;
  std::lock_guard lock(mutex_);
  for (auto* list : {&retired_, &live_}) {
    for (Entry& entry : *list) done.push_back(std::move(entry.resource));
  }
  retired_.clear();
  retiring_bytes_ = 0;
  stats_ = {.peak_bytes = stats_.peak_bytes};
}

MemoryStats Resources::stats() {
  std::lock_guard lock(mutex_);
  stats_.retiring_bytes = retiring_bytes_;
  return stats_;
}

}  // namespace gpulane
