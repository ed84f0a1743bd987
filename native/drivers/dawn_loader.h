// The Vulkan loader as Dawn sees it. Dawn's calls pass through vulkan_relay.cpp to the loader of our choice.
#pragma once

#include <optional>
#include <string>

namespace gpulane::drivers {

// Says where the relay is, without loading it.
void set_vulkan_relay(std::string path);

// Where Dawn must look first for the Vulkan loader, if anywhere. The path ends with a slash.
std::optional<std::string> vulkan_folder_for_dawn();

// Dawn gives out Tint's SPIR-V only by creating a pipeline, which would have the driver compile code that
// nobody runs. A Dawn device that this thread opens while one of these lives creates no Vulkan pipelines,
// and so must never dispatch. Without the relay it has no effect.
class WithoutVulkanPipelines {
 public:
  WithoutVulkanPipelines();
  ~WithoutVulkanPipelines();
  WithoutVulkanPipelines(const WithoutVulkanPipelines&) = delete;
  WithoutVulkanPipelines& operator=(const WithoutVulkanPipelines&) = delete;
};

}  // namespace gpulane::drivers
