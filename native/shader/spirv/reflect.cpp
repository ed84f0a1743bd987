#include <algorithm>
#include <map>

#include "shader/selection.h"
#include "shader/spirv.h"
#include "shader/spirv/aliases.h"
#include "shader/spirv/editor.h"
#include "shader/spirv/types.h"
#include "shader/types.h"

namespace gpulane::shader {
namespace spirv {
namespace {

constexpr uint32_t kLogicalAddressing = 0;
constexpr size_t kMostUnreadableTypes = 64;  // each may cost as much as the whole module
constexpr uint32_t kWorkgroupSizeBuiltIn = 25;
// Workgroups' and invocations' ids and counts, then those of subgroups, their masks, the device's index, and
// NVIDIA's warps and multiprocessors.
constexpr uint32_t kComputeBuiltIns[] = {24,   26,   27,   28,   29,   36,   38,   40,   41,  4416,
                                         4417, 4418, 4419, 4420, 4438, 5374, 5375, 5376, 5377};

class Reflection {
 public:
  Reflection(const Module& module, const Constants& constants)
      : module_(module),
        constants_(module, constants),
        buffer_types_(module, constants_, true),
        workgroup_types_(module, constants_, false) {}

  Signature run(const std::optional<std::string>& entry) {
    for (Instruction each : module_.compute_entries) signature_.entries.push_back(each.text(3));
    size_t chosen = choose_entry(signature_.entries, entry);
    signature_.entry = signature_.entries[chosen];
    signature_.overrides = constants_.overrides();
    uint32_t function = module_.compute_entries[chosen][2];
    read_workgroup_size(function);
    std::set<uint32_t> used = module_.variables_used_by(function);
    for (Instruction variable : module_.variables) read_variable(variable, used.contains(variable[2]));
    merge_aliases(signature_);
    sort_bindings(signature_);
    drop_ambiguous_names(signature_);
    return std::move(signature_);
  }

 private:
  void read_workgroup_size(uint32_t function) {
    std::array<uint32_t, 3>& size = signature_.workgroup_size;
    auto from_constants = [&](Instruction holder) {
      for (size_t i = 0; i < 3; ++i) size[i] = constants_.positive(holder[3 + i], "the workgroup size");
    };
    // The built-in, where there is one, overrules the execution mode.
    for (Instruction constant : module_.constants) {
      if (module_.decoration(kBuiltIn, constant[2]) == kWorkgroupSizeBuiltIn) return from_constants(constant);
    }
    for (Instruction mode : module_.execution_modes) {
      if (mode[1] != function) continue;
      if (mode[2] == kLocalSizeMode) size = {mode[3], mode[4], mode[5]};
      if (mode[2] == kLocalSizeIdMode) from_constants(mode);
    }
    if (!size[0] || !size[1] || !size[2])
      malformed("the entry point ", quote(signature_.entry), " has no workgroup size");
  }

  uint32_t pointee(Instruction variable) const {
    Instruction pointer = module_.definition(variable[1]);
    if (pointer.op() != kTypePointer)
      malformed("the type of the variable %", variable[2], " is not a pointer");
    return pointer[3];
  }

  void read_variable(Instruction variable, bool used) {
    uint32_t id = variable[2], storage = variable[3];
    // The validator lets any other input through, and a driver has nowhere to read it from.
    if (storage == kInput && used &&
        !std::ranges::count(kComputeBuiltIns, module_.decoration(kBuiltIn, id).value_or(0)))
      malformed("the input %", id, " is not a built-in of compute shaders");
    if (storage == kWorkgroup && used && module_.decoration(kBlock, pointee(variable))) {
      // Blocks in workgroup memory have their own layout, and all start at its first byte.
      uint64_t& total = signature_.workgroup_memory_bytes;
      total = std::max(total, buffer_types_.read(pointee(variable))->size);
    } else if (storage == kWorkgroup && used) {
      // Vulkan adds no padding between variables, as WebGPU does.
      TypePtr type = workgroup_types_.read(pointee(variable));
      uint64_t& total = signature_.workgroup_memory_bytes;
      total = round_up(total, type->align) + type->size;
      if (total > kLargestType) malformed("its workgroup memory is too large");
    }
    if (storage != kUniformConstant && storage != kUniform && storage != kStorageBuffer &&
        storage != kPushConstant)
      return;

    uint32_t block = pointee(variable);
    bool is_block = module_.defines(block) && module_.definition(block).op() == kTypeStruct;
    Binding binding{.name = module_.name(id)};
    bool unwrap = is_block && name_and_unwrap(block, binding.name);
    if (storage == kPushConstant) {
      binding.space = Space::immediate;
    } else {
      std::optional<uint32_t> group = module_.decoration(kDescriptorSet, id),
                              index = module_.decoration(kBinding, id);
      if (used && (!group || !index)) malformed("the variable %", id, " lacks a DescriptorSet or a Binding");
      binding.group = group.value_or(0);
      binding.binding = index.value_or(0);
      if (storage == kUniform && !module_.decoration(kBufferBlock, block)) binding.space = Space::uniform;
    }
    binding.writable = is_block && binding.space == Space::storage && !module_.decoration(kNonWritable, id) &&
                       has_writable_member(block);
    if (!used) {
      if (is_block && storage != kUniformConstant) binding.type = unused_type(block, unwrap);
      return signature_.unused.push_back(std::move(binding));
    }

    if (storage == kUniformConstant || !is_block) {
      fail(ErrorKind::unsupported, "The entry point ", quote(signature_.entry), " uses ",
           binding.name.empty() ? "a variable" : quote(binding.name), " at set ", binding.group, ", binding ",
           binding.binding,
           storage == kUniformConstant
               ? ", which is not a buffer. Textures, images and samplers are out of scope for gpulane: pass "
                 "the data in a storage buffer."
               : ", an array of descriptors. gpulane binds one buffer to each binding.");
    }
    binding.type = buffer_types_.read(block);
    if (unwrap) binding.type = binding.type->members[0].type;
    if (binding.space != Space::storage && binding.type->runtime_sized()) {
      malformed("%", id, " holds a runtime-sized array, but is not a storage buffer");
    }
    if (binding.space != Space::immediate) return signature_.bindings.push_back(std::move(binding));
    if (signature_.immediate)
      malformed("the entry point ", quote(signature_.entry), " uses two push constant blocks");
    signature_.immediate = std::move(binding);
  }

