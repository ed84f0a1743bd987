// Exporting and importing memory on amdgpu, nouveau and i915. An exported file has the memory's size, and
// holds the ioctl that made it. An import repeats that ioctl, so it gets new memory of the same size.

#include <drm-uapi/amdgpu_drm.h>
#include <drm-uapi/i915_drm.h>
#include <drm-uapi/nouveau_drm.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "stand_in.h"

namespace stand_in {
namespace {

struct Creation {
  uint32_t request = 0;
  union {
    drm_amdgpu_gem_create amdgpu;
    drm_nouveau_gem_new nouveau;
    drm_i915_gem_create i915;
  };

  uint64_t size() const {
    if (request == DRM_IOCTL_AMDGPU_GEM_CREATE) return amdgpu.in.bo_size;
    return request == DRM_IOCTL_NOUVEAU_GEM_NEW ? nouveau.info.size : i915.size;
  }
  // Once the ioctl has returned.
  uint32_t handle() const {
    if (request == DRM_IOCTL_AMDGPU_GEM_CREATE) return amdgpu.out.handle;
    return request == DRM_IOCTL_NOUVEAU_GEM_NEW ? nouveau.info.handle : i915.handle;
  }
};

// Memory is exported just after it is made, and asked about just after it is imported.
constinit thread_local Creation last{};

int export_last(drm_prime_handle& prime) {
  if (!last.request) return ENOSYS;
  prime.fd = memfd_create("stand-in memory", MFD_CLOEXEC);
  bool made =
      prime.fd >= 0 && ftruncate(prime.fd, last.size()) == 0 && pwrite(prime.fd, &last, sizeof last, 0) > 0;
  return made ? 0 : errno;
}

int import(int device, drm_prime_handle& prime) {
  Creation again{};
  if (pread(prime.fd, &again, sizeof again, 0) != sizeof again) return EINVAL;
  if (ioctl(device, again.request, &again.amdgpu) < 0) return errno;
  prime.handle = again.handle();
  return 0;
}

}  // namespace

Answer answer_sharing(int device, uint32_t request, void* argument) {
  switch (request) {
    case DRM_IOCTL_AMDGPU_GEM_CREATE:
    case DRM_IOCTL_NOUVEAU_GEM_NEW:
    case DRM_IOCTL_I915_GEM_CREATE:
      last.request = request;
      std::memcpy(&last.amdgpu, argument, _IOC_SIZE(request));
      return {};
    case DRM_IOCTL_I915_GEM_CREATE_EXT:  // its extensions are pointers, which another process cannot follow
      last.request = DRM_IOCTL_I915_GEM_CREATE;
      last.i915 = {.size = static_cast<drm_i915_gem_create_ext*>(argument)->size};
      return {};
    case DRM_IOCTL_PRIME_HANDLE_TO_FD:
      return export_last(*static_cast<drm_prime_handle*>(argument));
    case DRM_IOCTL_PRIME_FD_TO_HANDLE:
      return import(device, *static_cast<drm_prime_handle*>(argument));
    case DRM_IOCTL_AMDGPU_GEM_METADATA:
      return 0;
    case DRM_IOCTL_AMDGPU_GEM_OP:
      if (auto* op = static_cast<drm_amdgpu_gem_op*>(argument); op->op == AMDGPU_GEM_OP_GET_GEM_CREATE_INFO)
        array_at<drm_amdgpu_gem_create_in>(op->value, 1)[0] = last.amdgpu.in;
      return 0;
    case DRM_IOCTL_NOUVEAU_GEM_INFO: {
      auto* info = static_cast<drm_nouveau_gem_info*>(argument);
      info->size = last.nouveau.info.size;
      info->domain = last.nouveau.info.domain;
      return 0;
    }
  }
  return {};
}

}  // namespace stand_in
