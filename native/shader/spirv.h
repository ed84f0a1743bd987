// Reading and rebinding SPIR-V: Tint's output and callers' own.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "shader/signature.h"

namespace gpulane::shader {

constexpr uint32_t kCooperativeMatrixCapability = 6022;

struct SpirvModule {
  Signature signature;
  uint32_t version = 0;  // as in the header: 0x00010300
  std::vector<uint32_t> capabilities;
  std::vector<std::string> extensions;
  // The execution modes from DenormPreserve (0) to RoundingModeRTZ (4), each with the bits of its floats.
  std::set<std::pair<uint32_t, uint32_t>> float_controls;
};

// As the specification spells it, or its number if that is newer than this list.
std::string capability_name(uint32_t capability);

// Throws a compile error unless `code` is whole words.
std::vector<uint32_t> spirv_words(std::string_view code);

// Throws as reflect_wgsl() does. `constants` are specialization constants.
SpirvModule reflect_spirv(std::span<const uint32_t> words, const std::optional<std::string>& entry,
                          const Constants& constants);

// Throws a compile error for a module that is past shader/limits.h once it is specialized.
void check_spirv_limits(std::span<const uint32_t> words, const Constants& constants);

// A module to validate in this one's place, for a validator that knows only Vulkan 1.1 and SPIR-V 1.4: what
// Vulkan 1.3 allows beyond those is said in their terms. With `scalar_layout` its buffers are laid out anew,
// and reflect_spirv() is their only check. It also declares `extension`.
std::vector<uint32_t> copy_for_validation(std::span<const uint32_t> words, const Constants& constants,
                                          bool scalar_layout, std::string_view extension);

// Turns a copy's workgroup variables into private ones, and leaves out the instructions that cannot use
// those.
void make_workgroup_memory_private(std::vector<uint32_t>& copy);

// As outline_wgsl().
Signature outline_spirv(std::span<const uint32_t> words);

struct BindPoint {
  uint32_t group = 0;
  uint32_t binding = 0;
};

// Moves the variables at points[i] to set 0, binding i, and all others out of their way.
void flatten_bindings(std::vector<uint32_t>& words, std::span<const BindPoint> points);

}  // namespace gpulane::shader
