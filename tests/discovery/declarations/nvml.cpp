#include <nvml.h>

#include "discover/nvml_api.h"
#include "same.h"

using namespace gpulane::discover::nvml;

SAME(kSuccess, NVML_SUCCESS);
SAME(kInvalidArgument, NVML_ERROR_INVALID_ARGUMENT);
SAME(kNotSupported, NVML_ERROR_NOT_SUPPORTED);
SAME(kNoPermission, NVML_ERROR_NO_PERMISSION);
SAME(kDriverNotLoaded, NVML_ERROR_DRIVER_NOT_LOADED);
SAME(kTimeout, NVML_ERROR_TIMEOUT);
SAME(kLibraryNotFound, NVML_ERROR_LIBRARY_NOT_FOUND);
SAME(kFunctionNotFound, NVML_ERROR_FUNCTION_NOT_FOUND);
SAME(kGpuIsLost, NVML_ERROR_GPU_IS_LOST);
SAME(kResetRequired, NVML_ERROR_RESET_REQUIRED);
SAME(kOperatingSystem, NVML_ERROR_OPERATING_SYSTEM);
SAME(kVersionMismatch, NVML_ERROR_LIB_RM_VERSION_MISMATCH);
SAME(kArgumentVersionMismatch, NVML_ERROR_ARGUMENT_VERSION_MISMATCH);
SAME(kMigEnabled, NVML_DEVICE_MIG_ENABLE);
SAME(kComputeProhibited, NVML_COMPUTEMODE_PROHIBITED);
SAME(kMemoryV2Version, nvmlMemory_v2);
static_assert(kTextSize >= NVML_DEVICE_UUID_V2_BUFFER_SIZE && kTextSize >= NVML_DEVICE_NAME_V2_BUFFER_SIZE);

SAME(sizeof(PciInfo), sizeof(nvmlPciInfo_t));
SAME_FIELD(PciInfo, legacy_bus_id, nvmlPciInfo_t, busIdLegacy);
SAME_FIELD(PciInfo, domain, nvmlPciInfo_t, domain);
SAME_FIELD(PciInfo, bus, nvmlPciInfo_t, bus);
SAME_FIELD(PciInfo, device, nvmlPciInfo_t, device);
SAME_FIELD(PciInfo, device_and_vendor_id, nvmlPciInfo_t, pciDeviceId);
SAME_FIELD(PciInfo, bus_id, nvmlPciInfo_t, busId);
SAME(sizeof(MemoryV1), sizeof(nvmlMemory_t));
SAME_FIELD(MemoryV1, total, nvmlMemory_t, total);
SAME_FIELD(MemoryV1, free, nvmlMemory_t, free);
SAME_FIELD(MemoryV2, total, nvmlMemory_v2_t, total);
SAME_FIELD(MemoryV2, free, nvmlMemory_v2_t, free);

SAME(kInsufficientSize, NVML_ERROR_INSUFFICIENT_SIZE);
SAME(kComputeDefault, NVML_COMPUTEMODE_DEFAULT);
SAME(kNotAvailable, NVML_VALUE_NOT_AVAILABLE);
SAME(kUncorrected, NVML_MEMORY_ERROR_TYPE_UNCORRECTED);
SAME(kSinceDriverLoad, NVML_VOLATILE_ECC);
SAME(kGpuSensor, NVML_TEMPERATURE_GPU);
SAME(kMostNvLinks, NVML_NVLINK_MAX_LINKS);
SAME(kNvSwitch, NVML_NVLINK_DEVICE_TYPE_SWITCH);
SAME(kOverNvLink, NVML_P2P_CAPS_INDEX_NVLINK);
SAME(kPeerOk, NVML_P2P_STATUS_OK);
SAME(kSameHostBridge, NVML_TOPOLOGY_HOSTBRIDGE);
SAME(kSameNumaNode, NVML_TOPOLOGY_NODE);
SAME(kSameSystem, NVML_TOPOLOGY_SYSTEM);
SAME(kRecoveryActionField, NVML_FI_DEV_GET_GPU_RECOVERY_ACTION);
SAME(kNoRecovery, NVML_GPU_RECOVERY_ACTION_NONE);
SAME(kResetGpu, NVML_GPU_RECOVERY_ACTION_GPU_RESET);
SAME(kRebootNode, NVML_GPU_RECOVERY_ACTION_NODE_REBOOT);
SAME(kResetBus, NVML_GPU_RECOVERY_ACTION_BUS_RESET);
SAME(kRebootSystem, NVML_GPU_RECOVERY_ACTION_SYSTEM_REBOOT);
SAME(kTemperatureVersion, nvmlTemperature_v1);

SAME(sizeof(Utilization), sizeof(nvmlUtilization_t));
SAME_FIELD(Utilization, gpu_percent, nvmlUtilization_t, gpu);
SAME_FIELD(Temperature, sensor, nvmlTemperature_t, sensorType);
SAME_FIELD(Temperature, celsius, nvmlTemperature_t, temperature);
SAME(sizeof(ProcessV1), sizeof(nvmlProcessInfo_v1_t));
SAME_FIELD(ProcessV1, used_bytes, nvmlProcessInfo_v1_t, usedGpuMemory);
SAME(sizeof(ProcessV2), sizeof(nvmlProcessInfo_t));
SAME_FIELD(ProcessV2, used_bytes, nvmlProcessInfo_t, usedGpuMemory);
SAME(sizeof(FieldValue), sizeof(nvmlFieldValue_t));
SAME_FIELD(FieldValue, code, nvmlFieldValue_t, nvmlReturn);
SAME(offsetof(FieldValue, value), offsetof(nvmlFieldValue_t, value));
