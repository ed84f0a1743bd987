#include "shader/packing.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "shader/numbers.h"

namespace gpulane::shader {
namespace {

static_assert(std::endian::native == std::endian::little);

// A path from the argument down to one value. It becomes text only in an error.
struct Place {
  const Place* parent = nullptr;
  std::string_view name;  // empty for an element
  uint64_t index = 0;

  std::string text() const {
    if (!parent) return std::string(name);
    return name.empty() ? concat(parent->text(), "[", index, "]") : concat(parent->text(), ".", name);
  }
};

template <class... Parts>
[[noreturn]] void refuse(const Place& place, const Parts&... parts) {
  fail(ErrorKind::argument, "The argument ", quote(place.text()), " ", parts..., ".");
}

std::string text_of(const Number& number) {
  if (auto* flag = std::get_if<bool>(&number)) return *flag ? "True" : "False";
  return std::visit([](auto value) { return concat(value); }, number);
}

std::string text_of(const Value& value) {
  if (auto* number = std::get_if<Number>(&value.content)) return text_of(*number);
  if (auto* scalar = std::get_if<Placeholder>(&value.content)) {
    return concat("the ", name_of(scalar->type), " scalar ", quote(scalar->name));
  }
  if (auto* list = std::get_if<Value::List>(&value.content)) return concat("a sequence of ", list->size());
  return "a mapping";
}

[[noreturn]] void out_of_range(Scalar type, const Number& number, const Place& place) {
  refuse(place, "is ", text_of(number), ", outside the range of ", name_of(type), ": ", range_of(type));
}

uint64_t float_bits(Scalar type, const Number& number, const Place& place) {
  double value = std::visit([](auto given) { return static_cast<double>(given); }, number);
  double rounded = round_to(type, value);
  if (std::isinf(rounded) && !std::isinf(value)) out_of_range(type, number, place);
  if (type == Scalar::f16) return half_bits(rounded);
  if (type == Scalar::f64) return std::bit_cast<uint64_t>(value);
  return std::bit_cast<uint32_t>(static_cast<float>(rounded));
}

uint64_t integer_bits(Scalar type, const Number& number, const Place& place) {
  if (auto* real = std::get_if<double>(&number)) {
    if (std::isfinite(*real) && std::fabs(*real) >= 0x1p63) out_of_range(type, number, place);
    refuse(place, "is the float ", *real, ", but ", name_of(type), " takes an integer");
  }
  if (auto* flag = std::get_if<bool>(&number)) return *flag;
  auto* small = std::get_if<int64_t>(&number);
  uint64_t bits = small ? static_cast<uint64_t>(*small) : std::get<uint64_t>(number);
  if (small && *small < 0 ? *small < lowest_of(type) : bits > highest_of(type))
    out_of_range(type, number, place);
  return bits;
}

void put_number(Scalar type, const Number& number, const Place& place, std::byte* out) {
  if (is_float(type) && std::holds_alternative<bool>(number)) {
    refuse(place, "is ", text_of(number), ", but ", name_of(type), " takes a number");
  }
  uint64_t bits = is_float(type) ? float_bits(type, number, place) : integer_bits(type, number, place);
  std::memcpy(out, &bits, size_of(type));
}

std::string fields_of(const Type& type) {
  std::vector<std::string> names;
  for (const Member& member : type.members) names.push_back(member.name);
  return quote_all(names);
}

struct Packer {
  std::span<std::byte> out;
  std::vector<Patch>& patches;

  void put(const Type& type, const Value& value, const Place& place, uint64_t offset) {
    if (type.kind == Type::Kind::scalar) return put_scalar(type.scalar, value, place, offset);
    if (type.kind == Type::Kind::structure) return put_struct(type, value, place, offset);
    auto* list = std::get_if<Value::List>(&value.content);
    if (!list || list->size() != type.count) {
      refuse(place, "is ", text_of(value), ", but ", quote(type.name), " takes a sequence of ", type.count,
             type.kind == Type::Kind::matrix ? " columns" : "");
    }
    for (size_t i = 0; i < list->size(); ++i) {
      put(*type.element, (*list)[i], {&place, {}, i}, offset + i * type.stride);
    }
  }

  void put_scalar(Scalar type, const Value& value, const Place& place, uint64_t offset) {
    if (offset + size_of(type) > out.size())
      fail(ErrorKind::internal, "A packed value lies outside its type.");
    if (auto* number = std::get_if<Number>(&value.content))
      return put_number(type, *number, place, &out[offset]);
    auto* placeholder = std::get_if<Placeholder>(&value.content);
    if (!placeholder || placeholder->type != type) {
      refuse(place, "is ", text_of(value), ", but the shader takes one ", name_of(type), " there");
    }
    patches.push_back({offset, placeholder->index});
  }

  void put_struct(const Type& type, const Value& value, const Place& place, uint64_t offset) {
    auto* record = std::get_if<Value::Record>(&value.content);
    if (!record) {
      refuse(place, "is ", text_of(value), ", but the struct ", quote(type.name),
             " takes a mapping with the fields ", fields_of(type));
    }
    if (record->size() != type.members.size()) wrong_fields(type, *record, place);
    for (size_t i = 0; i < type.members.size(); ++i) {
      const Member& member = type.members[i];
      auto named = [&](const auto& field) { return field.name == member.name; };
      // Callers mostly give the fields in the shader's order.
      auto field = record->begin() + static_cast<ptrdiff_t>(i);
      if (!named(*field)) field = std::find_if(record->begin(), record->end(), named);
      if (field == record->end()) wrong_fields(type, *record, place);
      put(*member.type, field->value, {&place, member.name}, offset + member.offset);
    }
  }

  // A misspelt field is both unknown and missing: the unknown name says more.
  [[noreturn]] static void wrong_fields(const Type& type, const Value::Record& record, const Place& place) {
    std::string fields = concat(". The struct ", quote(type.name), " has: ", fields_of(type));
    for (const auto& field : record) {
      auto named = [&](const Member& member) { return member.name == field.name; };
      if (std::none_of(type.members.begin(), type.members.end(), named)) {
        refuse(place, "has an unknown field ", quote(field.name), fields);
      }
    }
    for (const Member& member : type.members) {
      auto named = [&](const auto& field) { return field.name == member.name; };
      if (std::none_of(record.begin(), record.end(), named)) {
        refuse(place, "is missing the field ", quote(member.name), fields);
      }
    }
    refuse(place, "has ", record.size(), " fields", fields);
  }
};

}  // namespace

void pack_number(Scalar type, const Number& number, std::string_view name, std::byte* out) {
  put_number(type, number, {nullptr, name}, out);
}

void pack(const Type& type, const Value& value, std::string_view name, std::span<std::byte> out,
          std::vector<Patch>& patches) {
  Packer{out, patches}.put(type, value, {nullptr, name}, 0);
}

uint64_t constant_bits(const Override& constant) {
  Scalar type = constant.type == Scalar::boolean ? Scalar::u32 : constant.type;
  Number number = std::visit([](auto given) { return Number(given); }, constant.value.value());
  if (auto* real = std::get_if<double>(&number); real && !is_float(type))
    number = *real < 0 ? Number(static_cast<int64_t>(*real)) : Number(static_cast<uint64_t>(*real));
  uint64_t bits = 0;
  pack_number(type, number, constant.name, reinterpret_cast<std::byte*>(&bits));
  return bits;
}

}  // namespace gpulane::shader
