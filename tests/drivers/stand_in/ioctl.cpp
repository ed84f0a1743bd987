// The entry point: every ioctl of the process passes through here on its way to Mesa's shim.

#include <dlfcn.h>
#include <drm-uapi/drm.h>

#include <cerrno>
#include <cstdarg>

#include "stand_in.h"

namespace stand_in {

constinit Counters counters;

STAND_IN_EXPORT Counters* stand_in_counters() { return &counters; }

STAND_IN_EXPORT int ioctl(int fd, unsigned long wide_request, ...) {
  static auto* shim = reinterpret_cast<int (*)(int, unsigned long, ...)>(dlsym(RTLD_NEXT, "ioctl"));
  va_list rest;
  va_start(rest, wide_request);
  void* argument = va_arg(rest, void*);
  va_end(rest);

  // Some callers pass the request as an int, which arrives with its sign extended.
  auto request = static_cast<uint32_t>(wide_request);
  if (_IOC_TYPE(request) != DRM_IOCTL_BASE) return shim(fd, wide_request, argument);
  ++counters.ioctls;

  Answer answer = answer_sync(request, argument);
  if (!answer) answer = answer_submission(request, argument);
  if (!answer) answer = answer_sharing(fd, request, argument);
  if (!answer) {
    int result = shim(fd, request, argument);
    answer = amend_memory(request, argument);
    if (!answer) return result;
  }
  if (*answer == 0) return 0;
  errno = *answer;
  return -1;
}

}  // namespace stand_in
