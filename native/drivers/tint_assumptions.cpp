#include "drivers/tint_assumptions.h"

namespace gpulane::drivers {

// Everything that a shader can use stays on, as Tint's output and callers' SPIR-V may rely on any of it.
// These only cost time, or need extensions that are not enabled.
void drop_unwanted(VulkanFeatures& f) {
  f.core.features.sparseBinding = f.core.features.sparseResidencyBuffer = false;
  f.v11.protectedMemory = false;
  f.v12.bufferDeviceAddress = f.v12.bufferDeviceAddressCaptureReplay = f.v12.bufferDeviceAddressMultiDevice =
      false;
  // With these on, some drivers may not also check buffer bounds.
  f.v12.descriptorBindingUniformBufferUpdateAfterBind = f.v12.descriptorBindingStorageBufferUpdateAfterBind =
      false;
  f.v12.descriptorBindingUniformTexelBufferUpdateAfterBind =
      f.v12.descriptorBindingStorageTexelBufferUpdateAfterBind = false;
}

DawnToggles toggles_for(const VulkanFeatures& f) {
  struct Assumption {
    const char* toggle;
    bool is_polyfill;  // Tint counts on the feature when the toggle is off, and not when it is on
    bool holds;
  };
  const Assumption assumptions[] = {
      {"vulkan_use_buffer_robust_access_2", false,
       f.core.features.robustBufferAccess && f.robustness.robustBufferAccess2},
      // Tint always clamps subgroup matrices, since only some drivers can check them and all should give one
      // answer. cooperativeMatrixRobustBufferAccess stays on too: the clamp needs a binding that holds a
      // whole matrix, and its 32-bit sum can wrap.
      {"vulkan_use_cooperative_matrix_robust_access", false, false},
      {"vulkan_use_zero_initialize_workgroup_memory_extension", false,
       bool(f.v13.shaderZeroInitializeWorkgroupMemory)},
      {"use_vulkan_memory_model", false, f.v12.vulkanMemoryModel && f.v12.vulkanMemoryModelDeviceScope},
      {"use_spirv_reconvergence_mode", false,
       f.reconvergence.shaderMaximalReconvergence || f.uniform_flow.shaderSubgroupUniformControlFlow},
      {"polyfill_packed_4x8_dot_product", true, bool(f.v13.shaderIntegerDotProduct)},
  };
  // Where an assumption holds, Dawn still decides: it knows the drivers on which a feature is broken.
  DawnToggles toggles;
  for (auto [toggle, is_polyfill, holds] : assumptions) {
    if (!holds) (is_polyfill ? toggles.enabled : toggles.disabled).push_back(toggle);
  }
  return toggles;
}

}  // namespace gpulane::drivers
