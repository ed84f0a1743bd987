// SPIR-V's instructions, with every read checked, and the numbers from its specification that we need.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "base/error.h"

namespace gpulane::shader::spirv {

// clang-format off
enum Op : uint32_t {
  kUndef = 1, kFunctionCall = 57, kCompositeConstruct = 80, kGroupNonUniformBroadcast = 337,
  kGroupNonUniformShuffle = 345, kGroupNonUniformQuadBroadcast = 365,
  kName = 5, kMemberName = 6, kLine = 8, kExtension = 10, kExtInst = 12, kMemoryModel = 14, kEntryPoint = 15,
  kExecutionMode = 16, kCapability = 17, kTypeVoid = 19, kTypeBool = 20, kTypeInt = 21, kTypeFloat = 22,
  kTypeVector = 23, kTypeMatrix = 24, kTypeArray = 28, kTypeRuntimeArray = 29, kTypeStruct = 30,
  kTypePointer = 32, kTypeFunction = 33, kConstantTrue = 41, kConstantFalse = 42, kConstant = 43,
  kConstantComposite = 44, kConstantNull = 46, kSpecConstantTrue = 48, kSpecConstantFalse = 49,
  kSpecConstant = 50, kSpecConstantComposite = 51, kSpecConstantOp = 52, kFunction = 54, kFunctionEnd = 56,
  kVariable = 59, kLoad = 61, kStore = 62, kCopyMemory = 63, kCopyMemorySized = 64, kArrayLength = 68,
  kDecorate = 71, kMemberDecorate = 72, kDecorationGroup = 73, kVectorShuffle = 79, kCompositeExtract = 81,
  kCompositeInsert = 82, kUConvert = 113, kSConvert = 114, kSNegate = 126, kIAdd = 128, kISub = 130,
  kIMul = 132, kUDiv = 134, kSDiv = 135, kUMod = 137, kSRem = 138, kSMod = 139, kLogicalEqual = 164,
  kLogicalNotEqual = 165, kLogicalOr = 166, kLogicalAnd = 167, kLogicalNot = 168, kSelect = 169,
  kIEqual = 170, kINotEqual = 171, kUGreaterThan = 172, kSGreaterThan = 173, kUGreaterThanEqual = 174,
  kSGreaterThanEqual = 175, kULessThan = 176, kSLessThan = 177, kULessThanEqual = 178, kSLessThanEqual = 179,
  kShiftRightLogical = 194, kShiftRightArithmetic = 195, kShiftLeftLogical = 196, kBitwiseOr = 197,
  kBitwiseXor = 198, kBitwiseAnd = 199, kNot = 200, kLoopMerge = 246, kSelectionMerge = 247,
  kBranchConditional = 250, kSwitch = 251, kExecutionModeId = 331, kGroupNonUniformElect = 333,
  kGroupNonUniformQuadSwap = 366, kUntypedVariable = 4418, kSDot = 4450, kSUDotAccSat = 4455,
  kCooperativeMatrixLoad = 4457, kCooperativeMatrixStore = 4458, kCooperativeMatrixMulAdd = 4459,
  kFunctionParameter = 55, kAccessChain = 65, kInBoundsAccessChain = 66, kCopyObject = 83, kBitcast = 124,
  kAtomicLoad = 227, kAtomicStore = 228, kAtomicExchange = 229, kAtomicIAdd = 234, kAtomicUMax = 239,
  kAtomicXor = 242, kLabel = 248, kReturn = 253, kNoLine = 317, kTypeCooperativeMatrix = 4456,
  kAtomicFMin = 5614, kAtomicFMax = 5615, kAtomicFAdd = 6035, kVectorExtractDynamic = 77,
};
enum Decoration : uint32_t {
  kSpecId = 1, kBlock = 2, kBufferBlock = 3, kRowMajor = 4, kArrayStride = 6, kMatrixStride = 7, kBuiltIn = 11,
  kNonWritable = 24, kBinding = 33, kDescriptorSet = 34, kOffset = 35,
};
enum StorageClass : uint32_t {
  kUniformConstant = 0, kInput = 1, kUniform = 2, kWorkgroup = 4, kPrivate = 6, kPushConstant = 9, kStorageBuffer = 12,
};
enum ExecutionMode : uint32_t {
  kLocalSizeMode = 17, kLocalSizeIdMode = 38, kDenormPreserveMode = 4459, kRoundingModeRtzMode = 4463,
};
// clang-format on

constexpr uint32_t kVersion13 = 0x10300, kVersion14 = 0x10400, kVersion15 = 0x10500, kVersion16 = 0x10600;
constexpr size_t kHeaderWords = 5;

constexpr bool modifies_atomically(uint32_t op) {
  return (op >= kAtomicExchange && op <= kAtomicXor) || op == kAtomicFMin || op == kAtomicFMax ||
         op == kAtomicFAdd;
}

template <class... Parts>
[[noreturn]] void malformed(const Parts&... parts) {
  fail(ErrorKind::compile, "The SPIR-V module is not valid: ", parts..., ".");
}

struct Instruction {
  std::span<const uint32_t> words;  // words[0] holds the opcode

  uint32_t op() const { return words[0] & 0xffff; }
  size_t size() const { return words.size(); }

  uint32_t operator[](size_t index) const {
    if (index >= words.size()) malformed("an instruction with opcode ", op(), " is too short");
    return words[index];
  }

  std::string text(size_t first) const {
    std::string result;
    for (size_t i = 0;; ++i) {
      char c = static_cast<char>((*this)[first + i / 4] >> 8 * (i % 4));
      if (!c) return result;
      result += c;
    }
  }
};

template <class Visit>
void for_each_instruction(std::span<const uint32_t> words, Visit visit) {
  if (words.size() < kHeaderWords || words[0] != 0x07230203) {
    malformed("it does not start with SPIR-V's header, in this machine's byte order");
  }
  for (size_t at = kHeaderWords, length; at < words.size(); at += length) {
    length = words[at] >> 16;
    if (length == 0 || length > words.size() - at)
      malformed("the instruction at word ", at, " has a wrong length");
    visit(Instruction{words.subspan(at, length)});
  }
}

}  // namespace gpulane::shader::spirv
