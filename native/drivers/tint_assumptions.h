// Tint writes its SPIR-V for the features of Dawn's own VkDevice, but the Vulkan engine runs it on another.
// This is the one place that keeps the two in agreement.
#pragma once

#include "drivers/vulkan_features.h"

namespace gpulane::drivers {

// Narrows what a device supports to what the Vulkan engine enables.
void drop_unwanted(VulkanFeatures& features);

// The toggles that keep Tint from counting on more than `enabled`, which drop_unwanted() has narrowed.
DawnToggles toggles_for(const VulkanFeatures& enabled);

}  // namespace gpulane::drivers
