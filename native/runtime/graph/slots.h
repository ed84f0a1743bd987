// A graph's fixed number of frames, each with the commands that run on it. Requests take them in turn.
#pragma once

#include "runtime/graph/programs.h"

namespace gpulane {

// A job that keeps its results in a slot until they are asked for.
class SlotHolder : public Job {
 public:
  // After it has ended: takes its results out of the slot, if anyone may yet want them.
  virtual void leave_slot() = 0;
};

// Only its holder uses it.
struct Slot {
  Slot(const EngineUse& use, const Recipe& recipe, size_t most_programs)
      : frame(use, recipe), programs(most_programs) {}

  Frame frame;
  std::optional<Script> script;
  uint64_t scratch_generation = 0;  // that the script was made for
  Programs programs;

 private:
  friend class Slots;
  std::shared_ptr<SlotHolder> holder_;
};

// Safe from any thread. A gate lets no more jobs in than there are slots.
class Slots {
 public:
  // Before any is taken.
  Slot& add(const EngineUse& use, const Recipe& recipe, size_t most_programs);

  // Prefers the first free slot, whose memory and programs are the warmest. Failing that it has an ended job
  // leave its slot or, unless it `may_move_results`, returns null.
  Slot* take(std::shared_ptr<SlotHolder> job, bool may_move_results);
  void give_back(Slot& slot, const SlotHolder& job) noexcept;

 private:
  std::mutex mutex_;
  std::vector<std::unique_ptr<Slot>> slots_;
};

}  // namespace gpulane
