// The memory of one request in flight: a buffer for each input and output, and staging where the host cannot
// reach it. For one thread at a time, with an EngineUse.
#pragma once

#include "runtime/graph/request_values.h"
#include "runtime/memory/commands.h"
#include "runtime/scheduler/job.h"

namespace gpulane {

class Frame {
 public:
  // With `own_scratch` it also has a buffer for each scratch port.
  Frame(const EngineUse& use, const Recipe& recipe, bool own_scratch = false);

  uint64_t bytes() const { return bytes_; }
  // For a device buffer, or a port that the frame has a buffer for.
  engine::Range range_of(const Slice& slice) const;

  // The commands that must run once before the first request.
  void add_setup(Commands& commands) const;

  // Takes a request's values, while the GPU is not using the frame. What follows is about that request.
  void fill(const RequestValues& values);
  std::span<const uint64_t> scalars() const { return scalars_; }

  // The commands that go before and after the steps, without the barriers that set them apart.
  void add_uploads(Commands& commands, std::span<const GivenBuffer> buffers) const;
  void add_downloads(Commands& commands, std::span<const GivenBuffer> buffers) const;
  void add_guard_download(Commands& commands) const;
  // Appends the numbers that add_downloads() depends on, apart from its arguments.
  void describe_downloads(std::vector<uint64_t>& key) const;

  // These are for when the GPU is done with the frame.
  bool has_stopped(const Loop& loop) const;
  // Throws if a guard refused its counts.
  void check_guards() const;
  // The contents of an output; empty if it went to a device buffer.
  std::span<const std::byte> output(uint32_t port) const;

 private:
  struct Memory {
    Owned<engine::Buffer> device;
    Owned<engine::Buffer> staging;
    uint64_t filled = 0;    // an input is zeros from here on
    uint64_t returned = 0;  // of an output, to the host
    bool host_clears = false;

    engine::Buffer& host_side() const { return staging ? *staging : *device; }
  };

  void allocate(const EngineUse& use, uint32_t port, bool direct_outputs);
  void fill_input(uint32_t port, std::span<const std::byte> data);
  void fill_request_values();
  uint64_t downloaded_bytes(uint32_t port) const;
  engine::Range whole(uint32_t port) const;

  const Queue& queue_;
  const Recipe& recipe_;
  std::vector<Memory> memory_;   // by port
  std::vector<uint32_t> ports_;  // those that it has a buffer for
  std::vector<uint64_t> scalars_;
  uint64_t bytes_ = 0;
};

}  // namespace gpulane
