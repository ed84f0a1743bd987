// What every binding file needs: the GIL, text and errors.
#pragma once

#include <nanobind/nanobind.h>

#include <exception>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>

#include "base/error.h"

namespace gpulane::bindings {

namespace nb = nanobind;

// One per area. Each is called once, from module.cpp.
void bind_errors();
void bind_adapters(nb::module_& m);
void bind_dawn(nb::module_& m);
void bind_device(nb::module_& m);
void bind_resources(nb::module_& m);
void bind_submission(nb::module_& m);
void bind_recorder(nb::module_& m);
void bind_graph(nb::module_& m);
void bind_replay(nb::module_& m);
void bind_discover(nb::module_& m);
void bind_metal(nb::module_& m);
void bind_shader(nb::module_& m);

namespace detail {
void release_gil();
void take_gil();
}  // namespace detail

// Hands the core's waiting log records to Python's logging.
void flush_log();

// Runs `work` with the GIL released. Unlike nb::gil_scoped_release, this is safe in a daemon thread
// that returns while the interpreter exits.
template <class Work>
auto without_gil(Work&& work) {
  if constexpr (std::is_void_v<decltype(work())>) {
    std::exception_ptr error;
    detail::release_gil();
    try {
      work();
    } catch (...) {
      error = std::current_exception();
    }
    detail::take_gil();
    flush_log();
    if (error) std::rethrow_exception(error);
  } else {
    std::optional<decltype(work())> result;
    without_gil([&] { result.emplace(work()); });
    return std::move(*result);
  }
}

// Inside without_gil(), on the same thread: holds the GIL again for a scope.
struct WithGil {
  WithGil() { detail::take_gil(); }
  ~WithGil() { detail::release_gil(); }
  WithGil(const WithGil&) = delete;
};

// Drivers' and files' text may not be UTF-8: bad bytes become U+FFFD.
nb::str to_str(std::string_view text);

inline std::span<const std::byte> bytes_of(const nb::bytes& bytes) {
  return {static_cast<const std::byte*>(bytes.data()), bytes.size()};
}

// An attribute of one of the package's modules, imported on demand.
nb::object package_attr(const char* module, const char* name);

}  // namespace gpulane::bindings
