// What a compute API says about one device, in terms that every engine shares.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace gpulane {

struct Limits {
  uint64_t max_buffer_bytes = 0;
  uint64_t max_storage_binding_bytes = 0;
  uint64_t max_uniform_binding_bytes = 0;
  uint32_t storage_alignment_bytes = 0;
  uint32_t uniform_alignment_bytes = 0;
  uint32_t max_bind_groups = 0;
  uint32_t max_storage_buffers = 0;
  uint32_t max_uniform_buffers = 0;
  uint32_t max_immediate_bytes = 0;
  uint32_t max_workgroup_memory_bytes = 0;
  uint32_t max_workgroup_threads = 0;
  std::array<uint32_t, 3> max_workgroup_size{};
  std::array<uint32_t, 3> max_workgroup_count{};
};

struct SubgroupMatrixConfig {
  std::string component;  // a WGSL type name
  std::string result;
  uint32_t m = 0, n = 0, k = 0;
};

struct DawnToggles {
  std::vector<const char*> enabled, disabled;
};

using Uuid = std::array<uint8_t, 16>;

struct Adapter {
  std::string name;
  std::string backend;  // "vulkan", "metal" or "d3d12"
  std::string kind;     // "discrete", "integrated", "software" or "unknown"
  std::string driver;   // its name and version
  uint32_t vendor_id = 0;
  uint32_t device_id = 0;
  std::optional<Uuid> uuid;
  std::optional<uint64_t> luid;
  std::optional<std::string> pci_address;  // "0000:03:00.0"
  std::vector<std::string> features;       // sorted
  Limits limits;
  uint32_t min_subgroup_size = 0;  // 0 without subgroups
  uint32_t max_subgroup_size = 0;
  std::vector<SubgroupMatrixConfig> subgroup_matrices;

  // On macOS `luid` is Metal's registry id, found by name. Where several devices have the name there is none,
  // and this counts the adapters of that name before this one.
  uint32_t twin = 0;

  // These two are known where Vulkan, and not Dawn, described the adapter.
  DawnToggles dawn_toggles;  // see tint_assumptions.h
  // The device has one subgroup size, and forbids a pipeline to ask for it.
  bool fixed_subgroup_size = false;

  bool has(std::string_view feature) const {
    return std::find(features.begin(), features.end(), feature) != features.end();
  }
};

}  // namespace gpulane
