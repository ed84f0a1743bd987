// Choosing a build of Dawn. Python holds its entry points as addresses.
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "bindings/any_thread.h"
#include "bindings/common.h"
#include "drivers/dawn_builds.h"
#include "drivers/dawn_loader.h"

namespace gpulane::bindings {
namespace {

using namespace nb::literals;
using drivers::DawnEntryPoints;
using Addresses = std::array<uintptr_t, 3>;

Addresses addresses_of(const DawnEntryPoints& entry) {
  return {reinterpret_cast<uintptr_t>(entry.get_proc_address),
          reinterpret_cast<uintptr_t>(entry.enumerate_adapters),
          reinterpret_cast<uintptr_t>(entry.vulkan_uuids)};
}

// The default Dawn is inside a cffi extension, so only Python can load it. A warm start never needs it.
void use_dawn(std::string identity, nb::callable load) {
  drivers::set_dawn_source(std::move(identity), [load = load.release()] {
    Addresses addresses;
    call_python_from_any_thread([&] { addresses = nb::cast<Addresses>(load()); });
    auto [get_proc_address, enumerate_adapters, vulkan_uuids] = addresses;
    DawnEntryPoints entry;
    entry.get_proc_address = reinterpret_cast<decltype(entry.get_proc_address)>(get_proc_address);
    entry.enumerate_adapters = reinterpret_cast<decltype(entry.enumerate_adapters)>(enumerate_adapters);
    entry.vulkan_uuids = reinterpret_cast<decltype(entry.vulkan_uuids)>(vulkan_uuids);
    return entry;
  });
}

std::optional<std::tuple<std::string, std::string, Addresses>> linked_dawn() {
  std::optional<drivers::LinkedDawn> linked = drivers::linked_dawn();
  if (!linked) return {};
  return std::tuple(linked->path, linked->digest, addresses_of(linked->entry));
}

}  // namespace

void bind_dawn(nb::module_& m) {
  watch_interpreter_exit();
  m.def("use_dawn", use_dawn, "identity"_a, "load"_a);
  m.def("use_vulkan_relay", [](const nb::bytes& path) { drivers::set_vulkan_relay(path.c_str()); }, "path"_a);
  m.def("linked_dawn", linked_dawn);
  m.def(
      "open_dawn_library",
      [](const nb::bytes& path) {
        std::string file(path.c_str(), path.size());
        return addresses_of(without_gil([&] { return drivers::open_dawn_library(file); }));
      },
      "path"_a);
  m.def(
      "try_dawn",
      [](const std::vector<Adapter>& adapters) { without_gil([&] { drivers::try_dawn(adapters); }); },
      "adapters"_a);
}

}  // namespace gpulane::bindings
