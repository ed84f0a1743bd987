#include "engines/host_room.h"

#include <algorithm>
#include <atomic>
#include <chrono>

#include "base/address_space.h"
#include "base/error.h"
#include "base/numbers.h"

namespace gpulane::engine {
namespace {

// Left for the driver's threads, for Dawn, which allocates in batches, and for the caller to handle the
// error.
constexpr uint64_t kSpareBytes = 80 * MiB;
constexpr uint64_t kSpareMappings = 2048;
constexpr uint64_t kBytesPerSet = 8 * KiB;
constexpr uint64_t kMappingsPerPipeline = 8;
// Counting the mappings is slow, so each count is trusted for a quarter of those left, and for at least this
// many. It is trusted only for a while, since the rest of the process takes mappings too.
constexpr int64_t kMappingsPerCount = 1024;
constexpr auto kTimePerCount = std::chrono::seconds(1);

std::atomic<int64_t> mappings_until_next_count = 0;
std::atomic<std::chrono::steady_clock::time_point> next_count_at;

void check_room(const Adapter& adapter, uint64_t bytes, uint64_t mappings) {
  if (adapter.kind != "software") return;
  if (auto left = address_space_left_bytes(); left && *left < bytes + kSpareBytes) {
    fail(ErrorKind::out_of_memory, "The software driver needs ", bytes + kSpareBytes,
         " bytes of address space, and the process's limit leaves ", *left, ". Raise it with `ulimit -v`.");
  }
  auto now = std::chrono::steady_clock::now();
  if ((mappings_until_next_count -= static_cast<int64_t>(mappings)) > 0 && now < next_count_at.load()) return;
  mappings_until_next_count = 0;
  std::optional<uint64_t> left = mappings_left();
  if (left && *left < mappings + kSpareMappings) {
    fail(ErrorKind::out_of_memory,
         "The software driver takes a memory mapping for each dispatch of each request in flight, and the "
         "process has too few left (",
         *left, "). Lower max_in_flight, drop graphs, or raise the system's vm.max_map_count.");
  }
  mappings_until_next_count =
      std::max(kMappingsPerCount, static_cast<int64_t>(left ? (*left - mappings) / 4 : 0));
  next_count_at = now + kTimePerCount;
}

}  // namespace

void check_room_for_memory(const Adapter& adapter, uint64_t bytes) { check_room(adapter, bytes, 1); }
void check_room_for_sets(const Adapter& adapter, uint64_t count) {
  check_room(adapter, count * kBytesPerSet, count);
}
void check_room_for_pipeline(const Adapter& adapter) { check_room(adapter, 0, kMappingsPerPipeline); }

}  // namespace gpulane::engine
