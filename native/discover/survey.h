// Reading something from each GPU of an inventory, under a deadline. A GPU whose driver stalls costs one
// wait and one thread, and is passed over until that call returns. The other GPUs are still read.
#pragma once

#include "discover/scanner.h"

namespace gpulane::discover {

// `Read` is called with a GPU. It is copied, since it may outlive the survey, and compared with the last.
template <class Read>
class Survey {
 public:
  using Figures = std::invoke_result_t<Read, const MergedGpu&>;

  struct Answer {
    std::optional<Figures> figures;  // nothing for a GPU that was not asked, or that stalled
    bool stalled = false;
  };

  // Starts to read the GPUs that `wanted` accepts. Each driver has a thread.
  template <class Wanted>
  Survey(Scanner& scanner, const std::shared_ptr<const Inventory>& inventory, const WaitLimit& limit,
         Read read, Wanted wanted)
      : scanner_(scanner), inventory_(inventory), limit_(limit), read_(read) {
    const std::vector<MergedGpu>& gpus = inventory->gpus;
    answers_.resize(gpus.size());
    for (size_t probe = 0; probe < inventory->results.size(); ++probe) {
      std::vector<size_t> places;
      for (size_t place = 0; place < gpus.size(); ++place) {
        if (gpus[place].meter != probe || !wanted(gpus[place])) continue;
        answers_[place].stalled = scanner.is_stalled(gpus[place], limit);
        if (answers_[place].stalled) continue;
        places.reserve(gpus.size());
        places.push_back(place);
      }
      if (!places.empty()) batches_.push_back(start(probe, std::move(places)));
    }
  }

  // Waits, and returns an answer for each GPU of the inventory.
  std::vector<Answer> finish() {
    std::vector<std::shared_ptr<Batch>> retries;
    for (auto& batch : batches_) {
      limit_.wait(*batch);
      // Those that were queued behind a stalled GPU may stall too, so each gets a thread of its own.
      for (size_t next = collect(*batch); next < batch->places.size(); ++next) {
        retries.push_back(std::make_shared<Batch>(inventory_, read_, std::vector{batch->places[next]}));
        Task::launch(retries.back());
      }
      RecentTask& last = scanner_.last_read(inventory_->gpus[batch->places[0]].meter);
      if (!batch->overdue) last.keep(std::move(batch));
    }
    for (const auto& batch : retries) {
      limit_.wait(*batch);
      collect(*batch);
    }
    return std::move(answers_);
  }

 private:
  struct Batch : Task, std::enable_shared_from_this<Batch> {
    Batch(std::shared_ptr<const Inventory> all, Read reader, std::vector<size_t> chosen)
        : inventory(std::move(all)), read(reader), places(std::move(chosen)), figures(places.size()) {}

    void run() override {
      for (size_t i = 0; i < places.size() && !overdue; ++i) {
        replace(figures[i], read(inventory->gpus[places[i]]));
        reads.store(reads.load(std::memory_order_relaxed) + 1, std::memory_order_release);
      }
    }

    // How many GPUs this run has read.
    size_t finished() const {
      if (done() && !overdue) return places.size();
      return reads.load(std::memory_order_acquire) - earlier_reads;
    }

    // Each group has cache lines of its own, as in Task.
    alignas(64) const std::shared_ptr<const Inventory> inventory;
    const Read read;
    const std::vector<size_t> places;
    std::vector<Figures> figures;
    alignas(64) std::atomic<size_t> reads = 0;  // in all runs
    alignas(64) size_t earlier_reads = 0;
  };

  // A figure that is not written again stays in the caller's cache.
  static void replace(Figures& old, Figures fresh) {
    if constexpr (std::is_same_v<Figures, Bytes>) {
      if (old == fresh) return;
    }
    old = std::move(fresh);
  }

  std::shared_ptr<Batch> start(size_t probe, std::vector<size_t> places) {
    auto batch = std::dynamic_pointer_cast<Batch>(scanner_.last_read(probe).take(limit_.began));
    bool in_burst =
        batch && batch->inventory == inventory_ && batch->read == read_ && batch->places == places;
    if (in_burst) {
      batch->earlier_reads += places.size();
      if (batch->run_again()) return batch;
    }
    batch = std::make_shared<Batch>(inventory_, read_, std::move(places));
    Task::launch(batch, in_burst);
    return batch;
  }

  // Takes what the batch has read, and marks the GPU that it is stuck on. Returns the number of the first
  // GPU that it has not come to.
  size_t collect(Batch& batch) {
    size_t count = batch.finished();
    for (size_t i = 0; i < count; ++i) answers_[batch.places[i]].figures = std::move(batch.figures[i]);
    if (count == batch.places.size()) return count;
    size_t place = batch.places[count];
    answers_[place].stalled = true;
    scanner_.set_stalled(inventory_->gpus[place], {batch.shared_from_this(), limit_.began});
    return count + 1;
  }

  Scanner& scanner_;
  const std::shared_ptr<const Inventory>& inventory_;
  const WaitLimit& limit_;
  Read read_;
  std::vector<std::shared_ptr<Batch>> batches_;
  std::vector<Answer> answers_;
};

}  // namespace gpulane::discover
