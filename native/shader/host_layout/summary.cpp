// Facts about a shader's type that several rules need.
#include <algorithm>

#include "shader/host_layout/rules.h"

namespace gpulane::shader::layout {

Summary Summaries::of(const Type& type) {
  if (type.kind == Kind::scalar) return {type.scalar};
  if (type.kind != Kind::structure) {
    Summary summary = of(*type.element);
    summary.numbers *= std::max<uint64_t>(type.count, 1);
    summary.padded |= type.stride != type.element->size;
    return summary;
  }
  if (!structs_) structs_.emplace();
  if (auto known = structs_->find(&type); known != structs_->end()) return known->second;
  Summary summary{.numbers = 0, .has_struct = true};
  uint64_t end = 0;
  for (const Member& member : type.members) {
    Summary part = of(*member.type);
    if (&member == &type.members.front()) summary.only = part.only;
    if (summary.only != part.only) summary.only.reset();
    summary.numbers += part.numbers;
    summary.padded |= part.padded || member.offset != end;
    end = member.offset + member.type->size;
  }
  summary.padded |= end != type.size && !type.runtime_sized();
  return (*structs_)[&type] = summary;
}

bool Slot::descend() {
  const Type* array = type;
  while (array->members.size() == 1 && array->members[0].offset == 0) array = array->members[0].type.get();
  if (array->kind != Kind::array) return false;
  *this = {array->element.get(), array->stride};
  return true;
}

Slot outer_element(const Type& type) {
  Slot slot{&type, type.size};
  slot.descend();
  return slot;
}

std::pair<const Type*, uint64_t> tail_of(const Type& type) {
  const Type* last = &type;
  uint64_t offset = 0;
  for (; !last->members.empty(); last = last->members.back().type.get())
    offset += last->members.back().offset;
  return {last, offset};
}

std::string_view dtype_of(Scalar scalar) {
  static constexpr std::string_view kNames[] = {"float32", "float16", "int32", "uint32", "uint32", "float64",
                                                "int64",   "uint64",  "int16", "uint16", "int8",   "uint8"};
  return kNames[static_cast<size_t>(scalar)];
}

}  // namespace gpulane::shader::layout
