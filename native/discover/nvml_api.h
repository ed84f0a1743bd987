// The part of NVML's interface that the probe uses. The tests check it against NVIDIA's nvml.h.
#pragma once

namespace gpulane::discover::nvml {

using Device = struct OpaqueDevice*;

enum Code : int {
  kSuccess = 0,
  kInvalidArgument = 2,
  kNotSupported = 3,
  kNoPermission = 4,
  kInsufficientSize = 7,
  kDriverNotLoaded = 9,
  kTimeout = 10,
  kLibraryNotFound = 12,
  kFunctionNotFound = 13,
  kGpuIsLost = 15,
  kResetRequired = 16,
  kOperatingSystem = 17,
  kVersionMismatch = 18,
  kArgumentVersionMismatch = 25,
};

constexpr unsigned kTextSize = 96;
constexpr unsigned kMigEnabled = 1;
constexpr unsigned kComputeDefault = 0, kComputeProhibited = 2;
constexpr unsigned long long kNotAvailable = ~0ull;
constexpr unsigned kUncorrected = 1, kSinceDriverLoad = 0;
constexpr unsigned kGpuSensor = 0;
constexpr unsigned kMostNvLinks = 36, kNvSwitch = 2, kOverNvLink = 2, kPeerOk = 0;
constexpr unsigned kSameHostBridge = 30, kSameNumaNode = 40, kSameSystem = 50;
constexpr unsigned kRecoveryActionField = 230;
constexpr unsigned kNoRecovery = 0, kResetGpu = 1, kRebootNode = 2, kResetBus = 6, kRebootSystem = 7;

// Before version 3 of the call, the struct ends with reserved words where `bus_id` is.
struct PciInfo {
  char legacy_bus_id[16];
  unsigned domain, bus, device, device_and_vendor_id, subsystem_id;
  char bus_id[32];
};

struct MemoryV1 {
  unsigned long long total, free, used;
};

struct MemoryV2 {
  unsigned version;
  unsigned long long total, reserved, free, used;
};
constexpr unsigned kMemoryV2Version = sizeof(MemoryV2) | 2 << 24;

struct Utilization {
  unsigned gpu_percent, memory_percent;
};

struct Temperature {
  unsigned version, sensor;
  int celsius;
};
constexpr unsigned kTemperatureVersion = sizeof(Temperature) | 1 << 24;

struct ProcessV1 {
  unsigned pid;
  unsigned long long used_bytes;
};

struct ProcessV2 {
  unsigned pid;
  unsigned long long used_bytes;
  unsigned gpu_instance, compute_instance;
};

struct FieldValue {
  unsigned id, scope;
  long long timestamp, latency;
  unsigned type;
  Code code;
  unsigned value, rest_of_value;  // a union of numbers up to 64 bits
};

}  // namespace gpulane::discover::nvml
