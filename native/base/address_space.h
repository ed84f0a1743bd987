// How much more this process may map. Each gives nothing where there is no limit, or it is not known.
#pragma once

#include <cstdint>
#include <optional>

namespace gpulane {

// Under RLIMIT_AS. Costs one system call where there is no limit.
std::optional<uint64_t> address_space_left_bytes();
// Under vm.max_map_count. Reads a line for each mapping that the process has.
std::optional<uint64_t> mappings_left();

}  // namespace gpulane
