// Proof that a submission ran. After a GPU reset its fence is signalled anyway, and Dawn believes the fence.
// So each submission ends by copying a mark into a small buffer, whose mapping also says when it has
// finished.
#pragma once

#include "engines/dawn/buffer.h"

namespace gpulane::engine::dawn {

// The two marks, on the device. A receipt gets each in turn, so one that is left over is never the right one.
struct ReceiptMarks {
  explicit ReceiptMarks(Context& context);
  DawnBuffer buffer;
};

class Receipt {
 public:
  Receipt(Context& context, ReceiptMarks& marks) : marks_(marks), buffer_(context, 16, Memory::download) {}

  // The last commands of a submission. `last_written` is a range that its last dispatch writes, or empty.
  void encode(WGPUCommandEncoder encoder, const Range& last_written);
  void start_mapping() { buffer_.start_mapping(); }
  // Whether the submission has finished, after waiting up to `timeout`, or for ever.
  bool wait(std::optional<std::chrono::nanoseconds> timeout);
  bool was_written();

 private:
  ReceiptMarks& marks_;
  DawnBuffer buffer_;
  uint32_t turn_ = 0;
};

}  // namespace gpulane::engine::dawn
