// Adds declarations and code to a valid SPIR-V module.
#pragma once

#include <initializer_list>
#include <map>
#include <vector>

#include "shader/spirv/instruction.h"

namespace gpulane::shader::spirv {

using Words = std::vector<uint32_t>;

class Editor {
 public:
  explicit Editor(std::span<const uint32_t> words);

  // Of the module as it was given. Both throw if the id has no type, or is none.
  Instruction type_of(uint32_t value) const;
  Instruction type(uint32_t id) const;

  uint32_t new_id() { return bound_++; }

  // These declare at module scope. The first two reuse an equal declaration.
  uint32_t declare_type(Op op, Words operands = {});
  uint32_t constant(uint32_t value);
  uint32_t declare_distinct_type(Op op, Words operands);
  uint32_t variable(StorageClass storage, uint32_t type, uint32_t initializer = 0);
  void annotate(Op op, const Words& operands) { append(annotations_, op, operands); }
  uint32_t uint_type() { return declare_type(kTypeInt, {32, 0}); }
  uint32_t bool_type() { return declare_type(kTypeBool); }

  // These add to the functions. The caller copies the module's own, with whatever goes between.
  void copy(std::span<const uint32_t> instruction);
  void emit(uint32_t op, const Words& operands = {}) { append(functions_, op, operands); }
  uint32_t value(uint32_t op, uint32_t type, Words operands);
  uint32_t number(Op op, Words operands) { return value(op, uint_type(), std::move(operands)); }
  uint32_t test(Op op, uint32_t a, uint32_t b) { return value(op, bool_type(), {a, b}); }

  // The new module. The new variables, and `inputs`, join the interface of `entry`.
  Words finish(Instruction entry, const Words& inputs) const;

 private:
  static void append(Words& section, uint32_t op, const Words& operands);

  std::span<const uint32_t> words_;
  uint32_t bound_;
  std::map<uint32_t, Instruction> types_;
  std::map<uint32_t, uint32_t> types_of_values_, constants_;
  std::map<Words, uint32_t> type_ids_;  // by opcode and operands
  Words annotations_, declarations_, functions_, variables_;
};

}  // namespace gpulane::shader::spirv
