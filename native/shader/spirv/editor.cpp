#include "shader/spirv/editor.h"

#include <algorithm>

namespace gpulane::shader::spirv {
namespace {

constexpr size_t kBoundWord = 3, kLongestInstruction = 0xffff;

bool is_type(uint32_t op) { return (op >= kTypeVoid && op <= kTypeFunction) || op == kTypeCooperativeMatrix; }

}  // namespace

Editor::Editor(std::span<const uint32_t> words) : words_(words), bound_(words[kBoundWord]) {
  for_each_instruction(words, [&](Instruction instruction) {
    if (is_type(instruction.op())) {
      types_.emplace(instruction[1], instruction);
      Words key(instruction.words.begin() + 1, instruction.words.end());
      key[0] = instruction.op();
      type_ids_.emplace(std::move(key), instruction[1]);
    } else if (instruction.size() > 2 && types_.contains(instruction[1])) {
      // After the annotations, only an instruction with a result starts with a type.
      types_of_values_.emplace(instruction[2], instruction[1]);
    }
  });
}

Instruction Editor::type(uint32_t id) const {
  auto found = types_.find(id);
  if (found == types_.end()) malformed("%", id, " is not a type that gpulane knows");
  return found->second;
}

Instruction Editor::type_of(uint32_t value) const {
  auto found = types_of_values_.find(value);
  if (found == types_of_values_.end()) malformed("%", value, " is not a value of a type that gpulane knows");
  return type(found->second);
}

void Editor::append(Words& section, uint32_t op, const Words& operands) {
  if (operands.size() >= kLongestInstruction) malformed("an instruction with opcode ", op, " is too long");
  section.push_back(static_cast<uint32_t>(operands.size() + 1) << 16 | op);
  section.insert(section.end(), operands.begin(), operands.end());
}

uint32_t Editor::declare_distinct_type(Op op, Words operands) {
  operands.insert(operands.begin(), new_id());
  append(declarations_, op, operands);
  return operands[0];
}

uint32_t Editor::declare_type(Op op, Words operands) {
  Words key = operands;
  key.insert(key.begin(), op);
  uint32_t& id = type_ids_[key];
  if (!id) id = declare_distinct_type(op, std::move(operands));
  return id;
}

uint32_t Editor::constant(uint32_t value) {
  uint32_t &id = constants_[value], type = uint_type();
  if (!id) append(declarations_, kConstant, {type, id = new_id(), value});
  return id;
}

uint32_t Editor::variable(StorageClass storage, uint32_t type, uint32_t initializer) {
  Words operands{declare_type(kTypePointer, {storage, type}), new_id(), storage};
  if (initializer) operands.push_back(initializer);
  append(declarations_, kVariable, operands);
  // Earlier versions list only inputs and outputs in an entry point's interface.
  if (storage != kInput && words_[1] >= kVersion14) variables_.push_back(operands[1]);
  return operands[1];
}

void Editor::copy(std::span<const uint32_t> instruction) {
  functions_.insert(functions_.end(), instruction.begin(), instruction.end());
}

uint32_t Editor::value(uint32_t op, uint32_t type, Words operands) {
  operands.insert(operands.begin(), {type, new_id()});
  emit(op, operands);
  return operands[1];
}

Words Editor::finish(Instruction entry, const Words& inputs) const {
  Words out(words_.begin(), words_.begin() + kHeaderWords);
  out[kBoundWord] = bound_;
  auto add = [](Words& to, std::span<const uint32_t> more) { to.insert(to.end(), more.begin(), more.end()); };
  bool annotated = false, in_functions = false;
  for_each_instruction(words_, [&](Instruction instruction) {
    uint32_t op = instruction.op();
    if ((in_functions |= op == kFunction)) return;
    if (!annotated && (is_type(op) || op == kLine || op == kNoLine)) {
      add(out, annotations_);
      annotated = true;
    }
    if (instruction.words.data() != entry.words.data()) return add(out, instruction.words);
    Words operands(entry.words.begin() + 1, entry.words.end());
    add(operands, variables_);
    add(operands, inputs);
    append(out, op, operands);
  });
  add(out, declarations_);
  add(out, functions_);
  return out;
}

}  // namespace gpulane::shader::spirv
