// A device as callers see it: buffers, kernels, and work one piece at a time. Safe from any thread.
// Every job that it returns is yet to be begun. Make one with std::make_shared.
#pragma once

#include "runtime/context.h"
#include "runtime/kernels/step.h"

namespace gpulane {

class Device : public DeviceContext {
 public:
  using DeviceContext::DeviceContext;

  JobHandle dispatch(const Call& call, uint32_t tag, const Deadline& deadline = {});
  JobHandle copy(const Slice& from, const Slice& to, const Deadline& deadline = {});
  JobHandle fill(const Slice& to, std::span<const std::byte> item);
};

}  // namespace gpulane
