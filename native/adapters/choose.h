// Which adapter a device opens. Where that is not certain, it refuses.
#pragma once

#include <set>

#include "adapters/survey.h"
#include "base/error.h"

namespace gpulane::adapters {

// With neither `gpu_id` nor `index`, the best GPU is chosen.
struct Wanted {
  std::optional<std::string> gpu_id;
  std::optional<int64_t> index;  // in Survey::adapters, whether its GPU is excluded or not
  std::string engine = "auto";   // adapters that this engine can open are preferred
  std::set<std::string> features;
  std::optional<bool> allow_software;  // unset allows it only where no GPU was discovered at all
};

struct Refusal : Error {
  enum class Cause {
    absent,   // the machine has no such adapter; a report of discovery may say why
    barred,   // it is there, but is excluded or is a software driver
    feature,  // it lacks a feature
  };
  Refusal(Cause cause, const std::string& message) : Error(ErrorKind::no_device, message), cause(cause) {}
  Cause cause;
};

// Returns an index in `survey.adapters`, or throws a Refusal.
size_t choose(const Survey& survey, const Wanted& wanted);

// `problem`, followed by lines that list the adapters and say why there are no more.
std::string with_adapter_list(const Survey& survey, const std::string& problem);

// A sentence for a GPU that no adapter is known to be, and what to do about it.
std::string no_adapter_for(const Gpu& gpu);
std::string driver_advice(const Survey& survey);

// What to do about having no software adapter. Empty where gpulane offers no software driver.
std::string software_advice(const Survey& survey);

}  // namespace gpulane::adapters
