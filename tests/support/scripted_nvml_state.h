// The part of scripted_nvml.c that gives a card's health, load and links.

nvmlReturn_t nvmlDeviceGetTotalEccErrors(nvmlDevice_t device, nvmlMemoryErrorType_t kind,
                                         nvmlEccCounterType_t span, unsigned long long* count) {
  ENTER(device);
  *count = d->ecc_errors + (span == NVML_AGGREGATE_ECC ? d->lifetime_ecc_errors : 0);
  if (kind == NVML_MEMORY_ERROR_TYPE_CORRECTED) *count = d->corrected_errors;
  return NVML_SUCCESS;
}

// Ampere replaced page retirement with row remapping.
nvmlReturn_t nvmlDeviceGetRetiredPagesPendingStatus(nvmlDevice_t device, nvmlEnableState_t* pending) {
  ENTER(device);
  *pending = (nvmlEnableState_t)d->remap_pending;
  return d->major < 8 ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t* rates) {
  ENTER(device);
  *rates = (nvmlUtilization_t){.gpu = d->utilization, .memory = d->utilization / 2};
  return d->parent || d->mig ? NVML_ERROR_NOT_SUPPORTED : NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t sensor,
                                      unsigned* celsius) {
  ENTER(device);
  *celsius = d->temperature;
  return sensor == NVML_TEMPERATURE_GPU && !d->parent ? NVML_SUCCESS : NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t device, unsigned* milliwatts) {
  ENTER(device);
  *milliwatts = d->power;
  return d->parent ? NVML_ERROR_INVALID_ARGUMENT : NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetEnforcedPowerLimit(nvmlDevice_t device, unsigned* milliwatts) {
  ENTER(device);
  *milliwatts = d->power_limit;
  return d->parent ? NVML_ERROR_INVALID_ARGUMENT : NVML_SUCCESS;
}

#define LIST_PROCESSES(function, Info, list)                                        \
  nvmlReturn_t function(nvmlDevice_t device, unsigned* count, Info* infos) {        \
    ENTER(device);                                                                  \
    unsigned room = *count;                                                         \
    *count = d->list.count;                                                         \
    if (*count > room) return NVML_ERROR_INSUFFICIENT_SIZE;                         \
    for (unsigned i = 0; i < *count; ++i) {                                         \
      infos[i] = (Info){.pid = d->list.pids[i], .usedGpuMemory = d->list.bytes[i]}; \
    }                                                                               \
    return NVML_SUCCESS;                                                            \
  }

LIST_PROCESSES(nvmlDeviceGetComputeRunningProcesses, nvmlProcessInfo_v1_t, compute)
LIST_PROCESSES(nvmlDeviceGetGraphicsRunningProcesses, nvmlProcessInfo_v1_t, graphics)

nvmlReturn_t nvmlSystemGetProcessName(unsigned pid, char* name, unsigned size) {
  const char* found = "/usr/bin/python3";
  for (unsigned i = 0; i < script.device_count; ++i) {
    if (script.devices[i].mps_server == pid) found = "/usr/bin/nvidia-cuda-mps-server";
  }
  return text(__func__, NULL, found, name, size);
}

nvmlReturn_t nvmlDeviceGetCpuAffinity(nvmlDevice_t device, unsigned words, unsigned long* cpus) {
  ENTER(device);
  memset(cpus, 0, words * sizeof *cpus);
  memcpy(cpus, &d->cpus, sizeof d->cpus);
  return d->cpus ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t nvmlDeviceGetTopologyCommonAncestor(nvmlDevice_t device, nvmlDevice_t second,
                                                 nvmlGpuTopologyLevel_t* level) {
  ENTER(device);
  const Device* other = (const Device*)second;
  *level = d->pcie_switch == other->pcie_switch ? NVML_TOPOLOGY_SINGLE
           : d->cpus == other->cpus             ? NVML_TOPOLOGY_NODE
                                                : NVML_TOPOLOGY_SYSTEM;
  return d->pcie_switch && other->pcie_switch ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t nvmlDeviceGetNvLinkState(nvmlDevice_t device, unsigned link, nvmlEnableState_t* active) {
  ENTER(device);
  *active = NVML_FEATURE_ENABLED;
  return link < d->link_count ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
}

#ifndef OLD_DRIVER
LIST_PROCESSES(nvmlDeviceGetComputeRunningProcesses_v3, nvmlProcessInfo_t, compute)
LIST_PROCESSES(nvmlDeviceGetGraphicsRunningProcesses_v3, nvmlProcessInfo_t, graphics)

nvmlReturn_t nvmlDeviceGetTemperatureV(nvmlDevice_t device, nvmlTemperature_t* temperature) {
  ENTER(device);
  if (temperature->version != nvmlTemperature_v1) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
  temperature->temperature = (int)d->temperature;
  return d->parent ? NVML_ERROR_INVALID_ARGUMENT : NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetRemappedRows(nvmlDevice_t device, unsigned* corrected, unsigned* uncorrected,
                                       unsigned* pending, unsigned* failed) {
  ENTER(device);
  *corrected = d->corrected_errors != 0;
  *uncorrected = (unsigned)(d->ecc_errors + d->lifetime_ecc_errors);
  *pending = d->remap_pending;
  *failed = d->remap_failed;
  return d->major >= 8 ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t device, int count, nvmlFieldValue_t* values) {
  ENTER(device);
  for (int i = 0; i < count; ++i) {
    int known = values[i].fieldId == NVML_FI_DEV_GET_GPU_RECOVERY_ACTION;
    values[i].nvmlReturn = known ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
    values[i].valueType = NVML_VALUE_TYPE_UNSIGNED_INT;
    values[i].value.uiVal = d->recovery_action;
  }
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetNvLinkRemoteDeviceType(nvmlDevice_t device, unsigned link,
                                                 nvmlIntNvLinkDeviceType_t* kind) {
  ENTER(device);
  *kind = d->links[link] < 0 ? NVML_NVLINK_DEVICE_TYPE_SWITCH : NVML_NVLINK_DEVICE_TYPE_GPU;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetNvLinkRemotePciInfo_v2(nvmlDevice_t device, unsigned link, nvmlPciInfo_t* pci) {
  ENTER(device);
  if (d->links[link] < 0) return NVML_ERROR_NOT_SUPPORTED;
  old_pci(find(NULL, (unsigned)d->links[link]), pci);
  return NVML_SUCCESS;
}
#endif
