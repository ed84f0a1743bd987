#include "adapters/choose.h"

#include <functional>
#include <tuple>

namespace gpulane::adapters {
namespace {

using Indices = std::vector<size_t>;
using Cause = Refusal::Cause;

constexpr bool kLinux = GPULANE_LINUX;

bool is_software(const Adapter& adapter) { return adapter.kind == "software"; }

template <class Predicate>
Indices indices_where(const Survey& survey, Predicate matches) {
  Indices found;
  for (size_t i = 0; i < survey.adapters.size(); ++i) {
    if (matches(survey.adapters[i], survey.gpu_ids[i])) found.push_back(i);
  }
  return found;
}

void extend(Indices& indices, const Indices& more) {
  indices.insert(indices.end(), more.begin(), more.end());
}

void add_to_list(std::string& list, std::string_view item) { list += concat(list.empty() ? "" : ", ", item); }

[[noreturn]] void refuse_absent(const Survey& survey, const std::string& problem) {
  throw Refusal(Cause::absent, with_adapter_list(survey, problem));
}

// The best GPU sorts first. Python's Discovery.best() has the same order.
auto rank(const Gpu& gpu) {
  return std::tuple(gpu.blocked, !gpu.free_bytes, gpu.degraded, gpu.integrated,
                    UINT64_MAX - gpu.free_bytes.value_or(0));
}

Indices adapters_of(const Survey& survey, const Gpu& gpu) {
  Indices found = indices_where(survey, [&](const Adapter&, const auto& id) { return id == gpu.id; });
  // Dawn's Direct3D 12 has neither f16 nor subgroups unless it was built with DXC.
  std::ranges::stable_sort(found, {}, [&](size_t i) {
    return survey.adapters[i].backend == "d3d12" && !survey.adapters[i].has("subgroups");
  });
  return found;
}

Indices by_index(const Survey& survey, int64_t index, std::optional<bool> allow_software) {
  if (index < 0 || index >= std::ssize(survey.adapters))
    refuse_absent(survey, concat("There is no adapter ", index, "."));
  const Adapter& adapter = survey.adapters[index];
  if (is_software(adapter) && allow_software == false) {
    throw Refusal(Cause::barred, concat("Adapter ", index, ", ", quote(adapter.name),
                                        ", is a software driver, and allow_software is False."));
  }
  return {static_cast<size_t>(index)};
}

Indices by_gpu(const Survey& survey, const std::string& id) {
  auto gpu = std::ranges::find(survey.gpus, id, &Gpu::id);
  if (gpu == survey.gpus.end()) refuse_absent(survey, concat("There is no GPU with the id ", quote(id), "."));
  if (gpu->excluded) throw Refusal(Cause::barred, concat("The GPU ", id, " is excluded. ", *gpu->excluded));
  Indices found = adapters_of(survey, *gpu);
  if (found.empty()) refuse_absent(survey, concat(no_adapter_for(*gpu), "\n", driver_advice(survey)));
  return found;
}

std::string why_no_gpu(const Survey& survey) {
  std::string lines;
  for (const Gpu& gpu : survey.gpus) {
    if (!gpu.excluded) lines += no_adapter_for(gpu) + "\n";
  }
  if (!lines.empty()) return lines + driver_advice(survey);
  return survey.gpus.empty() ? "No GPU was found." : "Every GPU here is excluded.";
}

Indices by_default(const Survey& survey, std::optional<bool> allow_software) {
  std::vector<Gpu> gpus = survey.gpus;
  std::ranges::stable_sort(gpus, {}, rank);
  Indices found;
  for (const Gpu& gpu : gpus) {
    if (!gpu.excluded) extend(found, adapters_of(survey, gpu));
  }
  if (gpus.empty())
    found = indices_where(survey, [](const Adapter& one, const auto&) { return !is_software(one); });
  Indices software = indices_where(survey, [](const Adapter& one, const auto&) { return is_software(one); });
  if (allow_software.value_or(gpus.empty() && found.empty())) extend(found, software);
  if (!found.empty()) return found;

  std::string advice = !software.empty()         ? "To compute on the CPU instead, pass allow_software=True."
                       : allow_software != false ? software_advice(survey)
                                                 : "";
  refuse_absent(survey, concat(why_no_gpu(survey), advice.empty() ? "" : "\n", advice));
}

[[noreturn]] void refuse_features(const Adapter& adapter, const std::set<std::string>& required) {
  std::string lacking, offered;
  for (const std::string& feature : required) {
    if (!adapter.has(feature)) add_to_list(lacking, quote(feature));
  }
  for (const std::string& feature : adapter.features) add_to_list(offered, feature);
  throw Refusal(Cause::feature, concat(quote(adapter.name), " lacks the required ", lacking,
                                       ". Its features are: ", offered.empty() ? "none" : offered, "."));
}

}  // namespace

size_t choose(const Survey& survey, const Wanted& wanted) {
  if (wanted.gpu_id && wanted.index)
    fail(ErrorKind::argument, "Device takes gpu= or adapter=, and not both.");
  Indices candidates = wanted.index    ? by_index(survey, *wanted.index, wanted.allow_software)
                       : wanted.gpu_id ? by_gpu(survey, *wanted.gpu_id)
                                       : by_default(survey, wanted.allow_software);
  auto suits_engine = [&](size_t i) {
    return wanted.engine == "auto" || wanted.engine == "dawn" || wanted.engine == survey.adapters[i].backend;
  };
  if (std::ranges::any_of(candidates, suits_engine)) std::erase_if(candidates, std::not_fn(suits_engine));
  for (size_t i : candidates) {
    auto is_offered = [&](const std::string& feature) { return survey.adapters[i].has(feature); };
    if (std::ranges::all_of(wanted.features, is_offered)) return i;
  }
  refuse_features(survey.adapters[candidates.front()], wanted.features);
}

std::string with_adapter_list(const Survey& survey, const std::string& problem) {
  std::string listed;
  for (size_t i = 0; i < survey.adapters.size(); ++i)
    add_to_list(listed, concat(i, ": ", quote(survey.adapters[i].name)));
  std::string text = concat(problem, "\nAdapters: ", listed.empty() ? "none" : listed, ".");
  for (const std::string& cause : survey.problems) text += concat("\nVulkan: ", cause, ".");
  return text;
}

std::string no_adapter_for(const Gpu& gpu) {
  return concat("No adapter is known to be the GPU ", gpu.id, " (", quote(gpu.name), ").");
}

std::string driver_advice(const Survey& survey) {
  auto is_unmatched = [](const Adapter& one, const auto& id) { return !id && !is_software(one); };
  if (!indices_where(survey, is_unmatched).empty())
    return "Some adapters cannot be matched to one GPU for certain. Choose one with adapter=.";
  if (!kLinux) return "Update the GPU's driver.";
  return "Install or update the GPU's Vulkan driver and the Vulkan loader (libvulkan1). In an NVIDIA "
         "container, "
         "also install libegl1 and libxext6, and set NVIDIA_DRIVER_CAPABILITIES=compute,utility,graphics.";
}

std::string software_advice(const Survey& survey) {
  if (!kLinux) return "";
  if (!survey.software_installed) {
    return "To compute on the CPU instead, install gpulane's `software` extra and run "
           "`gpulane software-driver install`.";
  }
  if (!survey.adapters.empty())
    return "The software driver is installed, but it is loaded only where Vulkan has no usable GPU.";
  return "The software driver is installed, but gave no adapter. `gpulane software-driver status` tests it.";
}

}  // namespace gpulane::adapters
