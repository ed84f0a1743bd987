// The process's record of what each probe found, and of which ones are still at work.
#pragma once

#include <map>
#include <mutex>

#include "discover/discover.h"
#include "discover/job.h"

namespace gpulane::discover {

using ScanJob = Job<std::shared_ptr<const ProbeResult>>;

// Long enough for a healthy driver to answer.
inline constexpr auto kGracePeriod = std::chrono::milliseconds(500);

// How long one call may wait for the probes.
struct WaitLimit {
  const Request& request;
  bool wait_for_overdue = true;
  Clock::time_point began = Clock::now();

  Clock::time_point deadline(Clock::time_point from) const;

  // Returns whether the job finished in time. Its timeout counts from its own start, so a stuck job does not
  // delay later calls. A job that starts after another has used up this call's time gets kGracePeriod, so
  // that it is not reported as timed out for the other's delay.
  bool wait(Task& job) const {
    if (job.overdue && !wait_for_overdue) return job.done();
    Clock::time_point until = deadline(std::min(job.started, began));
    if (!job.overdue)
      until = std::max(deadline(began), std::min(deadline(job.started), job.started + kGracePeriod));
    if (job.wait_until(until, request.poll)) return true;
    job.overdue = true;
    return false;
  }
};

DriverStatus timed_out(const std::string& name, double timeout_s);

class Scanner {
 public:
  struct Scan {
    std::shared_ptr<const Inventory> inventory;
    std::vector<bool> fresh;  // for each probe: its figures were read during this call
  };
  Scan scan(const WaitLimit& limit);

  // The last inventory, if scan() would give it again without waiting.
  std::shared_ptr<const Inventory> cached_inventory(const Settings& settings);

  // Makes the next scan ask this probe again, and returns whether it will. It will not while one of the
  // probe's GPUs is stalled, since the scan would stall too.
  bool forget(const Inventory& inventory, size_t probe);

  // A read that has overrun a deadline.
  struct Stall {
    std::shared_ptr<Task> read;
    Clock::time_point since;
  };
  void set_stalled(const MergedGpu& gpu, Stall stall);

  // If this call's timeout is longer than the time that the read has been stalled, it waits for the rest.
  bool is_stalled(const MergedGpu& gpu, const WaitLimit& limit) {
    return any_stall_ && still_stalled(gpu, limit);
  }

  RecentTask& last_read(size_t probe) { return last_reads_[probe]; }

 private:
  struct Slot {
    std::shared_ptr<ScanJob> scan;
    std::shared_ptr<ScanJob> isolated;
    double isolated_timeout_s = 0;        // the time that `isolated` was given
    std::map<std::string, Stall> stalls;  // by GPU id

    bool has_stall() const;
  };

  struct Started {
    std::shared_ptr<ScanJob> job;
    bool likely_stuck = false;
  };
  Started start(size_t index, const WaitLimit& limit);
  std::shared_ptr<const ProbeResult> finish(size_t index, const Started& started, const WaitLimit& limit);
  bool still_stalled(const MergedGpu& gpu, const WaitLimit& limit);

  std::mutex mutex_;  // never held during a wait
  Sources sources_;
  std::vector<Slot> slots_;  // one for each probe, then one for CUDA's order
  std::shared_ptr<const Inventory> last_;
  std::vector<Gpu> known_;  // for recall()
  std::atomic<bool> any_stall_ = false;
  std::vector<RecentTask> last_reads_ = std::vector<RecentTask>(probes().size());
};

}  // namespace gpulane::discover
