// A stand-in for NVML, and for the few CUDA driver calls that give CUDA's order. It is built against
// NVIDIA's nvml.h, so every signature and struct is the real one. scripted_nvml.py drives it.
//
// Each copy of the library reads the script at its own path plus ".script". Lines are `key value`; a
// `gpu` or `slice` line starts a device, and the lines after it describe that device.
// With -DOLD_DRIVER the newer functions are not exported.
#define _GNU_SOURCE
#define NVML_LIB_EXPORT
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kPathSize = 4096, kTextSize = 128, kMostDevices = 64, kMostFaults = 64, kMostProcesses = 128 };

#ifdef _WIN32
#include <windows.h>
#define EXPORT __declspec(dllexport)
static void pause_ms(int ms) { Sleep((DWORD)ms); }
static long process_id(void) { return (long)GetCurrentProcessId(); }
static void beside_library(char* path, const char* suffix) {
  HMODULE self = NULL;
  GetModuleHandleExA(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, (LPCSTR)(void*)beside_library, &self);
  GetModuleFileNameA(self, path, kPathSize - 16);
  strcat(path, suffix);
}
#else
#include <dlfcn.h>
#include <unistd.h>
#define EXPORT
static void pause_ms(int ms) { usleep((useconds_t)ms * 1000); }
static long process_id(void) { return (long)getpid(); }
static void beside_library(char* path, const char* suffix) {
  Dl_info self;
  dladdr((void*)beside_library, &self);
  snprintf(path, kPathSize, "%s%s", self.dli_fname, suffix);
}
#endif

typedef struct {
  unsigned count, pids[kMostProcesses];
  unsigned long long bytes[kMostProcesses];
} Processes;

typedef struct Device {
  const struct Device* parent;  // of a slice
  unsigned index;               // among the cards, or among its parent's slices
  char name[kTextSize], uuid[kTextSize];
  unsigned domain, bus, slot, function, device_id, mig, compute_mode, cuda_rank;
  int major, minor;
  unsigned long long total, free, corrected_errors, ecc_errors, lifetime_ecc_errors, cpus;
  unsigned remap_pending, remap_failed, recovery_action, gpu_instance, compute_instance;
  unsigned utilization, temperature, power, power_limit, pcie_switch, mps_server;
  unsigned link_count;
  int links[NVML_NVLINK_MAX_LINKS];  // the index of a card, or -1 for an NVSwitch
  Processes compute, graphics;
} Device;

typedef struct {
  const Device* device;  // null for any
  char function[kTextSize], action[kTextSize];
} Fault;

typedef struct {
  Device devices[kMostDevices];
  Fault faults[kMostFaults];
  unsigned device_count, card_count, fault_count;
  char driver[kTextSize];
  int loaded, cuda, record, live, revision;
} Script;
static Script script, next;
static int initialised;

static void read_device_line(const char* line, Device* d) {
  sscanf(line, "name %127[^\r\n]", d->name);
  sscanf(line, "uuid %127s", d->uuid);
  sscanf(line, "pci %x:%x:%x.%x %x", &d->domain, &d->bus, &d->slot, &d->function, &d->device_id);
  sscanf(line, "capability %d %d", &d->major, &d->minor);
  sscanf(line, "memory %llu %llu", &d->total, &d->free);
  sscanf(line, "modes %u %u %u %u", &d->mig, &d->compute_mode, &d->cuda_rank, &d->mps_server);
  sscanf(line, "instance %u %u", &d->gpu_instance, &d->compute_instance);
  sscanf(line, "errors %llu %llu %llu", &d->corrected_errors, &d->ecc_errors, &d->lifetime_ecc_errors);
  sscanf(line, "repairs %u %u %u", &d->remap_pending, &d->remap_failed, &d->recovery_action);
  sscanf(line, "load %u %u %u %u", &d->utilization, &d->temperature, &d->power, &d->power_limit);
  sscanf(line, "place %u %llu", &d->pcie_switch, &d->cpus);
  d->link_count += sscanf(line, "nvlink %d", &d->links[d->link_count]) == 1;
  Processes *c = &d->compute, *g = &d->graphics;
  c->count += sscanf(line, "computes %u %llu", &c->pids[c->count], &c->bytes[c->count]) == 2;
  g->count += sscanf(line, "draws %u %llu", &g->pids[g->count], &g->bytes[g->count]) == 2;
}

