// What each vendor's kernel driver does with a submission, and how it tells of a reset.

#include <drm-uapi/amdgpu_drm.h>
#include <drm-uapi/asahi_drm.h>
#include <drm-uapi/i915_drm.h>
#include <drm-uapi/msm_drm.h>
#include <drm-uapi/nouveau_drm.h>

#include <cerrno>

#include "stand_in.h"

namespace stand_in {
namespace {

// The default of amdgpu's sched_jobs. With so many unfinished, the next submission sleeps in the kernel.
constexpr int64_t kAmdgpuJobs = 32;

template <class T>
std::span<T> contents(const drm_amdgpu_cs_chunk& chunk) {
  return array_at<T>(chunk.chunk_data, chunk.length_dw * 4 / sizeof(T));
}

int submit(const drm_amdgpu_cs_in& request) {
  Job job(kAmdgpuJobs);
  if (!job.accepted()) return ECANCELED;
  for (const auto* chunk : array_at<drm_amdgpu_cs_chunk*>(request.chunks, request.num_chunks)) {
    if (chunk->chunk_id == AMDGPU_CHUNK_ID_IB) {
      for (auto& buffer : contents<drm_amdgpu_cs_chunk_ib>(*chunk)) counters.command_bytes += buffer.ib_bytes;
    } else if (chunk->chunk_id == AMDGPU_CHUNK_ID_SYNCOBJ_OUT) {
      for (auto& sync : contents<drm_amdgpu_cs_chunk_sem>(*chunk)) job.signal(sync.handle, 0);
    } else if (chunk->chunk_id == AMDGPU_CHUNK_ID_SYNCOBJ_TIMELINE_SIGNAL) {
      for (auto& sync : contents<drm_amdgpu_cs_chunk_syncobj>(*chunk)) job.signal(sync.handle, sync.point);
    }
  }
  return 0;
}

int submit(const drm_nouveau_exec& request) {
  Job job;
  if (!job.accepted()) return ENODEV;
  for (auto& push : array_at<drm_nouveau_exec_push>(request.push_ptr, request.push_count)) {
    counters.command_bytes += push.va_len;
  }
  for (auto& sync : array_at<drm_nouveau_sync>(request.sig_ptr, request.sig_count)) {
    job.signal(sync.handle, sync.timeline_value);
  }
  return 0;
}

// ANV gives no length for its commands. With timelines, its one extension is the list of fences.
int submit(const drm_i915_gem_execbuffer2& request) {
  Job job;
  if (!job.accepted()) return EIO;
  std::span<drm_i915_gem_exec_fence> fences;
  std::span<uint64_t> points;
  if (request.flags & I915_EXEC_USE_EXTENSIONS) {
    auto& list = array_at<drm_i915_gem_execbuffer_ext_timeline_fences>(request.cliprects_ptr, 1)[0];
    fences = array_at<drm_i915_gem_exec_fence>(list.handles_ptr, list.fence_count);
    points = array_at<uint64_t>(list.values_ptr, list.fence_count);
  } else if (request.flags & I915_EXEC_FENCE_ARRAY) {
    fences = array_at<drm_i915_gem_exec_fence>(request.cliprects_ptr, request.num_cliprects);
  }
  for (size_t i = 0; i < fences.size(); ++i) {
    if (fences[i].flags & I915_EXEC_FENCE_SIGNAL)
      job.signal(fences[i].handle, points.empty() ? 0 : points[i]);
  }
  return 0;
}

int submit(const drm_msm_gem_submit& request) {
  Job job;
  if (!job.accepted()) return EPIPE;
  for (auto& command : array_at<drm_msm_gem_submit_cmd>(request.cmds, request.nr_cmds)) {
    counters.command_bytes += command.size;
  }
  for (auto& sync : array_at<drm_msm_syncobj>(request.out_syncobjs, request.nr_out_syncobjs)) {
    job.signal(sync.handle, sync.point);
  }
  return 0;
}

int submit(const drm_asahi_submit& request) {
  Job job;
  if (!job.accepted()) return ENODEV;
  auto syncs = array_at<drm_asahi_sync>(request.syncs, request.in_sync_count + request.out_sync_count);
  for (auto& sync : syncs.last(request.out_sync_count)) job.signal(sync.handle, sync.timeline_value);
  return 0;
}

}  // namespace

// Vendors reuse each other's ioctl numbers, but these requests differ in direction or in size.
Answer answer_submission(uint32_t request, void* argument) {
  switch (request) {
    case DRM_IOCTL_AMDGPU_CS:
      return submit(static_cast<drm_amdgpu_cs*>(argument)->in);
    case DRM_IOCTL_NOUVEAU_EXEC:
      return submit(*static_cast<drm_nouveau_exec*>(argument));
    case DRM_IOCTL_I915_GEM_EXECBUFFER2:
    case DRM_IOCTL_I915_GEM_EXECBUFFER2_WR:
      return submit(*static_cast<drm_i915_gem_execbuffer2*>(argument));
    case DRM_IOCTL_MSM_GEM_SUBMIT:
      return submit(*static_cast<drm_msm_gem_submit*>(argument));
    case DRM_IOCTL_ASAHI_SUBMIT:
      return submit(*static_cast<drm_asahi_submit*>(argument));
    case DRM_IOCTL_I915_GET_RESET_STATS:
      static_cast<drm_i915_reset_stats*>(argument)->batch_active = was_reset();
      return 0;
  }
  return {};
}

}  // namespace stand_in
