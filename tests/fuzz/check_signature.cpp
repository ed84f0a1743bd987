#include "check_signature.h"

#include <algorithm>
#include <set>

#include "shader/host_layout.h"
#include "shader/packing.h"
#include "shader/types.h"

using namespace gpulane::shader;

namespace {

void check_type(const Type& type, std::set<const Type*>& seen) {
  if (!seen.insert(&type).second) return;
  require(type.size > 0 && type.size <= 2 * kLargestType && type.align > 0);
  if (type.element) {
    require(type.stride > 0 && !type.element->runtime_sized());
    require((std::max<uint64_t>(type.count, 1) - 1) * type.stride + type.element->size <= type.size);
    check_type(*type.element, seen);
  }
  uint64_t end = 0;
  for (const Member& member : type.members) {
    require(member.offset >= end);
    end = member.offset + member.type->size;
    check_type(*member.type, seen);
  }
  require(end <= type.size);
}

// A value of the type, with the dtype that has each of its scalars in place.
Value ones(const Type& type, uint64_t offset, ItemType& item) {
  if (type.kind == Type::Kind::scalar) {
    item.runs.push_back({offset, type.scalar});
    return {Number(int64_t{1})};
  }
  Value::Record fields;
  for (const Member& member : type.members)
    fields.emplace_back(member.name, ones(*member.type, offset + member.offset, item));
  if (!fields.empty()) return {std::move(fields)};
  Value::List elements;
  for (uint64_t i = 0; i < type.count; ++i)
    elements.push_back(ones(*type.element, offset + i * type.stride, item));
  return {std::move(elements)};
}

void check_binding(const Binding& binding, std::set<const Type*>& seen) {
  const Type& type = *binding.type;
  check_type(type, seen);
  require(binding.space == Space::storage || !type.runtime_sized());
  for (bool structured : {false, true}) {
    layout_mismatch(type,
                    {ItemType{"float32", 4, structured, {{0, Scalar::f32}}, {{"x", 0, 8}}, 'f'}, 96, 12});
  }
  if (type.runtime_sized() || type.size > 1024) return;

  ItemType item{"structured", type.size, true};
  Value value = ones(type, 0, item);
  std::vector<std::byte> bytes(type.size);
  std::vector<Patch> patches;
  pack(type, value, binding.name, bytes, patches);
  for (const ItemType::Run& run : item.runs) {
    auto scalar = std::span(bytes).subspan(run.offset, size_of(*run.scalar));
    require(std::any_of(scalar.begin(), scalar.end(), [](std::byte byte) { return byte != std::byte{0}; }));
  }
  std::sort(item.runs.begin(), item.runs.end(),
            [](const auto& a, const auto& b) { return a.offset < b.offset; });
  require(!layout_mismatch(type, {item, type.size}));
  item.runs.pop_back();
  require(layout_mismatch(type, {item, type.size}).has_value());
}

}  // namespace

void check_signature(const Signature& signature) {
  std::set<const Type*> seen;
  for (const Binding& binding : signature.bindings) check_binding(binding, seen);
  if (signature.immediate) check_binding(*signature.immediate, seen);
  for (uint32_t size : signature.workgroup_size) require(size > 0);
}
