// One dispatch: as a caller asks for it, and once it has been checked.
#pragma once

#include <functional>

#include "runtime/kernel.h"
#include "runtime/storage.h"
#include "shader/packing.h"

namespace gpulane {

// Values are copied into every dispatch, so large ones belong in buffers.
constexpr uint64_t kLargestValue = 64 * 1024;

using Argument = std::variant<std::monostate, View, shader::Value>;

// How much to run. Numbers, a graph's scalars, or a buffer of one to three u32.
struct Extent {
  bool threads = true;  // else workgroups
  std::array<uint64_t, 3> counts{1, 1, 1};
  std::array<std::optional<shader::Placeholder>, 3> scalars;
  std::optional<View> buffer;

  const char* name() const { return threads ? "threads" : "workgroups"; }
  bool per_request() const { return scalars[0] || scalars[1] || scalars[2]; }
};

struct Call {
  std::shared_ptr<const Kernel> kernel;
  std::vector<Argument> arguments;  // by Kernel::parameter()
  Extent extent;
};

struct Step {
  std::shared_ptr<const Kernel> kernel;
  std::vector<Slice> bindings;  // by the signature's
  std::vector<std::byte> immediate;
  std::array<uint32_t, 3> workgroups{};
  Slice indirect;  // if it has a storage, three u32 there replace `workgroups`

  bool runs_nothing() const { return !indirect.storage && std::ranges::count(workgroups, 0u); }
};

// Finds memory for the arguments that are not buffers.
class Placer {
 public:
  virtual Slice place_value(std::vector<std::byte> bytes, std::vector<shader::Patch> patches) = 0;
  // A binding cannot be empty, so an empty buffer is bound as one element of zeros.
  virtual Slice place_stand_in(uint64_t bytes) = 0;

 protected:
  ~Placer() = default;
};

// Checks everything that could upset an engine. `recorder` is the one whose ports may be bound, or 0.
// An extent that is not plain numbers is left to the caller.
Step make_step(const Call& call, const Queue& queue, uint64_t recorder, Placer& placer);

// Along each axis: the device's limit, or fewer if that many workgroups would hold 2^32 threads or more.
std::array<uint32_t, 3> most_workgroups(const Kernel& kernel);

// These throw argument errors.
std::array<uint32_t, 3> workgroups_for(const Kernel& kernel, bool threads, std::array<uint64_t, 3> counts);
[[noreturn]] void refuse_name(const Kernel& kernel, std::string_view name);

using Resolver = std::function<engine::Buffer*(const Storage&)>;
engine::Dispatch lower(const Step& step, const Resolver& buffer_of);

}  // namespace gpulane
