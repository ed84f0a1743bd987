// Collects steps, checking each as it comes, and builds graphs from them. Safe from any thread.
#pragma once

#include "runtime/graph/graph.h"
#include "runtime/kernels/copy_steps.h"

namespace gpulane {

constexpr uint32_t kMostRounds = 1 << 20;

class Recorder final : private Placer {
 public:
  // `single_use` is as in GraphOptions. Such a graph's request sends all its values, so building it uploads
  // nothing.
  explicit Recorder(std::shared_ptr<DeviceContext> device, bool single_use = false);

  Slice add_port(Port port);
  shader::Placeholder add_scalar(ScalarPort scalar, std::optional<uint64_t> most = std::nullopt);
  void add_limit(Recipe::Limit limit);

  void dispatch(const Call& call, std::optional<std::string> label);
  void copy(const Slice& from, const Slice& to);
  void fill(const Slice& to, std::span<const std::byte> item);
  void add_marker();

  // What is recorded until end_loop() runs `count` times; or with a scalar, that many times, which `count` or
  // else the scalar's own limit bounds. It stops early at the first round before which the flag is 0.
  void begin_loop(std::optional<uint64_t> count, std::optional<uint32_t> scalar,
                  const std::optional<View>& flag);
  void end_loop();

  // Recording may go on afterwards, for another graph.
  std::shared_ptr<Graph> build(const GraphOptions& options);

  const uint64_t id;

 private:
  using Lock = std::unique_lock<std::mutex>;
  using Role = RecordedStep::Role;
  // What decides the workgroup counts of an extent with scalars.
  using ExtentKey =
      std::tuple<bool, std::array<uint64_t, 3>, std::array<uint32_t, 3>, std::array<uint32_t, 3>>;

  template <class Compile>
  auto compile_then_lock(Lock& lock, Compile compile);
  bool in_loop() const { return is_loop(region_); }
  void check_integer(uint32_t scalar, std::string_view use) const;

  Slice place_value(std::vector<std::byte> bytes, std::vector<shader::Patch> patches) override;
  Slice place_stand_in(uint64_t bytes) override;
  Slice new_port(Port port);
  Slice extend(HiddenPort port, uint64_t bytes);
  Slice hidden(HiddenPort port, uint64_t offset, uint64_t bytes) const {
    return {nullptr, {id, port}, offset, bytes};
  }

  void append(Step step, std::string label, Role role);
  void append(const ByteOperation& operation);
  void zero_round_scratch(const Step& step);
  Step guard_for(Step& step, const Extent& extent, std::shared_ptr<const Kernel> guard);
  Slice counts_for(const Step& step, const Extent& extent);
  void switch_body_by_guard();

  const std::shared_ptr<DeviceContext> device_;
  const bool single_use_;
  std::mutex mutex_;  // never held during a compile
  Recipe recipe_;
  std::vector<std::byte> fixed_values_;
  std::map<std::pair<std::string, std::vector<shader::Patch>>, Slice> placed_;
  std::map<ExtentKey, uint64_t> extent_offsets_;
  std::map<uint32_t, uint64_t> scalar_limits_;
  uint32_t section_ = 0, region_ = 0;

  // Of the loop that is being recorded.
  size_t loop_guard_ = 0;  // the index of its first step
  Slice flag_;
  std::shared_ptr<const Kernel> fill_kernel_;
  std::set<uint32_t> unzeroed_;  // scratch that was declared in it, and that no step has used yet
};

}  // namespace gpulane
