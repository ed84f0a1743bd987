// Jobs finish as they are submitted, unless the GPU is held. All contexts of the process share one queue.

#include <drm-uapi/drm.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <unordered_map>

#include "stand_in.h"

namespace stand_in {
namespace {

struct SyncObject {
  uint64_t reached = 0;    // the last point of the timeline that has been signalled
  uint64_t submitted = 0;  // the last point that some job will signal
  uint64_t last_job = 0;   // what a wait without a point waits for
};

struct Signal {
  uint64_t job;
  uint32_t handle;
  uint64_t point;
};

struct Queue {
  std::mutex mutex;
  std::condition_variable changed;
  std::unordered_map<uint32_t, SyncObject> objects;
  std::deque<Signal> due;  // in the order of their jobs
  uint32_t last_handle = 0;
  uint64_t submitted = 0;
  uint64_t finished = 0;
  bool held = false;
  std::optional<uint64_t> reset_at;  // the last job that is accepted

  bool was_reset() const { return reset_at && submitted >= *reset_at; }

  void signal(uint64_t job, uint32_t handle, uint64_t point) {
    SyncObject& object = objects[handle];
    object.last_job = job;
    object.submitted = std::max(object.submitted, point);
    if (job <= finished) {
      object.reached = std::max(object.reached, point);
    } else {
      due.insert(std::ranges::upper_bound(due, job, {}, &Signal::job), {job, handle, point});
    }
  }

