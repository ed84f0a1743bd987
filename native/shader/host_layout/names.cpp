// The names of a structured dtype. A field may be called anything, except after another part of the struct.
#include <algorithm>

#include "shader/host_layout/rules.h"

namespace gpulane::shader::layout {
namespace {

bool same_exactly(std::string_view a, std::string_view b) { return a == b; }

// Ignores case and underscores, so that "RestMass" is "rest_mass".
bool same_loosely(std::string_view a, std::string_view b) {
  auto lower = [](char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; };
  for (size_t i = 0, j = 0;; ++i, ++j) {
    i = a.find_first_not_of('_', i), j = b.find_first_not_of('_', j);
    if (i == a.npos || j == b.npos) return i == j;
    if (lower(a[i]) != lower(b[j])) return false;
  }
}

struct Namesake {
  const Type* owner = nullptr;  // the struct or the vector that has the name; null if none has
  const Type* type = nullptr;
  uint64_t offset = 0;
};

// Looks for the field's name in each struct and vector that holds its first byte. One that lies at the
// field's own offset is preferred.
Namesake find_namesake(const Type& root, const ItemType::Field& field, decltype(same_exactly) same) {
  Namesake found;
  uint64_t start = 0;
  for (const Type* type = &root; type && type->kind != Kind::scalar;) {
    uint64_t at = field.offset - start;
    if (type->kind == Kind::vector) {
      for (uint64_t i = 0; i < type->count && !found.owner; ++i) {
        if (same(field.name, std::string_view("xyzw").substr(i, 1)))
          found = {type, type->element.get(), start + i * type->stride};
      }
      break;
    }
    if (type->kind != Kind::structure) {
      start += at - at % type->stride;
      type = type->kind == Kind::array ? type->element.get() : nullptr;
      continue;
    }
    auto after = std::ranges::upper_bound(type->members, at, {}, &Member::offset);
    const Member* holder = after == type->members.begin() ? nullptr : &after[-1];
    if (holder && holder->offset == at && same(field.name, holder->name))
      return {type, holder->type.get(), field.offset};
    for (const Member& member : type->members) {
      if (same(field.name, member.name)) found = {type, member.type.get(), start + member.offset};
    }
    if (!holder || at >= holder->offset + holder->type->size) break;
    start += holder->offset;
    type = holder->type.get();
  }
  return found;
}

Problem field_problem(const Type& type, const ItemType::Field& field, Summaries& summaries) {
  Namesake namesake = find_namesake(type, field, same_exactly);
  if (!namesake.owner) namesake = find_namesake(type, field, same_loosely);
  if (!namesake.owner) return {};
  if (namesake.offset == field.offset) return field_shape_problem(*namesake.type, field, summaries);
  std::string fault = concat("has the field ", quote(field.name), " at offset ", field.offset, ", but ",
                             quote(namesake.owner->name), " has it at offset ", namesake.offset);
  if (namesake.owner->kind == Kind::structure) return LayoutProblem{Cause::fields, fault};
  // A quaternion may well be stored as w, x, y, z.
  return LayoutProblem{Cause::regrouped, fault + ", and the fields are bound in their own order",
                       "If that is meant, give the fields other names"};
}

}  // namespace

Problem named_field_problem(const Type& type, const ItemType& item, Summaries& summaries) {
  Problem problem;
  for (const ItemType::Field& field : item.fields) {
    problem = graver(std::move(problem), field_problem(type, field, summaries));
    if (problem && problem->refused()) break;
  }
  return problem;
}

}  // namespace gpulane::shader::layout
