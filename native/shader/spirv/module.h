// An index of a SPIR-V module. It refers to the module's words, and trusts none of them.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "shader/spirv/instruction.h"

namespace gpulane::shader::spirv {

// Ids come from the input, so they are keys of ordered maps: never indexes, and never hashed.
class Module {
 public:
  static constexpr uint32_t kWhole = UINT32_MAX;  // in place of a member's index

  explicit Module(std::span<const uint32_t> words);

  std::vector<uint32_t> capabilities;
  std::vector<std::string> extensions;
  uint32_t addressing_model = 0, memory_model = 0;
  std::vector<Instruction> compute_entries;
  std::vector<Instruction> execution_modes;
  std::vector<Instruction> constants;  // in the order of their definitions
  std::vector<Instruction> variables;  // at module scope

  // Of a type, a constant or a variable.
  Instruction definition(uint32_t id) const;
  bool defines(uint32_t id) const { return definitions_.contains(id); }
  std::string name(uint32_t id, uint32_t member = kWhole) const;
  // The decoration's operand, or 0 for one that has none.
  std::optional<uint32_t> decoration(Decoration which, uint32_t id, uint32_t member = kWhole) const;

  // The module's variables that a function and its callees use.
  std::set<uint32_t> variables_used_by(uint32_t function) const;

 private:
  void index(Instruction instruction);
  void define(uint32_t id, Instruction instruction);

  std::map<uint32_t, Instruction> definitions_;
  std::map<std::pair<uint32_t, uint32_t>, Instruction> names_;
  std::map<std::tuple<uint32_t, uint32_t, uint32_t>, uint32_t> decorations_;
  std::map<uint32_t, std::span<const uint32_t>> functions_;
};

}  // namespace gpulane::shader::spirv
