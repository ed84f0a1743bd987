// A bound on what jobs hold at one time: a graph's frames, staging memory, or places in the queue. Jobs pass
// it in order. The scheduler's lock covers it.
#pragma once

#include "runtime/scheduler/job.h"

namespace gpulane {

class Gate {
 public:
  // When a job that conflicts with an earlier one asks at the gate. All the jobs of one gate must do the
  // same, or a later one could hold what an earlier one needs while it waits for that one.
  enum class Entry {
    on_arrival,      // the gate is what makes a caller who runs ahead wait
    when_unblocked,  // a blocked job holds nothing that other jobs need
  };

  // `description` completes "The wait for ...".
  Gate(std::string description, uint64_t capacity, Entry entry)
      : description(std::move(description)), capacity(capacity), entry(entry) {}

  const std::string description;
  const uint64_t capacity;
  const Entry entry;

  // How many jobs hold it or are going to. Safe without the lock.
  uint64_t members() const { return members_.load(std::memory_order_relaxed); }

 private:
  friend class Scheduler;

  void add_member(const Job& job);
  void remove_member(const Job& job);
  bool has_room_for(const Job& job) const { return used_ + job.terms.weight <= capacity; }
  void admit(Job& job);
  // Under overload the head of a line has no time left: it would start, time out, and waste the GPU, and so
  // would every job after it. So a job that is too late to finish gives way, if a later one is in time.
  bool should_pass_over(const Job& job, Clock::time_point now) const;

  Job::List waiting_;
  uint64_t used_ = 0, holders_ = 0;
  std::atomic<uint64_t> members_ = 0;
  Clock::time_point newest_deadline_;
  std::array<Clock::duration, 5> service_times_{};  // of the last jobs that had waited, from admission to end
  size_t services_ = 0;
};

}  // namespace gpulane
