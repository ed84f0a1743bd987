// Adapters, the setting that says where the software driver is, and releasing drivers before a fork.
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/common.h"
#include "bindings/survey.h"
#include "drivers/vulkan_instance.h"
#include "runtime/open.h"

namespace gpulane::bindings {
namespace {

using namespace nb::literals;

// With the names of AdapterInfo's fields.
nb::dict describe(const Adapter& adapter) {
  nb::dict limits, result;
#define GPULANE_LIMIT(name) limits[#name] = adapter.limits.name
  GPULANE_LIMIT(max_buffer_bytes);
  GPULANE_LIMIT(max_storage_binding_bytes);
  GPULANE_LIMIT(max_uniform_binding_bytes);
  GPULANE_LIMIT(storage_alignment_bytes);
  GPULANE_LIMIT(uniform_alignment_bytes);
  GPULANE_LIMIT(max_bind_groups);
  GPULANE_LIMIT(max_storage_buffers);
  GPULANE_LIMIT(max_uniform_buffers);
  GPULANE_LIMIT(max_immediate_bytes);
  GPULANE_LIMIT(max_workgroup_memory_bytes);
  GPULANE_LIMIT(max_workgroup_threads);
  GPULANE_LIMIT(max_workgroup_size);
  GPULANE_LIMIT(max_workgroup_count);
#undef GPULANE_LIMIT
  nb::list matrices;
  for (const auto& c : adapter.subgroup_matrices)
    matrices.append(nb::make_tuple(c.component, c.result, c.m, c.n, c.k));
  auto known = [](uint32_t size) { return size ? std::optional(size) : std::nullopt; };
  result["name"] = to_str(adapter.name);
  result["backend"] = adapter.backend;
  result["kind"] = adapter.kind;
  result["driver"] = to_str(adapter.driver);
  result["vendor_id"] = adapter.vendor_id;
  result["device_id"] = adapter.device_id;
  result["features"] = adapter.features;
  result["limits"] = limits;
  result["min_subgroup_size"] = known(adapter.min_subgroup_size);
  result["max_subgroup_size"] = known(adapter.max_subgroup_size);
  result["subgroup_matrices"] = matrices;
  return result;
}

}  // namespace

void bind_adapters(nb::module_& m) {
  nb::class_<Adapter>(m, "Adapter").def("describe", describe).def_ro("luid", &Adapter::luid);
  bind_survey(m);
  m.def("refuse_if_forked", refuse_if_forked);

  m.def(
      "use_software_driver",
      [](const nb::bytes& loader, const nb::bytes& library) {
        drivers::SoftwareDriver driver{loader.c_str(), library.c_str()};
        without_gil([&] { drivers::set_software_driver(driver); });
      },
      "loader"_a, "library"_a);

  // Python's hooks, unlike pthread_atfork's, run with none of the C library's locks held, so a driver can
  // be unloaded in them.
  nb::module_ os = nb::module_::import_("os");
  if (nb::hasattr(os, "register_at_fork")) {
    os.attr("register_at_fork")(
        "before"_a = nb::cpp_function([] { without_gil(drivers::release_vulkan_before_fork); }),
        "after_in_parent"_a = nb::cpp_function(drivers::resume_vulkan_after_fork));
  }
}

}  // namespace gpulane::bindings
