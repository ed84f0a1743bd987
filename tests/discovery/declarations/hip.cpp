// hipDeviceProp_t has no `long`, so Windows lays it out as Linux does.
#define __HIP_PLATFORM_AMD__
#include <hip/hip_runtime_api.h>

#include "discover/windows/hip_api.h"
#include "same.h"

using namespace gpulane::discover::hip;

SAME(kInsufficientDriver, hipErrorInsufficientDriver);
SAME(kNoDevice, hipErrorNoDevice);
SAME(HIP_VERSION / 10'000'000, HIP_VERSION_MAJOR);
SAME(HIP_VERSION / 100'000 % 100, HIP_VERSION_MINOR);

SAME(0, offsetof(hipDeviceProp_t, name));
SAME(kTextSize, sizeof(hipDeviceProp_t::name));
SAME(kTextSize, sizeof(hipDeviceProp_t::gcnArchName));
static_assert(kRoomForProperties >= sizeof(hipDeviceProp_t));
#if HIP_VERSION_MAJOR < 6
SAME(kLayouts[1].target_at, offsetof(hipDeviceProp_t, gcnArchName));
#else
SAME(kLayouts[0].target_at, offsetof(hipDeviceProp_t, gcnArchName));
SAME(kLayouts[0].luid_at, offsetof(hipDeviceProp_t, luid));
#endif

// The layout of HIP 6 and later, which the test measures on AMD's bindings.
SAME(kLayouts[0].target_at, CURRENT_TARGET_AT);
SAME(kLayouts[0].luid_at, CURRENT_LUID_AT);
static_assert(kRoomForProperties >= CURRENT_SIZE);

SAME_FUNCTION(GetCount, hipGetDeviceCount);
SAME_FUNCTION(GetVersion, hipRuntimeGetVersion);
SAME_FUNCTION(GetProperties, hipGetDeviceProperties);
SAME_FUNCTION(GetAddress, hipDeviceGetPCIBusId);
