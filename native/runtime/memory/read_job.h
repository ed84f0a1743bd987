// A copy from a device buffer to the host. Where the host can read the buffer it does so in place, and
// otherwise the GPU copies each piece to staging memory while the host takes the one before.
#pragma once

#include "runtime/memory/transfers.h"

namespace gpulane {

class ReadJob final : public Job {
 public:
  ReadJob(Slice source, std::span<std::byte> out);

 private:
  struct Staged {
    StagingBuffer buffer;
    uint64_t skip = 0;  // the bytes before the wanted ones, where copies are of whole words
    std::span<std::byte> out;
  };

  std::optional<Piece> prepare(const Turn& turn) override;
  void release(Serial last_serial) noexcept override;

  Piece read_in_place();
  Piece read_by_staging(const Turn& turn);
  void copy_out(const std::byte* from, std::span<std::byte> out);

  Slice source_;
  std::span<std::byte> rest_;   // what no piece has been made for
  std::vector<Staged> staged_;  // the oldest first
  bool waited_ = false;
};

}  // namespace gpulane
