// Whether a structured dtype has each of a type's scalars in its place.
#include <algorithm>
#include <tuple>

#include "shader/host_layout/rules.h"

namespace gpulane::shader::layout {
namespace {

using Mismatch = std::optional<std::string>;

// Walks a type's scalars and a dtype's side by side. Each step uses up some of the dtype.
class FieldMatcher {
 public:
  FieldMatcher(const ItemType& item, Summaries& summaries) : item_(item), summaries_(summaries) {}

  Mismatch compare(const Type& type) {
    if (!match(type, 0)) {
      std::string field = path_.starts_with('.') ? path_.substr(1) : path_;
      return concat("has the dtype ", item_.name, ", but ",
                    field.empty() ? "" : concat("the field ", quote(field), " of "), quote(type.name),
                    " needs ", wanted_, ", where the dtype's next value is ", next());
    }
    skip_padding_before(item_.size);
    if (run_ == item_.runs.size()) return {};
    return concat("has the dtype ", item_.name, ", with ", next(), ", where ", quote(type.name),
                  " has no field (padding must have a void type, such as 'V4')");
  }

 private:
  bool match(const Type& type, uint64_t offset) {
    Summary summary = summaries_.of(type);
    bool dense = summary.only && !summary.padded && !type.runtime_sized();
    if (dense) {
      auto start = std::pair(run_, used_);
      if (take(*summary.only, offset, summary.numbers)) {
        if (type.kind == Kind::vector) padded_until_ = offset + type.align;
        return true;
      }
      if (!summary.has_struct) return false;
      std::tie(run_, used_) = start;  // and go through the members, to name the one that is off
    }
    for (const Member& member : type.members) {
      if (!match(*member.type, offset + member.offset)) return blame(concat(".", member.name));
    }
    if (type.kind == Kind::structure) return true;
    if (type.kind == Kind::matrix && type.stride < type.element->stride) {  // stored by rows
      for (uint64_t row = 0; row < type.element->count; ++row) {
        if (!take(type.scalar, offset + row * type.element->stride, type.count)) return false;
        padded_until_ = offset + (row + 1) * type.element->stride;
      }
      return true;
    }
    uint64_t count = type.count ? type.count : (item_.size - std::min(offset, item_.size)) / type.stride;
    for (uint64_t i = 0; i < count; ++i) {
      if (!match(*type.element, offset + i * type.stride)) return blame(concat("[", i, "]"));
      padded_until_ = offset + (i + 1) * type.stride;
    }
    return true;
  }

  bool take(Scalar scalar, uint64_t offset, uint64_t count) {
    while (count) {
      skip_padding_before(offset);
      if (run_ == item_.runs.size() || item_.runs[run_].scalar != scalar || position() != offset) {
        wanted_ = concat(dtype_of(scalar), " at offset ", offset);
        return false;
      }
      uint64_t taken = std::min(count, item_.runs[run_].count - used_);
      count -= taken;
      offset += taken * size_of(scalar);
      advance(taken);
    }
    return true;
  }

  void advance(uint64_t scalars) {
    used_ += scalars;
    if (used_ >= item_.runs[run_].count) ++run_, used_ = 0;
  }

  void skip_padding_before(uint64_t offset) {
    // A field may run on through the padding of its own vectors: mat3x3 as three rows of four.
    if (uint64_t end = std::min(offset, padded_until_); used_ && position() < end)
      advance((end - position()) / size_of(*item_.runs[run_].scalar));
    while (run_ < item_.runs.size() &&
           (item_.runs[run_].count == 0 || (item_.runs[run_].padding && position() < offset))) {
      ++run_, used_ = 0;
    }
  }

  uint64_t position() const {
    const ItemType::Run& run = item_.runs[run_];
    return run.offset + (run.scalar ? used_ * size_of(*run.scalar) : 0);
  }

  std::string next() const {
    if (run_ == item_.runs.size()) return "missing";
    std::optional<Scalar> scalar = item_.runs[run_].scalar;
    bool known = scalar && scalar != Scalar::boolean;
    return concat(known ? dtype_of(*scalar) : "a type that shaders lack", " at offset ", position());
  }

  bool blame(const std::string& step) {
    path_.insert(0, step);
    return false;
  }

  const ItemType& item_;
  Summaries& summaries_;
  size_t run_ = 0;
  uint64_t used_ = 0;          // scalars of that run
  uint64_t padded_until_ = 0;  // where the padding of the last vector or element ends
  std::string path_;
  std::string wanted_;
};

Mismatch item_mismatch(const Type& type, Slot slot, const HostLayout& host, Summaries& summaries) {
  if (Mismatch mismatch = FieldMatcher(host.item, summaries).compare(*slot.type)) return mismatch;
  // A lone item has no stride to get wrong.
  if (slot.type == &type && host.bytes <= host.item.size) return {};
  if (slot.stride == host.item.size && !slot.type->runtime_sized()) return {};
  if (slot.type->runtime_sized()) {
    return concat("holds ", host.bytes / std::max<uint64_t>(host.item.size, 1), " structured items, but ",
                  quote(type.name), " takes one");
  }
  return concat("has items of ", host.item.size, " bytes, but each ", quote(slot.type->name), " takes ",
                slot.stride);
}

// Kernel.pack places fields by name, so it helps only once the dtype has the struct's names.
std::string remedy(const Type& type, const HostLayout& host) {
  std::vector<std::string> missing;
  for (const Member& member : type.members) {
    if (std::ranges::find(host.item.fields, member.name, &ItemType::Field::name) == host.item.fields.end())
      missing.push_back(member.name);
  }
  if (missing.empty()) return concat("Put each field in its place with ", host.how_to_cast);
  return concat("Give the dtype fields named ", quote_all(missing), ", and put each in its place with ",
                host.how_to_cast);
}

}  // namespace

Problem structured_problem(const Type& type, const HostLayout& host, Summaries& summaries) {
  Slot slot{&type, type.size};
  while ((slot.stride != host.item.size || slot.type->runtime_sized()) && slot.descend()) continue;
  Problem problem = named_field_problem(*slot.type, host.item, summaries);
  if (Mismatch mismatch = item_mismatch(type, slot, host, summaries))
    problem = graver(std::move(problem), LayoutProblem{Cause::fields, *mismatch});
  if (problem && problem->cause == Cause::fields) problem->remedy = remedy(*slot.type, host);
  return problem;
}

}  // namespace gpulane::shader::layout
