// Calling NVML, and what the files of its probe give each other.
#pragma once

#include <array>
#include <span>

#include "base/library.h"
#include "discover/nvml_api.h"
#include "discover/parse.h"
#include "discover/types.h"

namespace gpulane::discover::nvml {

constexpr unsigned kMostDevices = 1024;

// An old driver lacks the newer functions.
template <class... Arguments>
struct Function {
  Code (*address)(Arguments...);

  Function(const Library& library, const char* name) : address(library.find<Code (*)(Arguments...)>(name)) {}
  Code operator()(Arguments... arguments) const {
    return address ? address(arguments...) : kFunctionNotFound;
  }
};

// Calls the first of `names` that the driver has. A new library on an old driver exports functions
// that only say that they are not found.
template <class... Arguments>
Code call(const Library& library, std::initializer_list<const char*> names, Arguments... arguments) {
  for (const char* name : names) {
    Code code = Function<Arguments...>(library, name)(arguments...);
    if (code != kFunctionNotFound) return code;
  }
  return kFunctionNotFound;
}

template <class... Arguments>
std::string text_of(const Library& library, const char* name, Arguments... arguments) {
  std::array<char, kTextSize> buffer{};
  return call(library, {name}, arguments..., buffer.data(), kTextSize) == kSuccess ? from_buffer(buffer) : "";
}

inline bool is_lost(Code code) { return code == kGpuIsLost || code == kResetRequired; }

// The ways in which a driver says that it does not know a call, or this version of its struct.
inline bool is_too_new(Code code) {
  return code == kFunctionNotFound || code == kArgumentVersionMismatch || code == kInvalidArgument;
}

// Empty if the driver gave none.
std::string address_of(const PciInfo& pci);

// Lists one kind of a device's processes, through the newest version of the call that the driver has.
class ProcessLister {
 public:
  ProcessLister(const Library& library, const std::string& name);

  // Adds those that `processes` lacks. False if the driver does not tell.
  bool add(Device device, std::vector<Process>& processes) const;

 private:
  Function<Device, unsigned*, ProcessV2*> v3_, v2_;
  Function<Device, unsigned*, ProcessV1*> v1_;
};

// `device` is `card`, or a slice of it.
std::function<Activity()> activity_reader(const Library& library, Device device, Device card);
std::function<Condition()> condition_reader(const Library& library, Device card);

std::vector<uint32_t> read_cpu_affinity(const Library& library, Device card);

struct OpenCard {
  Device device;
  Gpu* gpu;
};
void read_links(const Library& library, std::span<const OpenCard> cards);

}  // namespace gpulane::discover::nvml
