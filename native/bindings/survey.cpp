#include "bindings/survey.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/set.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "adapters/choose.h"
#include "discover/parse.h"

namespace gpulane::bindings {
namespace {

using namespace nb::literals;
using adapters::Survey;
using Text = std::optional<std::string>;

void make_gpu(adapters::Gpu* self, std::string id, std::string name, std::vector<std::string> uuids,
              std::optional<uint64_t> luid, const Text& pci_address, Text excluded,
              discover::Bytes free_bytes, bool integrated, bool degraded, bool blocked) {
  discover::Identity identity{std::move(uuids), luid, discover::to_pci_address(pci_address.value_or(""))};
  new (self) adapters::Gpu{
      std::move(id), std::move(name), std::move(identity), std::move(excluded), free_bytes, integrated,
      degraded,      blocked};
}

// An index, or the cause and the message of a refusal.
std::variant<size_t, std::pair<std::string, nb::str>> choose(const Survey& survey, Text gpu_id,
                                                             std::optional<int64_t> index, std::string engine,
                                                             std::set<std::string> features,
                                                             std::optional<bool> allow_software) {
  try {
    return adapters::choose(
        survey, {std::move(gpu_id), index, std::move(engine), std::move(features), allow_software});
  } catch (const adapters::Refusal& refusal) {
    constexpr const char* kCauses[] = {"absent", "barred", "feature"};
    return std::pair<std::string, nb::str>(kCauses[static_cast<size_t>(refusal.cause)],
                                           to_str(refusal.what()));
  }
}

}  // namespace

void bind_survey(nb::module_& m) {
  nb::class_<adapters::Gpu>(m, "SurveyedGpu")
      .def("__init__", make_gpu, "id"_a, "name"_a, "uuids"_a, "luid"_a.none(), "pci_address"_a.none(),
           "excluded"_a.none(), "free_bytes"_a.none(), "integrated"_a, "degraded"_a, "blocked"_a)
      .def("no_adapter", [](const adapters::Gpu& self) { return to_str(adapters::no_adapter_for(self)); });

  nb::class_<Survey>(m, "Survey")
      .def(
          "__init__",
          [](Survey* self, std::vector<adapters::Gpu> gpus, bool software_installed) {
            new (self)
                Survey(without_gil([&] { return adapters::survey(std::move(gpus), software_installed); }));
          },
          "gpus"_a, "software_installed"_a)
      .def_ro("adapters", &Survey::adapters, nb::rv_policy::copy)
      .def_ro("gpu_ids", &Survey::gpu_ids)
      .def_prop_ro("problems",
                   [](const Survey& self) {
                     nb::list problems;
                     for (const std::string& problem : self.problems) problems.append(to_str(problem));
                     return problems;
                   })
      .def("choose", choose, "gpu_id"_a.none(), "index"_a.none(), "engine"_a, "features"_a,
           "allow_software"_a.none())
      .def(
          "with_adapter_list",
          [](const Survey& self, const std::string& problem) {
            return to_str(adapters::with_adapter_list(self, problem));
          },
          "problem"_a)
      .def("driver_advice", adapters::driver_advice)
      .def("software_advice", adapters::software_advice);
}

}  // namespace gpulane::bindings
