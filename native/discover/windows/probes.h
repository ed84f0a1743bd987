// The parts of Windows's discovery.
#pragma once

#include "discover/platform.h"

namespace gpulane::discover {

ProbeResult scan_dxgi(const Sources& sources);
ProbeResult scan_hip(const Sources& sources);

// What the display kernel knows of an adapter and DXGI does not say.
struct KernelAdapter {
  std::string pci_address;
  bool software = false;
  bool indirect = false;           // a virtual display, as of Remote Desktop, that bears a real GPU's name
  std::optional<bool> integrated;  // known on machines that have both kinds
};
KernelAdapter read_kernel_adapter(uint64_t luid);

// Nothing if the adapter's driver does not tell, as before WDDM 2.4.
std::optional<double> read_temperature(uint64_t luid);

// All but usable_cores.
Cpu read_processors();

// Under the names that Linux gives them.
std::vector<std::string> vector_features();

// Empty unless the variable holds a full path: any other would be looked for in the current folder.
std::string path_under(const char* variable, std::string_view file);

}  // namespace gpulane::discover