// Reads into `next`. Its pointers are for when it has been copied to `script`.
static void read_line(const char* line) {
  unsigned index;
  if (sscanf(line, "gpu %u", &index) == 1 || sscanf(line, "slice %u", &index) == 1) {
    Device* d = &next.devices[next.device_count++];
    d->index = index;
    if (line[0] == 's') d->parent = d[-1].parent ? d[-1].parent : &script.devices[next.device_count - 2];
    next.card_count += line[0] == 'g';
  }
  Fault* fault = &next.faults[next.fault_count];
  if (sscanf(line, "fault %127s %127[^\r\n]", fault->function, fault->action) == 2) {
    fault->device = next.device_count ? &script.devices[next.device_count - 1] : NULL;
    ++next.fault_count;
  }
  sscanf(line, "revision %d %d", &next.revision, &next.live);
  sscanf(line, "driver %127s %d", next.driver, &next.cuda);
  sscanf(line, "record %d", &next.record);
  if (next.device_count) read_device_line(line, &next.devices[next.device_count - 1]);
}

static FILE* open_beside(const char* suffix, const char* mode) {
  char path[kPathSize];
  beside_library(path, suffix);
  return fopen(path, mode);
}

// Reads the script again. Handles stay valid, since devices keep their places.
EXPORT void scripted_reload(void) {
  static atomic_flag busy = ATOMIC_FLAG_INIT;
  while (atomic_flag_test_and_set(&busy)) pause_ms(1);
  char line[512];
  FILE* file = open_beside(".script", "r");
  if (!file) abort();
  memset(&next, 0, sizeof next);
  while (fgets(line, sizeof line, file)) read_line(line);
  fclose(file);
  next.loaded = 1;
  script = next;
  atomic_flag_clear(&busy);
}

static int has_changed(void) {
  int revision = script.revision;
  FILE* file = open_beside(".script", "r");
  if (file && fscanf(file, "revision %d", &revision) != 1) abort();
  if (file) fclose(file);
  return revision != script.revision;
}

static int act(const char* action) {
  int number = 0;
  if (strcmp(action, "crash") == 0) *(volatile int*)(size_t)number = 1;
  if (strcmp(action, "abort") == 0) abort();
  if (strcmp(action, "exit") == 0) exit(3);
  if (strcmp(action, "print") == 0 && puts("noise") && fputs("noise\n", stderr)) fflush(NULL);
  if (strcmp(action, "hang") == 0) {
    FILE* released;
    while (!(released = open_beside(".release", "r"))) pause_ms(10);
    fclose(released);
  }
  if (sscanf(action, "sleep %d", &number) == 1) pause_ms(number);
  return atoi(action);
}

// A fault names a function, or the start of several functions' names.
static int enter(const char* function, const Device* device) {
  if (!script.loaded || (script.live && has_changed())) scripted_reload();
  if (script.record) {
    FILE* calls = open_beside(".calls", "a");
    if (calls) fprintf(calls, "%ld %s\n", process_id(), function), fclose(calls);
  }
  for (unsigned i = 0; i < script.fault_count; ++i) {
    const Fault* fault = &script.faults[i];
    if (fault->device && fault->device != device) continue;
    if (strncmp(function, fault->function, strlen(fault->function)) == 0) return act(fault->action);
  }
  return 0;
}

#define ENTER(device)                                         \
  const Device* d = (const Device*)(device);                  \
  int code = enter(__func__, d);                              \
  if (!code && !initialised) code = NVML_ERROR_UNINITIALIZED; \
  if (code) return (nvmlReturn_t)code
#define ANSWER(device, statement) \
  {                               \
    ENTER(device);                \
    statement;                    \
    return NVML_SUCCESS;          \
  }

static const Device* find(const Device* parent, unsigned index) {
  for (const Device* d = script.devices; d < script.devices + script.device_count; ++d) {
    if (d->parent == parent && d->index == index) return d;
  }
  return NULL;
}

static nvmlReturn_t start(const char* function) {
  int code = enter(function, NULL);
  initialised |= code == 0;
  return (nvmlReturn_t)code;
}

static nvmlReturn_t handle(const char* function, const Device* found, nvmlDevice_t* out, int absent) {
  int code = enter(function, found);
  if (!code && !found) code = absent;
  if (!code) *out = (nvmlDevice_t)found;
  return (nvmlReturn_t)code;
}

static nvmlReturn_t text(const char* function, const Device* d, const char* from, char* to, unsigned size) {
  int code = enter(function, d);
  if (!code && strlen(from) >= size) code = NVML_ERROR_INSUFFICIENT_SIZE;
  if (!code) strcpy(to, from);
  return (nvmlReturn_t)code;
}

static void old_pci(const Device* d, nvmlPciInfo_t* pci) {
  snprintf(pci->busIdLegacy, sizeof pci->busIdLegacy, "%04X:%02X:%02X.%X", d->domain, d->bus, d->slot,
           d->function);
  pci->domain = d->domain;
  pci->bus = d->bus;
  pci->device = d->slot;
  pci->pciDeviceId = d->device_id << 16 | 0x10de;
}

