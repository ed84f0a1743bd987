#include "shader/spirv/constants.h"

#include "shader/numbers.h"
#include "shader/packing.h"
#include "shader/selection.h"

namespace gpulane::shader::spirv {
namespace {

std::optional<uint64_t> divide_signed(uint32_t op, int64_t a, int64_t b) {
  if (b == 0 || (b == -1 && a == INT64_MIN)) return {};
  if (op == kSDiv) return static_cast<uint64_t>(a / b);
  int64_t rest = a % b;
  return static_cast<uint64_t>(op == kSMod && rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest);
}

}  // namespace

std::optional<Scalar> scalar_of(const Module& module, uint32_t id) {
  if (!module.defines(id)) return {};
  Instruction type = module.definition(id);
  if (type.op() == kTypeBool) return Scalar::boolean;
  // A float with a fourth word has another encoding, such as bfloat16.
  if (type.op() == kTypeFloat && type.size() == 3) {
    for (Scalar scalar : {Scalar::f16, Scalar::f32, Scalar::f64}) {
      if (type[2] == 8 * size_of(scalar)) return scalar;
    }
  } else if (type.op() == kTypeInt) {
    if (type[2] == 8) return type[3] ? Scalar::i8 : Scalar::u8;
    if (type[2] == 16) return type[3] ? Scalar::i16 : Scalar::u16;
    if (type[2] == 32) return type[3] ? Scalar::i32 : Scalar::u32;
    if (type[2] == 64) return type[3] ? Scalar::i64 : Scalar::u64;
  }
  return {};
}

int64_t ConstantValues::Integer::as_signed() const {
  uint32_t spare = 64 - 8 * size_of(type);
  return static_cast<int64_t>(bits << spare) >> spare;
}

ConstantValues::ConstantValues(const Module& module, const Constants& given) : module_(module) {
  std::map<uint32_t, size_t> override_of;
  for (Instruction constant : module.constants) {
    std::optional<uint32_t> id = module.decoration(kSpecId, constant[2]);
    std::optional<Scalar> type = scalar_of(module, constant[1]);
    if (!id || !type) continue;
    override_of[constant[2]] = overrides_.size();
    overrides_.push_back({module.name(constant[2]), id, *type});
  }
  assign_constants(overrides_, given);
  // Several constants may have one id, as a named one and local_size_x_id do. They take one value.
  std::map<uint32_t, Override> by_id;
  for (const Override& each : overrides_) {
    check_constant(each, false);
    if (each.value && constant_bits(by_id.emplace(*each.id, each).first->second) != constant_bits(each)) {
      fail(ErrorKind::argument, "The constant with the id ", *each.id, " is given two different values.");
    }
  }
  for (Override& each : overrides_) {
    if (auto found = by_id.find(*each.id); found != by_id.end()) each.value = found->second.value;
    check_constant(each, false);
  }

  // A constant may name only earlier ones, so one pass is enough.
  for (Instruction constant : module.constants) {
    std::optional<Scalar> type = scalar_of(module, constant[1]);
    if (!type || is_float(*type)) continue;
    std::optional<uint64_t> bits = compute(constant);
    if (auto found = override_of.find(constant[2]); found != override_of.end()) {
      if (const Override& given = overrides_[found->second]; given.value) bits = constant_bits(given);
    }
    if (bits) values_[constant[2]] = {*bits & ~uint64_t{0} >> (64 - 8 * size_of(*type)), *type};
  }

  // Vulkan takes each id once.
  std::map<uint32_t, size_t> kept;
  std::vector<Override> distinct;
  for (Override& each : overrides_) {
    auto [place, fresh] = kept.emplace(*each.id, distinct.size());
    if (fresh) {
      distinct.push_back(std::move(each));
    } else if (distinct[place->second].name.empty()) {
      distinct[place->second] = std::move(each);
    }
  }
  overrides_ = std::move(distinct);
}

std::optional<uint64_t> ConstantValues::bits(uint32_t id) const {
  std::optional<Integer> value = find(id);
  return value ? std::optional(value->bits) : std::nullopt;
}

uint32_t ConstantValues::positive(uint32_t id, std::string_view what) const {
  std::optional<Integer> value = find(id);
  if (!value)
    fail(ErrorKind::unsupported, "gpulane cannot evaluate ", what, " (%", id, ") in the SPIR-V module.");
  int64_t number = lowest_of(value->type) < 0 ? value->as_signed() : static_cast<int64_t>(value->bits);
  if (number < 1 || number > UINT32_MAX)
    malformed(what, " is ", number, ", but must be from 1 to ", UINT32_MAX);
  return static_cast<uint32_t>(number);
}

std::optional<ConstantValues::Integer> ConstantValues::find(uint32_t id) const {
  auto found = values_.find(id);
  return found == values_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<uint64_t> ConstantValues::compute(Instruction constant) const {
  uint32_t op = constant.op();
  if (op == kConstantTrue || op == kSpecConstantTrue) return 1;
  if (op == kConstantFalse || op == kSpecConstantFalse || op == kConstantNull) return 0;
  if (op == kConstant || op == kSpecConstant)
    return constant[3] | (constant.size() > 4 ? uint64_t{constant[4]} << 32 : 0);
  return op == kSpecConstantOp ? operate(constant) : std::nullopt;
}

std::optional<uint64_t> ConstantValues::operate(Instruction constant) const {
  uint32_t op = constant[3];
  if (op == kCompositeExtract) {
    uint32_t id = constant[4];
    for (uint32_t index : constant.words.subspan(5)) {
      if (!module_.defines(id)) return {};
      Instruction whole = module_.definition(id);
      if (whole.op() != kConstantComposite && whole.op() != kSpecConstantComposite) return {};
      id = whole[size_t{3} + index];
    }
    return bits(id);
  }
  Integer operands[3] = {};
  for (size_t i = 0; i < 3 && 4 + i < constant.size(); ++i) {
    std::optional<Integer> operand = find(constant[4 + i]);
    if (!operand) return {};
    operands[i] = *operand;
  }
  uint64_t a = operands[0].bits, b = operands[1].bits;
  int64_t signed_a = operands[0].as_signed(), signed_b = operands[1].as_signed();
  // clang-format off
  switch (op) {
    case kUConvert: return a;
    case kSConvert: return static_cast<uint64_t>(signed_a);
    case kSNegate: return 0 - a;
    case kNot: return ~a;
    case kLogicalNot: return !a;
    case kIAdd: return a + b;
    case kISub: return a - b;
    case kIMul: return a * b;
    case kUDiv: return b ? std::optional(a / b) : std::nullopt;
    case kUMod: return b ? std::optional(a % b) : std::nullopt;
    case kSDiv: case kSRem: case kSMod: return divide_signed(op, signed_a, signed_b);
    case kShiftLeftLogical: return a << b % 64;
    case kShiftRightLogical: return a >> b % 64;
    case kShiftRightArithmetic: return static_cast<uint64_t>(signed_a >> b % 64);
    case kBitwiseOr: case kLogicalOr: return a | b;
    case kBitwiseAnd: case kLogicalAnd: return a & b;
    case kBitwiseXor: return a ^ b;
    case kIEqual: case kLogicalEqual: return a == b;
    case kINotEqual: case kLogicalNotEqual: return a != b;
    case kUGreaterThan: return a > b;
    case kUGreaterThanEqual: return a >= b;
    case kULessThan: return a < b;
    case kULessThanEqual: return a <= b;
    case kSGreaterThan: return signed_a > signed_b;
    case kSGreaterThanEqual: return signed_a >= signed_b;
    case kSLessThan: return signed_a < signed_b;
    case kSLessThanEqual: return signed_a <= signed_b;
    case kSelect: return a ? b : operands[2].bits;
    default: return {};
  }
  // clang-format on
}

}  // namespace gpulane::shader::spirv
