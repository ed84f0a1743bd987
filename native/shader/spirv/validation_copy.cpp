#include <algorithm>
#include <cstring>
#include <map>
#include <utility>

#include "shader/spirv.h"
#include "shader/spirv/constants.h"

namespace gpulane::shader {
namespace spirv {
namespace {

constexpr uint32_t kBallotCapability = 64, kShuffleCapability = 65, kQuadCapability = 68;

// What later versions made part of the core.
constexpr std::pair<uint32_t, std::string_view> kPromoted[] = {
    {kVersion15, "SPV_KHR_8bit_storage"},        {kVersion15, "SPV_KHR_vulkan_memory_model"},
    {kVersion15, "SPV_EXT_descriptor_indexing"}, {kVersion16, "SPV_KHR_integer_dot_product"},
    {kVersion16, "SPV_KHR_non_semantic_info"},   {kVersion16, "SPV_KHR_terminate_invocation"},
};

// A layout that every rule allows: each scalar, vector and column has room for the largest vector.
class RoomyLayout {
 public:
  RoomyLayout(std::span<const uint32_t> words, const ConstantValues& constants) {
    for_each_instruction(words, [&](Instruction type) {
      if (type.op() == kTypeMatrix) sizes_[type[1]] = 4 * kRoom;
      if (type.op() == kTypeArray || type.op() == kTypeRuntimeArray) {
        uint32_t length = type.op() == kTypeArray ? constants.positive(type[3], "an array's length") : 1;
        strides_[type[1]] = size(type[2]);
        sizes_[type[1]] = length * size(type[2]);
      } else if (type.op() == kTypeStruct) {
        uint32_t end = 0;
        for (uint32_t i = 0; i + 2 < type.size(); end += size(type[2 + i++])) offsets_[{type[1], i}] = end;
        sizes_[type[1]] = end;
      }
    });
  }

  // The new last word of an instruction.
  std::optional<uint32_t> operand(Instruction decoration) {
    if (decoration.op() == kDecorate && decoration.size() == 4 && decoration[2] == kArrayStride) {
      if (auto found = strides_.find(decoration[1]); found != strides_.end()) return found->second;
    } else if (decoration.op() == kMemberDecorate && decoration.size() == 5) {
      if (decoration[3] == kMatrixStride) return kRoom;
      if (decoration[3] == kOffset) return offsets_[{decoration[1], decoration[2]}];
    }
    return {};
  }

 private:
  static constexpr uint32_t kRoom = 32;

  uint32_t size(uint32_t type) const {
    auto found = sizes_.find(type);
    return found == sizes_.end() ? kRoom : found->second;
  }

  std::map<uint32_t, uint32_t> sizes_, strides_;
  std::map<std::pair<uint32_t, uint32_t>, uint32_t> offsets_;
};

void add_extension(std::vector<uint32_t>& out, std::string_view name) {
  size_t at = out.size(), length = 2 + name.size() / 4;
  out.resize(at + length);
  out[at] = static_cast<uint32_t>(length << 16 | kExtension);
  std::memcpy(&out[at + 1], name.data(), name.size());
}

}  // namespace
}  // namespace spirv

std::vector<uint32_t> copy_for_validation(std::span<const uint32_t> words, const Constants& constants,
                                          bool scalar_layout, std::string_view extension) {
  using namespace spirv;
  Module module(words);
  ConstantValues values(module, constants);
  std::optional<RoomyLayout> layout;
  if (scalar_layout) layout.emplace(words, values);

  uint32_t version = words[1];
  std::vector<uint32_t> out(words.begin(), words.begin() + 5);
  if (version == kVersion15 || version == kVersion16) out[1] = kVersion14;
  bool past_capabilities = false;
  for_each_instruction(words, [&](Instruction instruction) {
    uint32_t op = instruction.op();
    if (op != kCapability && !std::exchange(past_capabilities, true)) {
      if (version >= kVersion15 && std::ranges::any_of(module.capabilities, [](uint32_t capability) {
            return capability == kBallotCapability || capability == kQuadCapability;
          })) {
        out.insert(out.end(), {2 << 16 | kCapability, kShuffleCapability});
      }
      add_extension(out, extension);
      for (auto [since, name] : kPromoted) {
        if (version >= since) add_extension(out, name);
      }
    }
    size_t at = out.size();
    out.insert(out.end(), instruction.words.begin(), instruction.words.end());
    auto become = [&](Op other) { out[at] += other - op; };
    if (op == kExecutionModeId && instruction[2] == kLocalSizeIdMode) {
      become(kExecutionMode);
      out[at + 2] = kLocalSizeMode;
      for (size_t i = 3; i < instruction.size(); ++i)
        out[at + i] = values.positive(instruction[i], "the workgroup size");
    } else if (version >= kVersion15 &&
               (op == kGroupNonUniformBroadcast || op == kGroupNonUniformQuadBroadcast)) {
      become(kGroupNonUniformShuffle);  // the same operands, but the index need not be a constant
    } else if (std::optional<uint32_t> operand = layout ? layout->operand(instruction) : std::nullopt) {
      out.back() = *operand;
    }
  });
  return out;
}

void make_workgroup_memory_private(std::vector<uint32_t>& copy) {
  using namespace spirv;
  std::vector<uint32_t> out(copy.begin(), copy.begin() + kHeaderWords);
  for_each_instruction(copy, [&](Instruction instruction) {
    uint32_t op = instruction.op();
    if (op == kAtomicStore || op == kCooperativeMatrixStore) return;
    if (op == kAtomicLoad || op == kCooperativeMatrixLoad || modifies_atomically(op)) {
      out.insert(out.end(), {3 << 16 | kUndef, instruction[1], instruction[2]});
      return;
    }
    size_t at = out.size(), storage = op == kTypePointer ? 2 : op == kVariable ? 3 : 0;
    out.insert(out.end(), instruction.words.begin(), instruction.words.end());
    if (storage && instruction[storage] == kWorkgroup) out[at + storage] = kPrivate;
    // The operands that say how others see an access.
    if (size_t kept = op == kLoad ? 4 : op == kStore ? 3 : 0; kept && instruction.size() > kept) {
      out.resize(at + kept);
      out[at] = static_cast<uint32_t>(kept << 16 | op);
    }
  });
  copy = std::move(out);
}

}  // namespace gpulane::shader
