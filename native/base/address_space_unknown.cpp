#include "base/address_space.h"

namespace gpulane {

std::optional<uint64_t> address_space_left_bytes() { return std::nullopt; }
std::optional<uint64_t> mappings_left() { return std::nullopt; }

}  // namespace gpulane
