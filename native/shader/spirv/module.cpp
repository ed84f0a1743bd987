#include "shader/spirv/module.h"

#include <algorithm>

namespace gpulane::shader::spirv {
namespace {

constexpr uint32_t kComputeModel = 5;

// The operands that may name a variable or a function. A literal may equal an id by chance, so the
// instructions with literals are listed; for any other, wrongly finding a use is the safe mistake.
std::span<const uint32_t> pointer_operands(Instruction instruction) {
  auto range = [&](size_t first, size_t count = SIZE_MAX) {
    first = std::min(first, instruction.size());
    return instruction.words.subspan(first, std::min(count, instruction.size() - first));
  };
  uint32_t op = instruction.op();
  if (op >= kGroupNonUniformElect && op <= kGroupNonUniformQuadSwap) return {};
  if (op >= kSDot && op <= kSUDotAccSat) return {};
  switch (op) {
    case kLoad:
    case kArrayLength:
    case kCooperativeMatrixLoad:
      return range(3, 1);
    case kStore:
    case kCopyMemory:
    case kCopyMemorySized:
    case kCooperativeMatrixStore:
      return range(1, 2);
    case kVariable:
      return range(4);
    case kExtInst:
      return range(5);
    case kVectorShuffle:
    case kCompositeInsert:
      return range(3, 2);
    case kLine:
    case kFunction:
    case kCompositeExtract:
    case kLoopMerge:
    case kSelectionMerge:
    case kBranchConditional:
    case kSwitch:
    case kCooperativeMatrixMulAdd:
      return {};
    default:
      return range(1);
  }
}

}  // namespace

Module::Module(std::span<const uint32_t> words) {
  std::optional<Instruction> function;  // the start of the one that is open
  for_each_instruction(words, [&](Instruction instruction) {
    if (!function && instruction.op() == kFunction) {
      function = instruction;
    } else if (!function) {
      index(instruction);
    } else if (instruction.op() == kFunctionEnd) {
      functions_[(*function)[2]] = {function->words.data(), instruction.words.data()};
      function.reset();
    }
  });
  if (function) malformed("it ends inside a function");
}

void Module::index(Instruction instruction) {
  uint32_t op = instruction.op();
  auto optional_word = [&](size_t at) { return at < instruction.size() ? instruction[at] : 0; };
  if (op == kCapability) {
    capabilities.push_back(instruction[1]);
  } else if (op == kExtension) {
    extensions.push_back(instruction.text(1));
  } else if (op == kMemoryModel) {
    addressing_model = instruction[1];
    memory_model = instruction[2];
  } else if (op == kEntryPoint) {
    if (instruction[1] == kComputeModel) compute_entries.push_back(instruction);
  } else if (op == kExecutionMode || op == kExecutionModeId) {
    execution_modes.push_back(instruction);
  } else if (op == kName || op == kMemberName) {
    names_[{instruction[1], op == kName ? kWhole : instruction[2]}] = instruction;
  } else if (op == kDecorate) {
    decorations_[{instruction[1], kWhole, instruction[2]}] = optional_word(3);
  } else if (op == kMemberDecorate) {
    decorations_[{instruction[1], instruction[2], instruction[3]}] = optional_word(4);
  } else if (op == kDecorationGroup || op == kUntypedVariable) {
    fail(ErrorKind::unsupported, "The SPIR-V module uses ",
         op == kDecorationGroup ? "decoration groups" : "untyped variables", ", which gpulane cannot read.");
  } else if (op >= kTypeVoid && op <= kTypeFunction) {
    define(instruction[1], instruction);
  } else if (op >= kConstantTrue && op <= kSpecConstantOp) {
    define(instruction[2], instruction);
    constants.push_back(instruction);
  } else if (op == kVariable) {
    define(instruction[2], instruction);
    variables.push_back(instruction);
  }
}

void Module::define(uint32_t id, Instruction instruction) {
  if (!definitions_.emplace(id, instruction).second) malformed("%", id, " is defined twice");
}

Instruction Module::definition(uint32_t id) const {
  auto found = definitions_.find(id);
  if (found == definitions_.end()) malformed("%", id, " is not a type or a constant that gpulane knows");
  return found->second;
}

std::string Module::name(uint32_t id, uint32_t member) const {
  // Many variables may share one block's names, so a long name must not cost its length each time.
  constexpr size_t kLongestWords = 256;
  auto found = names_.find({id, member});
  if (found == names_.end() || found->second.size() > kLongestWords) return {};
  return found->second.text(found->second.op() == kName ? 2 : 3);
}

std::optional<uint32_t> Module::decoration(Decoration which, uint32_t id, uint32_t member) const {
  auto found = decorations_.find({id, member, which});
  return found == decorations_.end() ? std::nullopt : std::optional(found->second);
}

std::set<uint32_t> Module::variables_used_by(uint32_t function) const {
  if (!functions_.contains(function)) malformed("its entry point, %", function, ", is not a function");
  std::set<uint32_t> declared, used, reached{function};
  for (Instruction variable : variables) declared.insert(variable[2]);
  for (std::vector<uint32_t> waiting{function}; !waiting.empty();) {
    std::span<const uint32_t> body = functions_.at(waiting.back());
    waiting.pop_back();
    // The constructor has checked the lengths.
    for (size_t length; !body.empty(); body = body.subspan(length)) {
      length = body[0] >> 16;
      for (uint32_t id : pointer_operands({body.first(length)})) {
        if (declared.contains(id)) used.insert(id);
        if (functions_.contains(id) && reached.insert(id).second) waiting.push_back(id);
      }
    }
  }
  return used;
}

}  // namespace gpulane::shader::spirv
