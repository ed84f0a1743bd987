// Buffers and kernels.
#include <nanobind/stl/array.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "bindings/layout.h"
#include "bindings/objects.h"
#include "bindings/shader.h"

namespace gpulane::bindings {
namespace {

using namespace nb::literals;
using shader::Scalar;

void bind_views(nb::module_& m) {
  nb::enum_<Scalar> scalars(m, "ScalarType");
  for (int i = 0; i <= static_cast<int>(Scalar::u8); ++i)
    scalars.value(name_of(static_cast<Scalar>(i)).data(), static_cast<Scalar>(i));

  bind_layout(m);
  nb::class_<View>(m, "View").def(
      "__init__",
      [](View* self, const View& whole, uint64_t offset, uint64_t bytes, const PyItemType& item,
         uint64_t row_bytes) {
        const Slice& outer = whole.slice;
        if (offset > outer.bytes || bytes > outer.bytes - offset)
          fail(ErrorKind::argument, "A view lies outside its buffer.");
        new (self) View{outer.at(outer.offset + offset, bytes), item.item, row_bytes};
      },
      "whole"_a, "offset"_a, "bytes"_a, "item"_a, "row_bytes"_a);
}

nb::dict parameters_of(const Kernel& kernel) {
  nb::dict parameters;
  auto add = [&](const shader::Binding& binding, nb::handle index) {
    bool immediate = binding.space == shader::Space::immediate;
    if (immediate || !binding.name.empty()) parameters[to_str(name_of(binding))] = index;
    for (const shader::Binding& alias : binding.aliases) {
      if (!alias.name.empty()) parameters[to_str(alias.name)] = index;
    }
    if (!immediate) parameters[nb::make_tuple(binding.group, binding.binding)] = index;
  };
  for (const shader::Binding& binding : kernel.signature().unused) add(binding, nb::none());
  for (size_t i = 0; i < kernel.parameter_count(); ++i) add(kernel.parameter(i), nb::int_(i));
  return parameters;
}

// The answer may take a compile, so `ask` runs on a side thread and owns all that it uses.
template <class Ask>
auto ask_pipeline(const PyKernel& self, Ask ask) {
  auto work = [kernel = self.kernel, ask](const EngineUse&) { return ask(*kernel->compiled->pipeline); };
  return without_gil([&] { return on_side_thread(*self.kernel->queue, work); });
}

// What a kernel that reports bounds has left in its last binding.
std::optional<nb::dict> out_of_bounds(const PyKernel& self, const nb::bytes& report) {
  auto found = self.kernel->queue->use([&](const EngineUse&) {
    return shader::read_bounds_report(self.kernel->compiled->pipeline->checked_indices(), bytes_of(report));
  });
  if (!found) return std::nullopt;
  nb::dict row;
  row["variable"] = to_str(found->where.variable);
  row["binding"] = found->where.binding;
  row["space"] = to_str(found->where.space);
  row["write"] = found->where.write;
  row["index"] = found->index;
  row["length"] = found->length;
  row["thread"] = found->thread;
  return row;
}

void bind_kernels(nb::module_& m) {
  nb::enum_<engine::Language>(m, "Language")
      .value("wgsl", engine::Language::wgsl)
      .value("spirv", engine::Language::spirv)
      .value("msl", engine::Language::msl);

  nb::class_<PyKernel>(m, "Kernel")
      .def(
          "__init__",
          [](PyKernel* self, const PyDevice& device, engine::Language language, const nb::bytes& code,
             const std::optional<std::string>& entry, const shader::Constants& constants,
             const std::optional<std::string>& label, bool bounds_checks,
             std::array<uint32_t, 3> workgroup_size, uint64_t workgroup_memory_bytes, bool reports_bounds) {
            KernelRequest request{
                language,       {code.c_str(), code.size()}, entry,         constants, label, bounds_checks,
                workgroup_size, workgroup_memory_bytes,      reports_bounds};
            auto kernel = without_gil([&] { return device.device->kernels->get(std::move(request)); });
            new (self) PyKernel{kernel, parameters_of(*kernel)};
          },
          "device"_a, "language"_a, "code"_a, "entry"_a.none(), "constants"_a, "label"_a.none(),
          "bounds_checks"_a, "workgroup_size"_a, "workgroup_memory_bytes"_a, "reports_bounds"_a = false)
      .def("_out_of_bounds", out_of_bounds, "report"_a)
      .def("_label", [](const PyKernel& self) { return to_str(self.kernel->label); })
      .def("_signature", [](const PyKernel& self) { return describe(self.kernel->signature()); })
      .def("_native_code",
           [](const PyKernel& self) {
             std::string code =
                 ask_pipeline(self, [](engine::Pipeline& pipeline) { return pipeline.native_code(); });
             return nb::bytes(code.data(), code.size());
           })
      .def("_resources", [](const PyKernel& self) {
        auto found = ask_pipeline(self, [](engine::Pipeline& pipeline) { return pipeline.resources(); });
        nb::dict statistics;
        for (const auto& [name, value] : found.statistics) statistics[to_str(name)] = value;
        return nb::make_tuple(found.max_threads, found.execution_width, found.workgroup_memory_bytes,
                              statistics);
      });
}

}  // namespace

void bind_resources(nb::module_& m) {
  bind_views(m);
  bind_kernels(m);
}

}  // namespace gpulane::bindings
