// The software driver that `gpulane software-driver install` has put in a folder.
#pragma once

#include <glad/vulkan.h>

#include <string>

namespace gpulane::drivers {

struct SoftwareDriver {
  std::string loader;   // a Vulkan loader, since the system's may be missing or too old to take a driver
  std::string library;  // lavapipe
};

// Loads both libraries, and returns a vkGetInstanceProcAddr whose instances have the software driver, `alone`
// or beside the system's drivers. On failure it returns null, and `why` has the system's reason.
PFN_vkGetInstanceProcAddr load_software_driver(const SoftwareDriver& driver, bool alone, std::string& why);

}  // namespace gpulane::drivers
