// What tests need of the core and users do not. None of it is in the wheel.
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <cstdio>
#include <future>
#include <thread>

#include "bindings/any_thread.h"
#include "bindings/shader.h"
#include "runtime/graph/planner.h"
#include "shader/disk_cache.h"
#include "shader/spirv.h"
#include "shader/wgsl.h"

namespace gpulane::bindings {
namespace {

using namespace nb::literals;
using namespace shader;

std::string_view view_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

nb::dict describe_wgsl(const std::string& source, const std::optional<std::string>& entry,
                       const Constants& constants) {
  return describe(without_gil([&] { return reflect_wgsl(source, entry, constants); }));
}

nb::dict describe_spirv(const nb::bytes& code, const std::optional<std::string>& entry,
                        const Constants& constants) {
  std::vector<uint32_t> words = spirv_words(view_of(code));
  SpirvModule module = without_gil([&] { return reflect_spirv(words, entry, constants); });
  nb::list extensions;
  for (const std::string& name : module.extensions) extensions.append(to_str(name));
  nb::dict result = describe(module.signature);
  result["version"] = module.version;
  result["capabilities"] = module.capabilities;
  result["extensions"] = extensions;
  return result;
}

std::vector<uint32_t> plan(
    uint32_t step_count, const std::vector<std::tuple<uint32_t, uint64_t, uint64_t, uint64_t, bool>>& given) {
  std::vector<Access> accesses;
  for (auto [step, resource, begin, end, write] : given) {
    if (step >= step_count || (!accesses.empty() && step < accesses.back().step)) {
      fail(ErrorKind::argument, "Step ", step, " is out of order, or not below ", step_count, ".");
    }
    accesses.push_back({step, resource, begin, end, write});
  }
  return without_gil([&] { return plan_stages(step_count, accesses); });
}

// The key of an entry is cache_key() of the one string of bytes that names it.
struct WritableCache : DiskCache {
  using DiskCache::DiskCache;

  std::optional<nb::list> load_named(const nb::bytes& name) {
    CacheKey key = cache_key({view_of(name)});
    std::optional<CacheEntry> entry = without_gil([&] { return load(key); });
    if (!entry) return {};
    nb::list sections;
    for (const std::string& section : *entry) sections.append(nb::bytes(section.data(), section.size()));
    return sections;
  }

  void store_named(const nb::bytes& name, const std::vector<nb::bytes>& sections) {
    CacheKey key = cache_key({view_of(name)});
    CacheEntry entry;
    for (const nb::bytes& section : sections) entry.emplace_back(view_of(section));
    without_gil([&] { store(key, entry); });
  }
};

void call_on_new_thread(nb::callable function) {
  auto call = [&] { call_python_from_any_thread([&] { function(); }); };
  without_gil([&] { std::async(std::launch::async, call).get(); });
}

// Prints the error that ends the calls. The process waits for that after Python has shut down.
void keep_calling_on_new_thread(nb::callable function) {
  static std::future<void> calls;
  calls = std::async(std::launch::async, [function = function.release()] {
    try {
      while (true) call_python_from_any_thread([&] { function(); });
    } catch (const Error& error) {
      std::fputs(error.what(), stdout);
    }
  });
}

void bind_hooks(nb::module_& m) {
  nb::module_::import_("gpulane._core");
  bind_errors();
  watch_interpreter_exit();
  m.def("reflect_wgsl", describe_wgsl, "source"_a, "entry"_a = nb::none(), "constants"_a = Constants());
  m.def("reflect_spirv", describe_spirv, "code"_a, "entry"_a = nb::none(), "constants"_a = Constants());
  m.def("plan_stages", plan, "step_count"_a, "accesses"_a);
  nb::class_<WritableCache, DiskCache>(m, "DiskCache")
      .def(nb::init<const std::string&, uint64_t>(), "folder"_a, "max_bytes"_a)
      .def("load", &WritableCache::load_named, "name"_a)
      .def("store", &WritableCache::store_named, "name"_a, "sections"_a);
  m.def("call_on_new_thread", call_on_new_thread, "function"_a);
  m.def("keep_calling_on_new_thread", keep_calling_on_new_thread, "function"_a);
}

}  // namespace
}  // namespace gpulane::bindings

NB_MODULE(_gpulane_testing, m) { gpulane::bindings::bind_hooks(m); }
