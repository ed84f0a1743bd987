#include "bindings/shader.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "shader/disk_cache.h"
#include "shader/spirv.h"
#include "shader/wgsl.h"

namespace gpulane::bindings {
namespace {

using namespace nb::literals;
using namespace shader;

template <class Items, class Convert>
nb::list list_of(const Items& items, Convert convert) {
  nb::list result;
  for (const auto& item : items) result.append(convert(item));
  return result;
}

class Describer {
 public:
  nb::dict binding(const Binding& binding) {
    static constexpr const char* kSpaces[] = {"storage", "uniform", "immediate"};
    nb::dict result;
    result["name"] = to_str(binding.name);
    result["group"] = binding.group;
    result["binding"] = binding.binding;
    result["space"] = kSpaces[static_cast<size_t>(binding.space)];
    result["writable"] = binding.writable;
    result["type"] = type(binding.type.get());
    result["aliases"] = list_of(binding.aliases, [&](const Binding& alias) { return this->binding(alias); });
    return result;
  }

 private:
  nb::object type(const Type* described) {
    if (!described) return nb::none();
    if (auto known = types_.find(described); known != types_.end()) return known->second;
    nb::dict result;
    result["kind"] = kKindNames[static_cast<size_t>(described->kind)];
    result["name"] = to_str(described->name);
    result["scalar"] =
        described->kind <= Type::Kind::matrix ? nb::object(to_str(name_of(described->scalar))) : nb::none();
    result["size"] = described->size;
    result["align"] = described->align;
    result["element"] = type(described->element.get());
    result["count"] = described->count;
    result["stride"] = described->stride;
    result["members"] = list_of(described->members, [&](const Member& member) {
      nb::dict field;
      field["name"] = to_str(member.name);
      field["offset"] = member.offset;
      field["type"] = type(member.type.get());
      return field;
    });
    return types_[described] = result;
  }

  std::map<const Type*, nb::object> types_;
};

nb::dict describe_override(const Override& constant) {
  nb::dict result;
  result["name"] = to_str(constant.name);
  result["id"] = constant.id;
  result["type"] = to_str(name_of(constant.type));
  result["value"] = constant.value;
  return result;
}

std::string_view view_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

void bind_disk_cache(nb::module_& m) {
  nb::class_<DiskCache>(m, "DiskCache")
      .def(nb::init<const std::string&, uint64_t>(), "folder"_a, "max_bytes"_a)
      .def("usage",
           [](DiskCache& cache) {
             DiskCache::Usage usage = without_gil([&] { return cache.usage(); });
             nb::dict result;
             result["entries"] = usage.entries;
             result["bytes"] = usage.bytes;
             result["problem"] = usage.problem.empty() ? nb::none() : nb::object(to_str(usage.problem));
             return result;
           })
      .def("clear", [](DiskCache& cache) { return without_gil([&] { return cache.clear(); }); });
}

}  // namespace

nb::dict describe(const Signature& signature) {
  Describer describer;
  auto binding = [&](const Binding& each) { return describer.binding(each); };
  const auto& size = signature.workgroup_size;
  nb::dict result;
  result["entry"] = to_str(signature.entry);
  result["entries"] = list_of(signature.entries, to_str);
  result["bindings"] = list_of(signature.bindings, binding);
  result["immediate"] = signature.immediate ? nb::object(binding(*signature.immediate)) : nb::none();
  result["unused"] = list_of(signature.unused, binding);
  result["overrides"] = list_of(signature.overrides, describe_override);
  result["workgroup_size"] = nb::make_tuple(size[0], size[1], size[2]);
  result["workgroup_memory_bytes"] = signature.workgroup_memory_bytes;
  return result;
}

void bind_shader(nb::module_& m) {
  m.def("outline_wgsl", [](const std::string& source) { return describe(outline_wgsl(source)); }, "source"_a);
  m.def(
      "outline_spirv",
      [](const nb::bytes& code) { return describe(outline_spirv(spirv_words(view_of(code)))); }, "code"_a);
  bind_disk_cache(m);
}

}  // namespace gpulane::bindings
