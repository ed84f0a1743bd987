// What changes while a GPU runs: its health, its modes and its load.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace gpulane::discover {

// From best to worst, after unknown. The names are public.
enum class Health : uint8_t { unknown, ok, degraded, failed };
enum class ComputeMode : uint8_t { unknown, shared, exclusive_process, prohibited };

struct Condition {
  Health health = Health::unknown;
  ComputeMode compute_mode = ComputeMode::unknown;
  bool lost = false;
  std::string detail;             // every finding
  std::string remedy;             // for the first of the worst findings
  std::vector<uint32_t> holders;  // the processes that keep others off a GPU in exclusive mode
  std::string layout;             // changes when the card is partitioned in another way

  void report(Health level, std::string_view finding = "", std::string_view advice = "") {
    if (level > health) {
      health = level;
      remedy = advice;
    }
    if (!detail.empty() && !finding.empty()) detail += ' ';
    detail += finding;
  }
};

// The finding, in the same words for every vendor.
inline std::string uncorrectable_errors(uint64_t count) {
  return "It has had " + std::to_string(count) + " uncorrectable ECC " + (count == 1 ? "error" : "errors") +
         " since its driver was loaded.";
}

struct Process {
  uint32_t pid = 0;  // as the driver gives it, which may be in the host's namespace
  std::optional<uint64_t> used_bytes;
};

struct Activity {
  std::optional<double> utilization;  // from 0 to 1
  std::optional<double> temperature_c;
  std::optional<double> power_w;
  std::optional<double> power_limit_w;
  std::optional<std::vector<Process>> processes;
};

}  // namespace gpulane::discover