// clang-format off
nvmlReturn_t nvmlInit(void) { return start(__func__); }
nvmlReturn_t nvmlShutdown(void) ANSWER(NULL, )
const char* nvmlErrorString(nvmlReturn_t code) { return code ? "Scripted error" : "Success"; }
nvmlReturn_t nvmlDeviceGetCount(unsigned* count) ANSWER(NULL, *count = script.card_count)
nvmlReturn_t nvmlSystemGetCudaDriverVersion(int* version) ANSWER(NULL, *version = script.cuda)
nvmlReturn_t nvmlDeviceGetPciInfo_v2(nvmlDevice_t device, nvmlPciInfo_t* pci) ANSWER(device, old_pci(d, pci))
nvmlReturn_t nvmlDeviceGetComputeMode(nvmlDevice_t device, nvmlComputeMode_t* mode)
    ANSWER(device, *mode = (nvmlComputeMode_t)d->compute_mode)
nvmlReturn_t nvmlDeviceGetCudaComputeCapability(nvmlDevice_t device, int* major, int* minor)
    ANSWER(device, (*major = d->major, *minor = d->minor))
    // clang-format on

    nvmlReturn_t nvmlSystemGetDriverVersion(char* version, unsigned size) {
  return text(__func__, NULL, script.driver, version, size);
}
nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char* name, unsigned size) {
  return text(__func__, (const Device*)device, ((const Device*)device)->name, name, size);
}
nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char* uuid, unsigned size) {
  return text(__func__, (const Device*)device, ((const Device*)device)->uuid, uuid, size);
}
nvmlReturn_t nvmlDeviceGetHandleByIndex(unsigned index, nvmlDevice_t* device) {
  return handle(__func__, find(NULL, index), device, NVML_ERROR_INVALID_ARGUMENT);
}

// As on real drivers, this version counts reserved memory as used.
nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t* memory) {
  ENTER(device);
  *memory = (nvmlMemory_t){.total = d->total, .free = d->free, .used = d->total - d->free};
  return NVML_SUCCESS;
}

#ifndef OLD_DRIVER
// clang-format off
nvmlReturn_t nvmlInit_v2(void) { return start(__func__); }
nvmlReturn_t nvmlInitWithFlags(unsigned flags) { return (void)flags, start(__func__); }
nvmlReturn_t nvmlDeviceGetCount_v2(unsigned* count) ANSWER(NULL, *count = script.card_count)
nvmlReturn_t nvmlSystemGetCudaDriverVersion_v2(int* version) ANSWER(NULL, *version = script.cuda)
nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t device, unsigned* count) ANSWER(device, *count = 7)
nvmlReturn_t nvmlDeviceGetGpuInstanceId(nvmlDevice_t device, unsigned* id) ANSWER(device, *id = d->gpu_instance)
nvmlReturn_t nvmlDeviceGetComputeInstanceId(nvmlDevice_t device, unsigned* id) ANSWER(device, *id = d->compute_instance)
nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned* current, unsigned* pending)
    ANSWER(device, *current = *pending = d->mig)
    // clang-format on

    nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t* device) {
  return handle(__func__, find(NULL, index), device, NVML_ERROR_INVALID_ARGUMENT);
}
nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned index, nvmlDevice_t* slice) {
  return handle(__func__, find((const Device*)device, index), slice, NVML_ERROR_NOT_FOUND);
}

nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t device, nvmlPciInfo_t* pci) {
  ENTER(device);
  old_pci(d, pci);
  snprintf(pci->busId, sizeof pci->busId, "%08X:%02X:%02X.%X", d->domain, d->bus, d->slot, d->function);
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t* memory) {
  ENTER(device);
  if (memory->version != nvmlMemory_v2) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
  memory->total = d->total;
  memory->free = d->free;
  memory->reserved = (d->total - d->free) / 8;
  memory->used = d->total - d->free - memory->reserved;
  return NVML_SUCCESS;
}
#endif

#include "scripted_nvml_state.h"

// The real driver would apply these variables, so a caller that wants the whole order must unset them.
EXPORT int cuInit(unsigned flags) {
  int code = enter(__func__, NULL);
  return flags || getenv("CUDA_VISIBLE_DEVICES") || getenv("CUDA_DEVICE_ORDER") ? 1 : code;
}

EXPORT int cuDeviceGetCount(int* count) {
  *count = (int)script.card_count;
  return enter(__func__, NULL);
}

EXPORT int cuDeviceGet(int* device, int ordinal) {
  for (*device = 0; find(NULL, (unsigned)*device); ++*device) {
    if (find(NULL, (unsigned)*device)->cuda_rank == (unsigned)ordinal) return enter(__func__, NULL);
  }
  return 101;
}

EXPORT int cuDeviceGetPCIBusId(char* address, int size, int device) {
  const Device* d = find(NULL, (unsigned)device);
  snprintf(address, (size_t)size, "%04X:%02X:%02X.%X", d->domain, d->bus, d->slot, d->function);
  return enter(__func__, d);
}