  // A reset signals the fences of the jobs that it drops, just as if they had run.
  void advance(uint64_t jobs = 0) {
    finished = held && !was_reset() ? std::min(finished + jobs, submitted) : submitted;
    for (; !due.empty() && due.front().job <= finished; due.pop_front()) {
      auto found = objects.find(due.front().handle);
      if (found != objects.end()) found->second.reached = std::max(found->second.reached, due.front().point);
    }
    counters.unfinished = submitted - finished;
    changed.notify_all();
  }
};

// Never destroyed, because drivers make ioctls from their exit handlers.
Queue& queue() {
  static Queue* const instance = new Queue;
  return *instance;
}

// `points` is empty for binary sync objects. Both kinds of wait have these fields.
template <class Wait>
int wait(Queue& q, std::unique_lock<std::mutex>& lock, Wait& request, std::span<uint64_t> points) {
  auto handles = array_at<uint32_t>(request.handles, request.count_handles);
  bool available = request.flags & DRM_SYNCOBJ_WAIT_FLAGS_WAIT_AVAILABLE;
  auto ready = [&] {
    size_t count = 0;
    for (size_t i = handles.size(); i-- > 0;) {
      const SyncObject& object = q.objects[handles[i]];
      uint64_t point = points.empty() ? 0 : points[i];
      bool done = point ? object.reached >= point : object.last_job <= q.finished;
      if (available ? object.submitted < point : !done) continue;
      request.first_signaled = i;
      ++count;
    }
    return request.flags & DRM_SYNCOBJ_WAIT_FLAGS_WAIT_ALL ? count == handles.size() : count > 0;
  };
  if (ready()) return 0;
  // The deadline is on CLOCK_MONOTONIC, which is the steady clock.
  std::chrono::steady_clock::time_point deadline{std::chrono::nanoseconds(request.timeout_nsec)};
  if (deadline <= std::chrono::steady_clock::now()) return ETIME;
  ++counters.blocked_waiters;
  bool met = q.changed.wait_until(lock, deadline, ready);
  --counters.blocked_waiters;
  return met ? 0 : ETIME;
}

void query(Queue& q, const drm_syncobj_timeline_array& request) {
  auto handles = array_at<uint32_t>(request.handles, request.count_handles);
  auto points = array_at<uint64_t>(request.points, request.count_handles);
  for (size_t i = 0; i < handles.size(); ++i) {
    const SyncObject& object = q.objects[handles[i]];
    points[i] = request.flags & DRM_SYNCOBJ_QUERY_FLAGS_LAST_SUBMITTED ? object.submitted : object.reached;
  }
}

void signal_from_host(Queue& q, uint64_t handles, uint64_t points, uint32_t count) {
  for (uint32_t i = 0; i < count; ++i) {
    q.signal(0, array_at<uint32_t>(handles, count)[i], points ? array_at<uint64_t>(points, count)[i] : 0);
  }
  q.changed.notify_all();
}

// The target waits for the source's last job, which may be later than the kernel would have it.
void transfer(Queue& q, const drm_syncobj_transfer& request) {
  q.signal(q.objects[request.src_handle].last_job, request.dst_handle, request.dst_point);
  q.changed.notify_all();
}

}  // namespace

Job::Job(int64_t most_unfinished) {
  Queue& q = queue();
  std::unique_lock lock(q.mutex);
  if (counters.unfinished >= most_unfinished) {
    ++counters.blocked_submitters;
    q.changed.wait(lock, [&] { return counters.unfinished < most_unfinished; });
    --counters.blocked_submitters;
  }
  if (!q.was_reset()) {
    number_ = ++q.submitted;
    ++counters.submissions;
    if (!q.held) q.finished = number_;
  }
  lock.release();
}

Job::~Job() {
  queue().advance();
  queue().mutex.unlock();
}

void Job::signal(uint32_t handle, uint64_t point) { queue().signal(number_, handle, point); }

bool was_reset() {
  std::lock_guard lock(queue().mutex);
  return queue().was_reset();
}

Answer answer_sync(uint32_t request, void* argument) {
  Queue& q = queue();
  std::unique_lock lock(q.mutex);
  auto* timelines = static_cast<drm_syncobj_timeline_array*>(argument);
  auto* binaries = static_cast<drm_syncobj_array*>(argument);
  // By number alone: a request also holds the size of its struct, which grows between releases of libdrm.
  switch (_IOC_NR(request)) {
    case _IOC_NR(DRM_IOCTL_SYNCOBJ_CREATE):
      static_cast<drm_syncobj_create*>(argument)->handle = ++q.last_handle;
      return 0;
    case _IOC_NR(DRM_IOCTL_SYNCOBJ_DESTROY):
      q.objects.erase(static_cast<drm_syncobj_destroy*>(argument)->handle);
      return 0;
    case _IOC_NR(DRM_IOCTL_SYNCOBJ_QUERY):
      query(q, *timelines);
      return 0;
    case _IOC_NR(DRM_IOCTL_SYNCOBJ_SIGNAL):
      signal_from_host(q, binaries->handles, 0, binaries->count_handles);
      return 0;
    case _IOC_NR(DRM_IOCTL_SYNCOBJ_TIMELINE_SIGNAL):
      signal_from_host(q, timelines->handles, timelines->points, timelines->count_handles);
      return 0;
    case _IOC_NR(DRM_IOCTL_SYNCOBJ_TRANSFER):
      transfer(q, *static_cast<drm_syncobj_transfer*>(argument));
      return 0;
    case _IOC_NR(DRM_IOCTL_SYNCOBJ_WAIT):
      return wait(q, lock, *static_cast<drm_syncobj_wait*>(argument), {});
    case _IOC_NR(DRM_IOCTL_SYNCOBJ_TIMELINE_WAIT): {
      auto& waited = *static_cast<drm_syncobj_timeline_wait*>(argument);
      return wait(q, lock, waited, array_at<uint64_t>(waited.points, waited.count_handles));
    }
  }
  return {};
}

STAND_IN_EXPORT void stand_in_hold(bool held) {
  std::lock_guard lock(queue().mutex);
  queue().held = held;
  queue().advance();
}

STAND_IN_EXPORT void stand_in_finish(int64_t jobs) {
  std::lock_guard lock(queue().mutex);
  queue().advance(jobs);
}

// The GPU is reset once it has accepted `jobs` more. A negative number ends the reset.
STAND_IN_EXPORT void stand_in_reset_after(int64_t jobs) {
  Queue& q = queue();
  std::lock_guard lock(q.mutex);
  q.reset_at = jobs < 0 ? std::nullopt : std::optional(q.submitted + jobs);
  q.advance();
}

}  // namespace stand_in
