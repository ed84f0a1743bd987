// Making a SPIR-V module report its first access out of bounds.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "shader/signature.h"

namespace gpulane::shader {

// The storage buffer that a checked module reports to. It must start each dispatch as zeros.
Binding bounds_report();

// One index of one load, store or atomic.
struct CheckedIndex {
  std::string variable;             // empty where the module has no name for it
  std::optional<uint32_t> binding;  // of a buffer
  std::string_view space;           // "storage", "uniform", "immediate", "workgroup", "private" or "function"
  bool write = false;
  bool is_signed = false;
};

struct OutOfBounds {
  CheckedIndex where;
  int64_t index = 0;
  uint32_t length = 0;
  std::array<uint32_t, 3> thread{};  // its global invocation id
};

// Rewrites a valid module so that `entry` reports to set 0, `report_binding`. Wrong indices are clamped as
// Tint clamps them, except that those of runtime-sized arrays are left to the device if it is `robust`.
std::vector<CheckedIndex> add_bounds_checks(std::vector<uint32_t>& words, std::string_view entry,
                                            uint32_t report_binding, bool robust);

// The first wrong index of the thread that is nearest the origin, among those that had one.
std::optional<OutOfBounds> read_bounds_report(std::span<const CheckedIndex> checked,
                                              std::span<const std::byte> report);

}  // namespace gpulane::shader
