#include <algorithm>

#include "shader/selection.h"
#include "shader/types.h"
#include "shader/wgsl.h"
#include "shader/wgsl/buffer_views.h"
#include "shader/wgsl/matrix_loads.h"
#include "shader/wgsl/resolver.h"

namespace gpulane::shader {
namespace wgsl {
namespace {

using Kind = Declaration::Kind;

constexpr size_t kLongestSource = 16 << 20;

class Reflection {
 public:
  explicit Reflection(std::string_view source) : module_(source), resolver_(module_) {}

  Signature outline() {
    list_entries();
    list_overrides();
    return std::move(signature_);
  }

  Signature run(const std::optional<std::string>& entry, const Constants& constants) {
    std::vector<uint32_t> entries = list_entries();
    uint32_t function = entries[choose_entry(signature_.entries, entry)];
    signature_.entry = at(function).name;
    used_ = module_.reachable_from(function);

    read_overrides(constants);
    read_workgroup_size(at(function));
    largest_views_ = largest_views(module_, resolver_, function);
    for (uint32_t variable : all(Kind::variable)) read_variable(variable);
    sort_bindings(signature_);
    read_subgroup_size(at(function));
    read_matrix_gathers();
    return std::move(signature_);
  }

 private:
  const Declaration& at(uint32_t index) const { return module_.declarations()[index]; }

  std::vector<uint32_t> all(Kind kind) const {
    std::vector<uint32_t> found;
    for (uint32_t i = 0; i < module_.declarations().size(); ++i) {
      if (at(i).kind == kind) found.push_back(i);
    }
    return found;
  }

  std::vector<uint32_t> list_entries() {
    std::vector<uint32_t> entries = all(Kind::function);
    std::erase_if(entries, [&](uint32_t function) { return !at(function).attributes.find("compute"); });
    for (uint32_t function : entries) signature_.entries.emplace_back(at(function).name);
    return entries;
  }

  std::vector<uint32_t> list_overrides() {
    std::vector<uint32_t> declared = all(Kind::override);
    for (uint32_t index : declared) {
      Override& constant = signature_.overrides.emplace_back(Override{std::string(at(index).name)});
      for (uint32_t id : resolver_.numbers(at(index).attributes, "id", 0)) constant.id = id;
    }
    return declared;
  }

  void read_overrides(const Constants& constants) {
    std::vector<uint32_t> declared = list_overrides();
    std::vector<Override>& overrides = signature_.overrides;
    assign_constants(overrides, constants);
    for (size_t i = 0; i < declared.size(); ++i) {
      if (overrides[i].value) resolver_.give(declared[i], to_double(*overrides[i].value));
    }
    for (size_t i = 0; i < declared.size(); ++i) {
      overrides[i].type = resolver_.override_type(declared[i]);
      check_constant(overrides[i]);
    }
    for (uint32_t index : declared) {
      if (used_[index]) resolver_.require_value(index);
    }
  }

  void read_workgroup_size(const Declaration& function) {
    std::vector<uint32_t> size = resolver_.numbers(function.attributes, "workgroup_size", 1);
    if (size.empty() || size.size() > 3) {
      fault_at(function.begin, "a compute entry point needs @workgroup_size, with 1 to 3 numbers");
    }
    size.resize(3, 1);
    std::copy(size.begin(), size.end(), signature_.workgroup_size.begin());
  }

  void read_subgroup_size(const Declaration& function) {
    try {
      for (uint32_t size : resolver_.numbers(function.attributes, "subgroup_size", 1))
        signature_.subgroup_size = size;
    } catch (const Fault&) {
      // It is left to Tint, which evaluates more than reflection does.
    }
  }

  void read_matrix_gathers() {
    if (module_.source().find("subgroupMatrixLoad") == std::string_view::npos) return;
    std::set<MatrixGather> gathers;
    for (uint32_t function : all(Kind::function)) {
      if (used_[function]) find_matrix_gathers(module_, at(function), gathers);
    }
    for (uint32_t variable : all(Kind::variable)) {
      if (!used_[variable] || (at(variable).space != "storage" && at(variable).space != "workgroup"))
        continue;
      for (uint32_t bytes : {1u, 2u}) {
        if (gathers.contains({variable, bytes}) || gathers.contains({std::nullopt, bytes}))
          signature_.gathers_matrix_from_vec3 |=
              widest_in_vec3_arrays(*resolver_.variable_type(variable)) > bytes;
      }
    }
  }

