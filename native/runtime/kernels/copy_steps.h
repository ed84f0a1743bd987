// Copies and fills as steps. Where the engine's own commands cannot do one, a kernel does.
#pragma once

#include "runtime/kernels/step.h"

namespace gpulane {

// A copy or a fill that has been checked, and whose kernels have been compiled.
class ByteOperation {
 public:
  // `recorder` is as for make_step(). With `by_kernel` every step is a dispatch, which a loop can switch off.
  static ByteOperation copy(KernelCache& kernels, const Queue& queue, uint64_t recorder, Slice from, Slice to,
                            bool by_kernel, const Deadline& deadline = {});
  // `item` is repeated from the start of `to`.
  static ByteOperation fill(KernelCache& kernels, const Queue& queue, uint64_t recorder, Slice to,
                            std::span<const std::byte> item, bool by_kernel);
  // A fill with zeros by fill_kernel(), for a caller who cannot wait for a compile.
  static ByteOperation zero(const Queue& queue, Slice to, std::shared_ptr<const Kernel> fill_kernel);
  static std::shared_ptr<const Kernel> fill_kernel(KernelCache& kernels);

  // No step depends on another, and none writes more than the queue's piece_bytes.
  std::vector<Step> steps(Placer& placer) const;
  const char* name() const { return from_ ? "copy" : "fill"; }

 private:
  ByteOperation(const Queue& queue, Slice from, Slice to)
      : queue_(queue), from_(std::move(from)), to_(std::move(to)) {}

  bool is_near() const;
  Step kernel_step(Placer& placer, uint64_t done, uint64_t bytes) const;

  const Queue& queue_;
  Slice from_, to_;
  std::vector<std::byte> pattern_;  // of a fill, in whole words
  std::shared_ptr<const Kernel> kernel_;
};

}  // namespace gpulane
