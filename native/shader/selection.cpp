#include "shader/selection.h"

#include <algorithm>
#include <cmath>
#include <concepts>
#include <set>
#include <utility>
#include <vector>

#include "base/error.h"
#include "shader/numbers.h"

namespace gpulane::shader {
namespace {

std::string key_of(const Override& constant) {
  return constant.name.empty() && constant.id ? concat(*constant.id) : constant.name;
}

bool suits(Scalar type, double value, bool finite) {
  if (is_float(type)) return std::isfinite(value) ? std::isfinite(round_to(type, value)) : !finite;
  // For a 64-bit type the bound rounds to a power of two, which is just what `<` needs.
  return value == std::trunc(value) && value >= static_cast<double>(lowest_of(type)) &&
         value < static_cast<double>(highest_of(type)) + 1;
}

bool suits(Scalar type, std::integral auto value, bool finite) {
  if (is_float(type)) return suits(type, static_cast<double>(value), finite);
  return std::cmp_greater_equal(value, lowest_of(type)) && std::cmp_less_equal(value, highest_of(type));
}

}  // namespace

size_t choose_entry(std::span<const std::string> entries, const std::optional<std::string>& wanted) {
  if (wanted) {
    auto found = std::find(entries.begin(), entries.end(), *wanted);
    if (found != entries.end()) return static_cast<size_t>(found - entries.begin());
    fail(ErrorKind::argument, "The shader has no compute entry point ", quote(*wanted),
         ". It has: ", quote_all(entries), ".");
  }
  if (entries.empty()) fail(ErrorKind::compile, "The shader has no compute entry point.");
  if (entries.size() > 1) {
    fail(ErrorKind::argument, "The shader has ", entries.size(),
         " compute entry points. Choose one with entry=: ", quote_all(entries), ".");
  }
  return 0;
}

void assign_constants(std::span<Override> overrides, const Constants& constants) {
  if (constants.empty()) return;
  std::set<std::string_view> taken;
  for (Override& constant : overrides) {
    auto by_name = constant.name.empty() ? constants.end() : constants.find(constant.name);
    auto by_id = constant.id ? constants.find(concat(*constant.id)) : constants.end();
    auto given = by_name != constants.end() ? by_name : by_id;
    if (given == constants.end()) continue;
    if (by_id != constants.end() && by_id != given) {
      fail(ErrorKind::argument, "The constant ", quote(constant.name),
           " is given twice: by name and by its id, ", *constant.id, ".");
    }
    constant.value = given->second;
    taken.insert(given->first);
  }
  for (const auto& [key, value] : constants) {
    if (taken.contains(key)) continue;
    std::vector<std::string> known;
    for (const Override& constant : overrides) known.push_back(key_of(constant));
    fail(ErrorKind::argument, "The shader has no override constant ", quote(key),
         ". It has: ", quote_all(known), ".");
  }
}

void check_constant(const Override& constant, bool finite) {
  if (!constant.value) return;
  Scalar type = constant.type;
  std::visit(
      [&](auto value) {
        if (suits(type, value, finite)) return;
        fail(ErrorKind::argument, "The constant ", quote(key_of(constant)), " is ", value, ", but its type, ",
             name_of(type), ", takes ", is_float(type) ? "numbers" : "whole numbers", " from ",
             range_of(type), ".");
      },
      *constant.value);
}

void sort_bindings(Signature& signature) {
  auto place = [](const Binding& binding) { return uint64_t{binding.group} << 32 | binding.binding; };
  std::vector<Binding>& bindings = signature.bindings;
  std::stable_sort(bindings.begin(), bindings.end(),
                   [&](const Binding& a, const Binding& b) { return place(a) < place(b); });
  for (size_t i = 1; i < bindings.size(); ++i) {
    if (place(bindings[i - 1]) != place(bindings[i])) continue;
    fail(ErrorKind::compile, "The entry point ", quote(signature.entry), " uses both ",
         quote(bindings[i - 1].name), " and ", quote(bindings[i].name), " at group ", bindings[i].group,
         ", binding ", bindings[i].binding, ".");
  }
}

}  // namespace gpulane::shader