  // An unused variable may be the alias by which a caller knows a buffer, but it cannot be a fault.
  TypePtr unused_type(uint32_t block, bool unwrap) {
    auto [known, fresh] = unused_types_.try_emplace(block);
    try {
      if (fresh && unreadable_types_ < kMostUnreadableTypes) known->second = buffer_types_.read(block);
    } catch (const Error&) {
      ++unreadable_types_;
    }
    return known->second && unwrap ? known->second->members[0].type : known->second;
  }

  // Completes `name`, and says whether the binding is the block's only member. The rule is that callers
  // give what the shader's own code names:
  //   buffer X { float x[]; };             "x", the array
  //   buffer X { float data[]; } x;        "x", the array, for no mapping could fill it
  //   uniform P { float factor; };         "factor", a number
  //   uniform P { float factor; } p;       "p", a mapping
  //   uniform P { float a; float b; };     "P", a mapping
  bool name_and_unwrap(uint32_t block, std::string& name) const {
    Instruction definition = module_.definition(block);
    std::string block_name = module_.name(block), member_name = module_.name(block, 0);
    if (definition.size() != 3 || module_.decoration(kOffset, block, 0) != 0u) {
      if (name.empty()) name = block_name;
      return false;
    }
    // Tint wraps the WGSL variable x as `struct x_block { inner }`.
    if (size_t suffix = block_name.rfind("_block"); suffix != std::string::npos && member_name == "inner") {
      if (name.empty()) name = block_name.substr(0, suffix);
      return true;
    }
    if (name.empty()) return name = member_name, true;
    return member_name.empty() ||
           (module_.defines(definition[2]) && module_.definition(definition[2]).op() == kTypeRuntimeArray);
  }

  bool has_writable_member(uint32_t block) {
    auto [known, fresh] = writable_blocks_.emplace(block, false);
    for (uint32_t i = 0; fresh && i + 2 < module_.definition(block).size(); ++i) {
      known->second |= !module_.decoration(kNonWritable, block, i);
    }
    return known->second;
  }

  const Module& module_;
  ConstantValues constants_;
  TypeReader buffer_types_;
  TypeReader workgroup_types_;
  std::map<uint32_t, bool> writable_blocks_;
  std::map<uint32_t, TypePtr> unused_types_;
  size_t unreadable_types_ = 0;
  Signature signature_;
};

bool gathers_matrix_from_vec3(std::span<const uint32_t> words, const Module& module, const Constants& given) {
  if (!std::ranges::count(module.capabilities, kCooperativeMatrixCapability)) return false;
  constexpr uint64_t kRowMajorLayout = 0, kRightMatrix = 1;
  Editor values(words);
  ConstantValues constants(module, given);
  bool found = false;
  for_each_instruction(words, [&](Instruction load) {
    if (load.op() != kCooperativeMatrixLoad) return;
    Instruction element = values.type(values.type_of(load[3])[3]), matrix = values.type(load[1]);
    if (element.op() != kTypeVector || element[3] != 3) return;
    bool by_rows = constants.bits(load[4]) == kRowMajorLayout;
    found |= by_rows == (constants.bits(matrix[6]) == kRightMatrix) &&
             values.type(element[2])[2] > values.type(matrix[2])[2];
  });
  return found;
}

}  // namespace
}  // namespace spirv

SpirvModule reflect_spirv(std::span<const uint32_t> words, const std::optional<std::string>& entry,
                          const Constants& constants) {
  spirv::Module module(words);
  if (module.addressing_model != spirv::kLogicalAddressing) {
    fail(ErrorKind::unsupported,
         "The SPIR-V module uses physical addresses (buffer references, or OpenCL's pointers), which gpulane "
         "cannot check or order. Bind storage buffers instead.");
  }
  Signature signature = spirv::Reflection(module, constants).run(entry);
  signature.gathers_matrix_from_vec3 = spirv::gathers_matrix_from_vec3(words, module, constants);
  SpirvModule result{std::move(signature), words[1], std::move(module.capabilities),
                     std::move(module.extensions)};
  for (spirv::Instruction mode : module.execution_modes) {
    if (mode[2] >= spirv::kDenormPreserveMode && mode[2] <= spirv::kRoundingModeRtzMode)
      result.float_controls.emplace(mode[2] - spirv::kDenormPreserveMode, mode[3]);
  }
  return result;
}

Signature outline_spirv(std::span<const uint32_t> words) {
  spirv::Module module(words);
  Signature signature;
  for (spirv::Instruction each : module.compute_entries) signature.entries.push_back(each.text(3));
  signature.overrides = spirv::ConstantValues(module, {}).overrides();
  return signature;
}

}  // namespace gpulane::shader
