#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <iterator>

#include "base/address_space.h"

namespace gpulane {
namespace {

std::optional<uint64_t> first_number_in(const char* path) {
  uint64_t number = 0;
  return std::ifstream(path) >> number ? std::optional(number) : std::nullopt;
}

}  // namespace

std::optional<uint64_t> address_space_left_bytes() {
  rlimit limit{};
  if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return std::nullopt;
  std::optional<uint64_t> pages = first_number_in("/proc/self/statm");
  if (!pages) return std::nullopt;
  return limit.rlim_cur - std::min<uint64_t>(limit.rlim_cur, *pages * sysconf(_SC_PAGESIZE));
}

std::optional<uint64_t> mappings_left() {
  std::optional<uint64_t> most = first_number_in("/proc/sys/vm/max_map_count");
  std::ifstream maps("/proc/self/maps");
  if (!most || !maps) return std::nullopt;
  uint64_t used = std::count(std::istreambuf_iterator<char>(maps), {}, '\n');
  return *most - std::min(*most, used);
}

}  // namespace gpulane
