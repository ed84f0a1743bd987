#include "discover/scanner.h"

#include "base/log.h"
#include "base/text.h"
#include "discover/isolation.h"
#include "discover/probes.h"
#include "discover/recall.h"
#include "discover/visibility.h"

namespace gpulane::discover {
namespace {

const Probe& probe_at(size_t index) { return index < probes().size() ? probes()[index] : kCudaOrder; }

// Whether a finished job has no answer to keep.
bool gave_up(const ScanJob& job) {
  return job.done() && (!job.result() || job.result()->status.state == "timeout");
}

bool is_stuck(const ScanJob& job) { return gave_up(job) || (job.overdue && !job.done()); }

bool has_crashed(const ScanJob& job) { return job.done() && job.result() && job.result()->crashed; }

enum class Where { here, child, child_then_here };

std::shared_ptr<ScanJob> start_scan(const Probe& probe, const Sources& sources, Where where,
                                    Clock::time_point child_deadline = Clock::time_point::max()) {
  return ScanJob::start([&probe, sources, where, child_deadline] {
    ProbeResult result;
    if (where != Where::here) result = scan_in_child(probe.name, child_deadline);
    if (where != Where::child && !result.crashed) result = scan_here(probe, sources);
    result.status.name = probe.name;
    log(LogLevel::debug, concat("Probe ", probe.name, ": ", result.status.state, ", ", result.gpus.size(),
                                " GPUs. ", result.status.detail));
    return std::make_shared<const ProbeResult>(std::move(result));
  });
}

}  // namespace

Clock::time_point WaitLimit::deadline(Clock::time_point from) const {
  std::chrono::duration<double> timeout(std::min(request.timeout_s, 1e8));
  return from + std::chrono::duration_cast<Clock::duration>(timeout);
}

DriverStatus timed_out(const std::string& name, double timeout_s) {
  return {
      name, "timeout", "", concat("The driver did not answer within ", timeout_s, " s."),
      "Try again with a longer timeout: an idle GPU can take seconds to wake. If it never answers, look in "
      "the kernel's log, and reset the GPU or reboot."};
}

Scanner::Started Scanner::start(size_t index, const WaitLimit& limit) {
  const Request& request = limit.request;
  const Probe& probe = probe_at(index);
  std::lock_guard lock(mutex_);
  if (slots_.empty() || sources_ != request.settings.sources) {
    slots_.assign(probes().size() + 1, {});
    sources_ = request.settings.sources;
    known_.clear();
    last_ = nullptr;
  }
  Slot& slot = slots_[index];
  bool stuck = slot.isolated && is_stuck(*slot.isolated);
  bool likely_stuck =
      stuck && !request.rescan && (request.timeout_s <= slot.isolated_timeout_s || !limit.wait_for_overdue);
  if (request.isolate && probe.loads_library) {
    // Each call has a child of its own, which is killed at the deadline.
    slot.isolated = start_scan(probe, sources_, Where::child, limit.deadline(limit.began));
    slot.isolated_timeout_s = request.timeout_s;
    return {slot.isolated, likely_stuck};
  }
  // A scan that is still running is joined: a second thread in a stuck driver would only stick too.
  bool again = request.rescan || request.isolate;
  if (slot.scan && !gave_up(*slot.scan) && !(again && slot.scan->done() && !slot.has_stall()))
    return {slot.scan};

  // A driver that failed in a child enters this process only after it has answered in another.
  bool distrusted = stuck || (slot.isolated && has_crashed(*slot.isolated));
  Where where = &probe == &kCudaOrder ? Where::child : distrusted ? Where::child_then_here : Where::here;
  slot.scan = start_scan(probe, sources_, where);
  last_ = nullptr;
  return {slot.scan, likely_stuck};
}

std::shared_ptr<const ProbeResult> Scanner::finish(size_t index, const Started& started,
                                                   const WaitLimit& limit) {
  ScanJob& job = *started.job;
  if (started.likely_stuck) {
    job.overdue = !job.wait_until(std::min(limit.began + kGracePeriod, limit.deadline(limit.began)),
                                  limit.request.poll);
  }
  bool done = started.likely_stuck ? job.done() : limit.wait(job);
  if (done && !gave_up(job)) return job.result();
  return std::make_shared<const ProbeResult>(
      ProbeResult{timed_out(probe_at(index).name, limit.request.timeout_s)});
}

Scanner::Scan Scanner::scan(const WaitLimit& limit) {
  const Request& request = limit.request;
  size_t count = probes().size();
  if (!request.isolate && !request.rescan) {
    if (auto inventory = cached_inventory(request.settings)) return {inventory, std::vector<bool>(count)};
  }

  for (RecentTask& read : last_reads_) read.keep(nullptr);  // it would keep the old GPUs' handles open
  auto inventory = std::make_shared<Inventory>(Inventory{request.settings});
  std::vector<Started> started;
  std::vector<bool> fresh;
  for (size_t i = 0; i < count; ++i) started.push_back(start(i, limit));
  for (size_t i = 0; i < count; ++i) {
    fresh.push_back(!started[i].job->done() || started[i].job->started >= limit.began);
  }
  for (size_t i = 0; i < count; ++i) inventory->results.push_back(finish(i, started[i], limit));

  {
    std::lock_guard lock(mutex_);
    std::vector<Gpu> none;
    std::vector<Gpu>& known = sources_ == request.settings.sources ? known_ : none;
    inventory->gpus = merge(inventory->results, known);
    remember(inventory->gpus, known);
  }
  if (needs_cuda_order(inventory->gpus, request.settings.visibility)) {
    started.push_back(start(count, limit));
    inventory->cuda_order = finish(count, started.back(), limit);
  }
  std::string warning =
      apply_visibility(inventory->gpus, request.settings.visibility, inventory->cuda_order.get());
  if (!warning.empty()) log(request.settings.visibility.cuda ? LogLevel::warning : LogLevel::info, warning);
  inventory->order_warning = std::move(warning);
  inventory->links = find_links(inventory->gpus);

  std::lock_guard lock(mutex_);
  if (request.isolate || sources_ != request.settings.sources) return {inventory, fresh};
  if (request.rescan && !inventory->cuda_order) slots_[count].scan = nullptr;  // it may be out of date
  bool current = true;
  for (size_t i = 0; i < started.size(); ++i) {
    const auto& job = slots_[i].scan;
    current &=
        job && job->done() && job->result() == (i < count ? inventory->results[i] : inventory->cuda_order);
  }
  if (current) last_ = inventory;
  return {inventory, fresh};
}

std::shared_ptr<const Inventory> Scanner::cached_inventory(const Settings& settings) {
  std::lock_guard lock(mutex_);
  return last_ && last_->settings == settings ? last_ : nullptr;
}

bool Scanner::Slot::has_stall() const {
  return std::any_of(stalls.begin(), stalls.end(),
                     [](const auto& entry) { return !entry.second.read->done(); });
}

bool Scanner::forget(const Inventory& inventory, size_t probe) {
  std::lock_guard lock(mutex_);
  Slot& slot = slots_[probe];
  if (slot.has_stall()) return false;
  if (slot.scan && slot.scan->done() && slot.scan->result() == inventory.results[probe]) {
    slot.scan = nullptr;
    last_ = nullptr;
  }
  return true;
}

void Scanner::set_stalled(const MergedGpu& gpu, Stall stall) {
  std::lock_guard lock(mutex_);
  slots_[gpu.meter].stalls[gpu.id] = std::move(stall);
  any_stall_ = true;
}

bool Scanner::still_stalled(const MergedGpu& gpu, const WaitLimit& limit) {
  std::unique_lock lock(mutex_);
  auto found = slots_[gpu.meter].stalls.find(gpu.id);
  if (found == slots_[gpu.meter].stalls.end()) return false;
  Stall stall = found->second;
  lock.unlock();
  if (limit.wait_for_overdue) stall.read->wait_until(limit.deadline(stall.since), limit.request.poll);
  return !stall.read->done();
}

}  // namespace gpulane::discover
