// What an NVIDIA GPU is doing.
#include "discover/nvml_library.h"

namespace gpulane::discover::nvml {
namespace {

constexpr unsigned kMostProcesses = 1 << 16;

template <class Info>
void merge_processes(std::span<const Info> listed, std::vector<Process>& processes) {
  size_t earlier = processes.size();
  for (const Info& info : listed) {
    // A process that both computes and draws is in two lists, each time with all of its memory.
    auto same = [&](const Process& process) { return process.pid == info.pid; };
    if (std::any_of(processes.data(), processes.data() + earlier, same)) continue;
    processes.push_back({info.pid, info.used_bytes == kNotAvailable ? std::nullopt : Bytes(info.used_bytes)});
  }
}

template <class Info>
Code list(const Function<Device, unsigned*, Info*>& function, Device device,
          std::vector<Process>& processes) {
  Info few[32];
  std::vector<Info> many;
  std::span<Info> room = few;
  // More processes may start between two calls.
  for (int attempt = 0; attempt < 4; ++attempt) {
    auto count = static_cast<unsigned>(room.size());
    Code code = function(device, &count, room.data());
    if (code == kSuccess) merge_processes<Info>(room.first(std::min<size_t>(count, room.size())), processes);
    if (code != kInsufficientSize || count > kMostProcesses) return code;
    many.resize(2 * std::max<size_t>(count, room.size()));
    room = many;
  }
  return kInsufficientSize;
}

struct ActivityReader {
  Device device, card;
  Function<Device, Utilization*> utilization;
  Function<Device, Temperature*> temperature;
  Function<Device, unsigned, unsigned*> old_temperature;
  Function<Device, unsigned*> power, power_limit;
  std::array<ProcessLister, 3> listers;

  std::optional<double> celsius() const {
    Temperature newer{kTemperatureVersion, kGpuSensor};
    Code code = temperature(card, &newer);
    if (code == kSuccess) return newer.celsius;
    unsigned older = 0;
    if (old_temperature(card, kGpuSensor, &older) == kSuccess) return older;
    return {};
  }

  std::optional<double> watts(const Function<Device, unsigned*>& function) const {
    unsigned milliwatts = 0;
    if (function(card, &milliwatts) == kSuccess) return milliwatts / 1000.0;
    return {};
  }

  Activity operator()() const {
    Activity activity{
        .temperature_c = celsius(), .power_w = watts(power), .power_limit_w = watts(power_limit)};
    if (Utilization rates{}; utilization(device, &rates) == kSuccess && rates.gpu_percent <= 100) {
      activity.utilization = rates.gpu_percent / 100.0;
    }
    std::vector<Process> processes;
    // Without the first list, the others would give a busy GPU as idle.
    if (!listers[0].add(device, processes)) return activity;
    listers[1].add(device, processes);
    listers[2].add(device, processes);
    activity.processes = std::move(processes);
    return activity;
  }
};

}  // namespace

ProcessLister::ProcessLister(const Library& library, const std::string& name)
    : v3_(library, (name + "_v3").c_str()),
      v2_(library, (name + "_v2").c_str()),
      v1_(library, name.c_str()) {}

bool ProcessLister::add(Device device, std::vector<Process>& processes) const {
  Code code = list(v3_, device, processes);
  if (code == kFunctionNotFound) code = list(v2_, device, processes);
  if (code == kFunctionNotFound) code = list(v1_, device, processes);
  return code == kSuccess;
}

std::function<Activity()> activity_reader(const Library& library, Device device, Device card) {
  return ActivityReader{device,
                        card,
                        {library, "nvmlDeviceGetUtilizationRates"},
                        {library, "nvmlDeviceGetTemperatureV"},
                        {library, "nvmlDeviceGetTemperature"},
                        {library, "nvmlDeviceGetPowerUsage"},
                        {library, "nvmlDeviceGetEnforcedPowerLimit"},
                        {{{library, "nvmlDeviceGetComputeRunningProcesses"},
                          {library, "nvmlDeviceGetGraphicsRunningProcesses"},
                          {library, "nvmlDeviceGetMPSComputeRunningProcesses"}}}};
}

}  // namespace gpulane::discover::nvml
