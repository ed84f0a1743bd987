#include "bindings/layout.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <map>

#include "bindings/shader.h"
#include "shader/types.h"

namespace gpulane::bindings {
namespace {

using namespace nb::literals;
using namespace shader;

using Run = std::tuple<uint64_t, std::optional<Scalar>, uint64_t, bool>;
using NamedField = std::tuple<std::string, uint64_t, uint64_t>;

void make_item_type(PyItemType* self, std::string name, char kind, uint64_t size, bool structured,
                    const std::vector<Run>& runs, const std::vector<NamedField>& fields) {
  ItemType item{.name = std::move(name), .size = size, .structured = structured, .kind = kind};
  for (auto [offset, scalar, count, padding] : runs) item.runs.push_back({offset, scalar, count, padding});
  for (auto [field, offset, row_bytes] : fields) item.fields.push_back({field, offset, row_bytes});
  new (self) PyItemType{std::make_shared<const ItemType>(std::move(item))};
}

// The reverse of describe(). The package also makes types of its own, for single fields of a binding.
class TypeReader {
 public:
  TypePtr read(nb::handle row) {
    if (row.is_none()) return nullptr;
    if (auto known = types_.find(row.ptr()); known != types_.end()) return known->second;
    auto number = [&](const char* key) { return nb::cast<uint64_t>(row[key]); };
    Type type{.name = nb::cast<std::string>(row["name"]),
              .size = number("size"),
              .align = number("align"),
              .element = read(row["element"]),
              .count = number("count"),
              .stride = number("stride")};
    std::string kind = nb::cast<std::string>(row["kind"]);
    type.kind = static_cast<Type::Kind>(std::ranges::find(kKindNames, kind) - std::begin(kKindNames));
    if (type.element) type.scalar = type.element->scalar;
    if (type.kind == Type::Kind::scalar)
      type.scalar = nb::cast<Scalar>(nb::getattr(nb::type<Scalar>(), nb::object(row["scalar"])));
    for (nb::handle member : row["members"]) {
      type.members.push_back({nb::cast<std::string>(member["name"]), nb::cast<uint64_t>(member["offset"]),
                              read(member["type"])});
    }
    return types_[row.ptr()] = share(std::move(type));
  }

 private:
  std::map<PyObject*, TypePtr> types_;
};

std::optional<std::tuple<std::string, bool, nb::str, nb::str>> find_problem(const nb::dict& type,
                                                                            const PyItemType& item,
                                                                            uint64_t bytes,
                                                                            uint64_t row_bytes,
                                                                            const std::string& how_to_cast) {
  static constexpr const char* kCauses[] = {"dtype",  "bits",   "unpadded",  "rows",      "size",
                                            "fields", "packed", "ambiguous", "regrouped", "surplus"};
  auto problem = layout_problem(*TypeReader().read(type), {*item.item, bytes, row_bytes, how_to_cast});
  if (!problem) return {};
  return std::tuple(kCauses[static_cast<size_t>(problem->cause)], problem->refused(), to_str(problem->fault),
                    to_str(problem->remedy));
}

}  // namespace

void warn_if_doubtful(const Binding& binding, const HostLayout& host) {
  std::optional<LayoutProblem> problem = layout_problem(*binding.type, host);
  if (!problem || problem->refused()) return;
  auto fits = [&](const Binding& alias) { return !layout_problem(*alias.type, host); };
  if (std::ranges::any_of(binding.aliases, fits)) return;
  std::string name =
      binding.name.empty() ? concat("(", binding.group, ", ", binding.binding, ")") : binding.name;
  package_attr("_compute.values",
               "warn")(to_str(concat("The argument ", quote(name), " ", problem->text(), ".")));
}

void bind_layout(nb::module_& m) {
  nb::class_<PyItemType>(m, "ItemType")
      .def("__init__", make_item_type, "name"_a, "kind"_a, "size"_a, "structured"_a, "runs"_a, "fields"_a);
  m.def("layout_problem", find_problem, "type"_a, "item"_a, "bytes"_a, "row_bytes"_a, "how_to_cast"_a);
}

}  // namespace gpulane::bindings
