#include <amdgpu_drm.h>

#include "discover/linux/amdgpu_api.h"
#include "same.h"

using namespace gpulane::discover::amdgpu;

SAME(kInfoIoctl, DRM_IOCTL_AMDGPU_INFO);
SAME(kDeviceInfoQuery, AMDGPU_INFO_DEV_INFO);
SAME(kFusionFlag, AMDGPU_IDS_FLAGS_FUSION);
SAME_FIELD(InfoRequest, return_pointer, drm_amdgpu_info, return_pointer);
SAME_FIELD(InfoRequest, return_size, drm_amdgpu_info, return_size);
SAME_FIELD(InfoRequest, query, drm_amdgpu_info, query);
SAME_FIELD(DeviceInfoStart, ids_flags, drm_amdgpu_info_device, ids_flags);
