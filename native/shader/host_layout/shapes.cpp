// What an array's length and rows say about it: whether it has its padding, and whether it fits.
#include <algorithm>

#include "base/numbers.h"
#include "shader/host_layout/rules.h"

namespace gpulane::shader::layout {
namespace {

// Whether rows of `row` numbers, without padding, hold whole values of the type or whole parts of one.
bool lines_up(const Type& type, uint64_t row, Summaries& summaries) {
  uint64_t numbers = summaries.of(type).numbers;
  if (row % numbers == 0) return true;
  if (numbers % row || type.kind == Kind::vector) return false;
  if (type.element) return lines_up(*type.element, row, summaries);
  if (type.members.size() == 1) return lines_up(*type.members[0].type, row, summaries);
  return std::ranges::all_of(type.members, [&](const Member& member) {
    uint64_t part = summaries.of(*member.type).numbers;
    return member.type->kind == Kind::vector ? part == row : part % row == 0;
  });
}

// The vector, column or struct that is repeated, below all the arrays.
Slot innermost(const Type& type) {
  Slot slot{&type, type.size};
  while (slot.descend()) continue;
  if (slot.type->kind != Kind::matrix) return slot;
  return {slot.type->element.get(), std::max(slot.type->stride, slot.type->element->stride)};
}

// Whether rows of this many bytes can be the type's memory, padding included.
bool lines_up_in_memory(const Type& type, uint64_t row_bytes, Summaries& summaries) {
  Slot slot = innermost(type);
  if (slot.type == &type || (slot.stride == slot.type->size && !summaries.of(*slot.type).padded)) return true;
  return row_bytes % slot.stride == 0 || (slot.stride % row_bytes == 0 && row_bytes % slot.type->align == 0);
}

// Whether that many numbers fill the type, if they come without padding.
bool fills_without_padding(const Type& type, uint64_t count, Summaries& summaries) {
  uint64_t numbers = summaries.of(type).numbers;
  if (!type.runtime_sized()) return count == numbers;
  uint64_t each = summaries.of(*tail_of(type).first).numbers, header = numbers - each;
  return count >= header && (count - header) % each == 0;
}

// "each 'vec3<f32>' of 'array<vec3<f32>>' has 3 numbers, or 4 with its padding"
std::string both_counts(const Type& type, Slot slot, uint64_t scalar_bytes, Summaries& summaries) {
  return concat(slot.type == &type ? "" : concat("each ", quote(slot.type->name), " of "), quote(type.name),
                " has ", summaries.of(*slot.type).numbers, " numbers, or ", slot.stride / scalar_bytes,
                " with its padding");
}

// The part of a type whose padding a message should speak of.
Slot padded_part(const Type& type, Summaries& summaries) {
  Slot slot = innermost(type.runtime_sized() ? *tail_of(type).first : type);
  bool padded = slot.stride != slot.type->size || summaries.of(*slot.type).padded;
  return padded ? slot : outer_element(type);
}

Problem padded_shape_problem(const Type& type, const HostLayout& host, uint64_t row, Summaries& summaries) {
  uint64_t unit = host.item.size, count = host.bytes / unit;
  Slot outer = outer_element(type);
  bool rows_with = !row || lines_up_in_memory(type, row * unit, summaries);
  bool with = rows_with && !size_problem(type, host.bytes);
  bool without = fills_without_padding(type, count, summaries) &&
                 (!row || (!outer.type->runtime_sized() && lines_up(*outer.type, row, summaries)));
  if (with && without) {
    // Rows that are exactly one element settle it. So does a first element, which no padding precedes.
    for (Slot slot : {outer, innermost(type)}) {
      uint64_t numbers = summaries.of(*slot.type).numbers;
      if (!with || numbers * unit == slot.stride) continue;
      if (row * unit == slot.stride) return {};
      if (row == numbers) with = false;
    }
    if (count == summaries.of(type).numbers && count * unit < type.size) return {};
    if (host.bytes % 4) with = false;  // it would fit only by being rounded up to whole words
  }
  if (with && !without) return {};
  std::string counts = both_counts(type, padded_part(type, summaries), unit, summaries);
  std::string given =
      concat(row ? concat("has rows of ", row) : concat("holds ", count), " ", host.item.name);
  if (with) {
    return LayoutProblem{
        Cause::ambiguous,
        concat(row ? given : "is flat", ", and fits both with padding and without: ", counts),
        outer.type->runtime_sized()
            ? "Give each field by name, or use view(np.uint8) if the padding is there"
            : concat("Use reshape(-1, ", outer.stride / unit, ") if the padding is there, or reshape(-1, ",
                     summaries.of(*outer.type).numbers, ") if it is not")};
  }
  if (without)
    return LayoutProblem{Cause::unpadded, concat(given, ", but ", counts),
                         "Pad it with kernel.pack(name, array)"};
  return LayoutProblem{rows_with ? Cause::size : Cause::rows, concat(given, ", but ", counts),
                       rows_with ? size_problem(type, host.bytes)->fault.insert(0, "It ") : ""};
}

}  // namespace

Problem size_problem(const Type& type, uint64_t bytes) {
  uint64_t rounded = round_up(bytes, 4);
  auto refusal = [&](const auto&... needed) {
    return LayoutProblem{Cause::size,
                         concat("holds ", bytes, " bytes, but ", quote(type.name), " needs ", needed...)};
  };
  if (!type.runtime_sized()) return rounded >= type.size ? Problem() : refusal(type.size);
  auto [array, header] = tail_of(type);
  for (uint64_t size : {bytes, rounded}) {
    if (size >= header && (size - header) % array->stride == 0) return {};
  }
  return refusal(header ? concat(header, " bytes and then ") : "", "a whole number of ", array->stride,
                 "-byte elements");
}

Problem surplus_problem(const Type& type, const HostLayout& host) {
  if (type.runtime_sized() || (host.item.structured && host.bytes == host.item.size)) return {};
  // Programs often round the raw bytes of a uniform up to 16.
  bool raw = host.item.size == 1 && host.item.kind == 'u';
  if (host.bytes <= round_up(type.size, std::max<uint64_t>(type.align, raw ? 16 : 4))) return {};
  return LayoutProblem{Cause::surplus,
                       concat("is longer than the ", type.size, " bytes of ", quote(type.name),
                              ", so the kernel does not see the rest"),
                       "If that is meant, give only the part that it uses"};
}

Problem shape_problem(const Type& type, const HostLayout& host, Summaries& summaries) {
  if (host.bytes == 0) return {};
  uint64_t row = host.row_bytes / host.item.size;
  if (summaries.of(type).padded) {
    // A column of single numbers says no more than a flat array, unless an element is one number.
    bool flat = row == 1 && summaries.of(*innermost(type).type).numbers != 1;
    return padded_shape_problem(type, host, flat ? 0 : row, summaries);
  }
  const Type& element = *outer_element(type).type;
  if (row <= 1 || element.runtime_sized() || lines_up(element, row, summaries)) return {};
  uint64_t numbers = summaries.of(element).numbers;
  return LayoutProblem{
      Cause::regrouped,
      concat("has rows of ", row, " ", host.item.name, ", which the kernel reads in groups of ", numbers,
             ", as ", quote(element.name)),
      concat("If that is meant, use reshape(-1). If not, give it rows of ", numbers)};
}

Problem field_shape_problem(const Type& type, const ItemType::Field& field, Summaries& summaries) {
  if (!field.row_bytes) return {};
  Summary summary = summaries.of(type);
  if (!summary.only || type.runtime_sized()) return {};
  uint64_t row = field.row_bytes / size_of(*summary.only);
  if (row <= 1) return {};
  if (summary.padded ? lines_up_in_memory(type, field.row_bytes, summaries) : lines_up(type, row, summaries))
    return {};
  std::string fault = concat("has the field ", quote(field.name), " with rows of ", row, ", but ");
  if (summary.padded) {
    return LayoutProblem{Cause::fields,
                         fault + both_counts(type, innermost(type), size_of(*summary.only), summaries)};
  }
  return LayoutProblem{
      Cause::regrouped, concat(fault, "the kernel reads it as ", quote(type.name)),
      type.kind == Kind::matrix ? "Each row of the field should be a column of the matrix" : ""};
}

}  // namespace gpulane::shader::layout
