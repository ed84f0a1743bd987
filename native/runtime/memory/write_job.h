// A copy from the host to a device buffer: in place if the host can reach the buffer and nothing is using it,
// and otherwise through staging memory.
#pragma once

#include "runtime/memory/transfers.h"

namespace gpulane {

class WriteJob final : public Job {
 public:
  enum class Kind {
    plain,
    cancellable,  // as in Transfers::write()
    initial,      // of a new buffer, which nobody will have if the caller leaves early
  };

  WriteJob(Slice target, std::span<const std::byte> data, Kind kind);

  // The most host memory that it holds at one time.
  uint64_t staged_bytes() const;

  bool let_caller_go() noexcept override;

 private:
  std::optional<Piece> prepare(const Turn& turn) override;
  void copy_from_caller() override;
  void release(Serial last_serial) noexcept override;

  bool has_neighbours(uint64_t alignment) const;
  Piece read_neighbours(const Turn& turn);
  Piece write_piece(const Turn& turn);
  void copy_out(std::byte* to, uint64_t from, uint64_t bytes);
  void keep_rest();

  Slice target_;
  const Kind kind_;
  bool waited_ = false;
  uint64_t next_;  // in the buffer: where the next piece starts
  StagingBuffer staging_;
  // Where copies are of whole words: the first and the last word, whose other bytes must be kept.
  StagingBuffer neighbours_;

  // with_caller_memory() covers these.
  std::span<const std::byte> source_;  // the last bytes of the data; all that may yet be needed
  uint64_t copied_ = 0;                // how many bytes of `source_` are in pieces already
  std::unique_ptr<std::byte[]> kept_;  // what `source_` is in, once that is not the caller's memory
  std::atomic<bool> needs_caller_ = true;
};

}  // namespace gpulane
