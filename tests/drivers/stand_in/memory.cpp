// What amdgpu, nouveau and i915 say of video memory. The figures are only reported: no allocation fails.

#include <drm-uapi/amdgpu_drm.h>
#include <drm-uapi/i915_drm.h>
#include <drm-uapi/nouveau_drm.h>

#include <algorithm>

#include "stand_in.h"

namespace stand_in {
namespace {

// 0 leaves the shim's own answer.
constinit std::atomic<uint64_t> bar_bytes;
constinit std::atomic<uint64_t> used_bytes;

// RADV asks for the heaps' sizes before each usage and ignores them, but the shim refuses both.
Answer amend(const drm_amdgpu_info& request) {
  switch (request.query) {
    case AMDGPU_INFO_MEMORY:
      if (bar_bytes) {
        auto& visible = array_at<drm_amdgpu_memory_info>(request.return_pointer, 1)[0].cpu_accessible_vram;
        visible.total_heap_size = visible.usable_heap_size = bar_bytes;
      }
      return 0;
    case AMDGPU_INFO_VRAM_GTT:
      return 0;
    case AMDGPU_INFO_VRAM_USAGE:
      array_at<uint64_t>(request.return_pointer, 1)[0] = used_bytes;
      return 0;
    case AMDGPU_INFO_VIS_VRAM_USAGE:
      array_at<uint64_t>(request.return_pointer, 1)[0] = bar_bytes ? 0 : used_bytes.load();
      return 0;
  }
  return {};
}

void amend(drm_nouveau_getparam& request) {
  if (request.param == NOUVEAU_GETPARAM_VRAM_BAR_SIZE && bar_bytes) request.value = bar_bytes;
  if (request.param == NOUVEAU_GETPARAM_VRAM_USED && used_bytes) request.value = used_bytes;
}

void amend(const drm_i915_query& request) {
  for (auto& item : array_at<drm_i915_query_item>(request.items_ptr, request.num_items)) {
    if (item.query_id != DRM_I915_QUERY_MEMORY_REGIONS || !item.data_ptr) continue;
    auto& list = array_at<drm_i915_query_memory_regions>(item.data_ptr, 1)[0];
    for (auto& region : std::span(list.regions, list.num_regions)) {
      if (region.region.memory_class != I915_MEMORY_CLASS_DEVICE) continue;
      region.unallocated_size = region.probed_size - std::min<uint64_t>(used_bytes, region.probed_size);
      region.probed_cpu_visible_size = std::min<uint64_t>(bar_bytes, region.probed_size);
      region.unallocated_cpu_visible_size = std::min<uint64_t>(bar_bytes, region.unallocated_size);
    }
  }
}

}  // namespace

Answer amend_memory(uint32_t request, void* argument) {
  if (request == DRM_IOCTL_AMDGPU_INFO) return amend(*static_cast<drm_amdgpu_info*>(argument));
  if (request == DRM_IOCTL_NOUVEAU_GETPARAM) amend(*static_cast<drm_nouveau_getparam*>(argument));
  if (request == DRM_IOCTL_I915_QUERY) amend(*static_cast<drm_i915_query*>(argument));
  return {};
}

STAND_IN_EXPORT void stand_in_set_bar(uint64_t bytes) { bar_bytes = bytes; }

STAND_IN_EXPORT void stand_in_set_used(uint64_t bytes) { used_bytes = bytes; }

}  // namespace stand_in
