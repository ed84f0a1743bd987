// Reading something from each GPU of an inventory, under a deadline. A GPU whose driver stalls costs one
// wait and one thread, and is passed over until that call returns. The other GPUs are still read.
#pragma once

#include "discover/scanner.h"

namespace gpulane::discover {

template <class Figures>
class Survey {
 public:
  using Read = Figures (*)(const MergedGpu&);

  struct Answer {
    std::optional<Figures> figures;  // nothing for a GPU that was not asked, or that stalled
    bool stalled = false;
  };

  // Starts to read the GPUs that `wanted` accepts. Each driver has a thread.
  template <class Wanted>
  Survey(Scanner& scanner, const std::shared_ptr<const Inventory>& inventory, const Patience& patience,
         Read read, Wanted wanted)
      : scanner_(scanner), inventory_(inventory), patience_(patience), read_(read) {
    const std::vector<MergedGpu>& gpus = inventory->gpus;
    answers_.resize(gpus.size());
    for (size_t probe = 0; probe < inventory->results.size(); ++probe) {
      std::shared_ptr<Batch> batch;
      for (size_t place = 0; place < gpus.size(); ++place) {
        if (gpus[place].meter != probe || !wanted(gpus[place])) continue;
        answers_[place].stalled = scanner.is_stalled(gpus[place], patience);
        if (answers_[place].stalled) continue;
        if (!batch) batch = new_batch(gpus.size());
        batch->items.push_back({place});
      }
      if (!batch) continue;
      scanner.launcher(probe).start(batch);
      batches_.push_back(std::move(batch));
    }
  }

  // Waits, and returns an answer for each GPU of the inventory.
  std::vector<Answer> finish() {
    std::vector<std::shared_ptr<Batch>> retries;
    for (const auto& batch : batches_) {
      patience_.wait(*batch);
      // Those that were queued behind a stalled GPU may stall too, so each gets a thread of its own.
      for (size_t next = collect(*batch); next < batch->items.size(); ++next) {
        retries.push_back(new_batch(1));
        retries.back()->items.push_back({batch->items[next].place});
        Launcher::start_alone(retries.back());
      }
      scanner_.launcher(inventory_->gpus[batch->items[0].place].meter).note_answer();
    }
    for (const auto& batch : retries) {
      patience_.wait(*batch);
      collect(*batch);
    }
    return std::move(answers_);
  }

 private:
  struct Batch : Task, std::enable_shared_from_this<Batch> {
    struct Item {
      size_t place;
      Figures figures{};
    };

    void run() override {
      for (size_t i = 0; i < items.size() && !overdue; ++i) {
        items[i].figures = read(inventory->gpus[items[i].place]);
        finished.store(i + 1, std::memory_order_release);
      }
    }

    std::shared_ptr<const Inventory> inventory;
    Read read;
    std::vector<Item> items;
    alignas(64) std::atomic<size_t> finished = 0;
  };

  std::shared_ptr<Batch> new_batch(size_t room) const {
    auto batch = std::make_shared<Batch>();
    batch->inventory = inventory_;
    batch->read = read_;
    batch->items.reserve(room);
    return batch;
  }

  // Takes what the batch has read, and marks the GPU that it is stuck on. Returns the number of the first
  // item that it has not come to.
  size_t collect(Batch& batch) {
    size_t count = batch.finished.load(std::memory_order_acquire);
    for (size_t i = 0; i < count; ++i)
      answers_[batch.items[i].place].figures = std::move(batch.items[i].figures);
    if (count == batch.items.size()) return count;
    size_t place = batch.items[count].place;
    answers_[place].stalled = true;
    scanner_.set_stalled(inventory_->gpus[place], {batch.shared_from_this(), patience_.began});
    return count + 1;
  }

  Scanner& scanner_;
  const std::shared_ptr<const Inventory>& inventory_;
  const Patience& patience_;
  Read read_;
  std::vector<std::shared_ptr<Batch>> batches_;
  std::vector<Answer> answers_;
};

}  // namespace gpulane::discover
