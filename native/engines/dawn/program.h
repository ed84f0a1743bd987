// A WebGPU command buffer is good for one submission, so a program keeps its bind groups and encodes
// its commands anew each time.
#pragma once

#include <set>

#include "drivers/wgsl_compiler.h"
#include "engines/dawn/receipt.h"

namespace gpulane::engine::dawn {

class DawnPipeline final : public Pipeline {
 public:
  DawnPipeline(std::shared_ptr<const Source> source, drivers::DawnPipeline objects,
               drivers::WgslCompiler& compiler)
      : source(std::move(source)), objects(std::move(objects)), compiler_(compiler) {}

  std::string native_code() override;

  const std::shared_ptr<const Source> source;
  const drivers::DawnPipeline objects;

 private:
  drivers::WgslCompiler& compiler_;
};

class DawnProgram final : public Program {
 public:
  DawnProgram(Context& context, std::span<const Command> commands);

  // The submission ends with a write to `receipt`.
  void submit(bool timed, Receipt& receipt);
  // Once the receipt is ready: takes it, and the mappings of the buffers that the host uses.
  void finish(Receipt& receipt);

  bool ran_to_end() override { return ran_to_end_; }
  void read_timers(std::vector<Interval>& intervals) override;

 private:
  struct Launch {
    WGPUComputePipeline pipeline = nullptr;
    std::array<WGPUBindGroup, 4> groups{};
    std::vector<std::byte> immediate;
    std::array<uint32_t, 3> workgroups{};
    Range indirect;
  };
  // A compute pass, which may hold the beginning and the end of one timer.
  struct Pass {
    std::vector<Launch> launches;
    std::optional<uint32_t> begins, ends;
  };

  Launch prepare(const Dispatch& dispatch);
  void add_copy(const Copy& copy);
  void note_use(Buffer* buffer);
  void create_timers();
  void encode(WGPUCommandEncoder encoder, const Pass& pass, bool timed);

  Context& context_;
  std::vector<std::variant<Pass, Copy, Clear>> steps_;
  std::map<std::pair<WGPUBindGroupLayout, std::vector<Range>>, DawnPtr<WGPUBindGroup>> groups_;
  std::vector<std::unique_ptr<DawnBuffer>> detours_;
  std::set<DawnBuffer*> host_buffers_;       // those that the host writes or reads
  Range last_written_;                       // by a dispatch
  bool timed_ = false, ran_to_end_ = false;  // of the last submission
  uint32_t timer_count_ = 0;
  std::vector<DawnPtr<WGPUQuerySet>> queries_;
  std::unique_ptr<DawnBuffer> resolved_, ticks_;
};

}  // namespace gpulane::engine::dawn