  uint32_t required_number(const Declaration& variable, std::string_view attribute) {
    std::vector<uint32_t> numbers = resolver_.numbers(variable.attributes, attribute, 0);
    if (numbers.size() != 1)
      fault_at(variable.begin, quote(variable.name), " needs @", attribute, ", with one number");
    return numbers[0];
  }

  void read_variable(uint32_t index) {
    const Declaration& variable = at(index);
    if (variable.space == "private") return;
    if (variable.space == "workgroup") {
      if (!used_[index]) return;
      signature_.workgroup_memory_bytes += round_up(resolver_.variable_type(index)->size, 16);
      if (signature_.workgroup_memory_bytes > kLargestType)
        fault_at(variable.begin, "this variable is too large");
      return;
    }
    Binding binding{.name = std::string(variable.name), .writable = variable.access == "read_write"};
    if (variable.space == "uniform") binding.space = Space::uniform;
    if (variable.space == "immediate") {
      binding.space = Space::immediate;
    } else {
      binding.group = required_number(variable, "group");
      binding.binding = required_number(variable, "binding");
    }
    if (!used_[index]) return signature_.unused.push_back(std::move(binding));

    if (variable.space.empty()) refuse_handle(index);
    if (binding.space == Space::storage && variable.space != "storage") {
      fault_at(variable.begin, quote(variable.space), " is not an address space for a kernel's variable");
    }
    binding.type = resolver_.variable_type(index);
    if (binding.type->runtime_sized()) binding.viewed_bytes = largest_views_[index];
    if (binding.space != Space::storage && binding.type->runtime_sized()) {
      fault_at(variable.begin, "only a storage buffer may hold a runtime-sized array");
    }
    if (binding.space != Space::immediate) return signature_.bindings.push_back(std::move(binding));
    if (signature_.immediate) fault_at(variable.begin, "an entry point may use only one var<immediate>");
    signature_.immediate = std::move(binding);
  }

  // Only textures and samplers are declared with no address space, but a buffer's may have been forgotten.
  [[noreturn]] void refuse_handle(uint32_t index) {
    const Declaration& variable = at(index);
    std::string_view type = variable.name;
    // Through aliases, which may form a cycle.
    std::optional<uint32_t> next = index;
    for (size_t steps = 0; next; ++steps) {
      Lexer lexer(module_.source(), at(*next).rest);
      lexer.advance();
      type = lexer.text();
      next = steps < kDeepestType ? module_.find(type) : std::nullopt;
    }
    if (!type.starts_with("tex") && !type.starts_with("sampler") && !type.ends_with("binding_array")) {
      fault_at(variable.begin, quote(variable.name), " needs an address space, as in var<storage>");
    }
    fail(ErrorKind::unsupported, "The entry point ", quote(signature_.entry), " uses ", quote(variable.name),
         ", a ", quote(type),
         ". Textures and samplers are out of scope for gpulane: pass the data in a storage buffer.");
  }

  Module module_;
  Resolver resolver_;
  std::vector<bool> used_;
  std::map<uint32_t, uint64_t> largest_views_;
  Signature signature_;
};

template <class Read>
Signature reflect(std::string_view source, Read read) {
  if (source.size() > kLongestSource) {
    fail(ErrorKind::argument, "The shader's source is ", source.size(), " bytes, above the limit of ",
         kLongestSource, " (16 MiB).");
  }
  try {
    return read(Reflection(source));
  } catch (const Fault& fault) {
    throw to_error(source, fault);
  }
}

}  // namespace
}  // namespace wgsl

Signature reflect_wgsl(std::string_view source, const std::optional<std::string>& entry,
                       const Constants& constants) {
  return wgsl::reflect(source, [&](auto&& reflection) { return reflection.run(entry, constants); });
}

Signature outline_wgsl(std::string_view source) {
  return wgsl::reflect(source, [](auto&& reflection) { return reflection.outline(); });
}

}  // namespace gpulane::shader
