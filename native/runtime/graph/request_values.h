// What a caller gives with a request, and the checks that come before anything runs.
#pragma once

#include "runtime/graph/recipe.h"

namespace gpulane {

// A device buffer for a parameter, or in place of an input's or an output's array.
struct GivenBuffer {
  uint32_t port = 0;
  Slice slice;
};

struct RequestValues {
  // One for each input. It may be shorter than the port, and is empty where a buffer is given.
  std::span<const std::span<const std::byte>> inputs;
  std::span<const uint64_t> scalars;  // each in the low bytes, as its type lays it out
  std::vector<GivenBuffer> buffers;
};

// How much of an output a request returns. The scalars have been checked.
uint64_t output_bytes(const Port& port, std::span<const uint64_t> scalars);
// The workgroup counts of one of a recipe's scalar extents.
std::array<uint32_t, 3> workgroups_of(const Recipe& recipe, const Recipe::LateExtent& late,
                                      std::span<const uint64_t> scalars);

// Each check throws an argument error. Safe from any thread.
class RequestChecker {
 public:
  RequestChecker(const Recipe& recipe, const Queue& queue);

  void check_scalars(std::span<const uint64_t> scalars) const;
  void check_buffers(std::span<const GivenBuffer> buffers, std::span<const uint64_t> scalars) const;

 private:
  struct Range {
    uint64_t buffer = 0, begin = 0, end = 0;
    auto operator<=>(const Range&) const = default;
  };

  void check_alone(const GivenBuffer& given, std::span<const uint64_t> scalars) const;
  void check_against_recorded(const GivenBuffer& given) const;
  void check_pair(const GivenBuffer& one, const GivenBuffer& other) const;
  void check_binding_rule(uint32_t parameter, uint64_t other, const std::string& other_name) const;

  const Recipe& recipe_;
  const Queue& queue_;
  std::vector<Range> used_, written_;  // of recorded buffers; sorted and merged
  // A parameter and a Slice::memory() of which one step binds one read-only and the other writable, and that
  // step.
  std::map<std::pair<uint32_t, uint64_t>, uint32_t> bound_unalike_;
};

}  // namespace gpulane
