// One dispatch: as a caller asks for it, and once it has been checked.
#pragma once

#include <functional>

#include "runtime/kernels/kernel.h"
#include "runtime/memory/storage.h"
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

// A dispatch; or, with no kernel, a copy from its first binding to its second, or a clear of its only one.
struct Step {
  std::shared_ptr<const Kernel> kernel;
  std::vector<Slice> bindings;  // by the signature's
  std::vector<std::byte> immediate;
  std::array<uint32_t, 3> workgroups{};
  Slice indirect;  // if there is one, three u32 there replace `workgroups`
  // For a kernel of our own, which binds more than it uses: all that it reads and all that it writes. It
  // writes through its second binding alone.
  std::optional<std::array<Slice, 2>> exactly;

  bool runs_nothing() const { return kernel && !indirect && std::ranges::count(workgroups, 0u); }
  bool binds_writable(size_t index) const {
    return kernel ? kernel->signature().bindings[index].writable : index + 1 == bindings.size();
  }

  // Calls `visit(slice, write)` for the bytes that it binds.
  template <class Visit>
  void for_each_bound_range(Visit visit) const {
    if (runs_nothing()) return;
    for (size_t i = 0; i < bindings.size(); ++i) visit(bindings[i], exactly ? i == 1 : binds_writable(i));
    if (indirect) visit(indirect, false);
  }

  // Calls `visit(slice, write)` for the bytes that it uses.
  template <class Visit>
  void for_each_access(Visit visit) const {
    if (!exactly) return for_each_bound_range(visit);
    if (runs_nothing()) return;
    visit((*exactly)[0], false);
    visit((*exactly)[1], true);
    if (indirect) visit(indirect, false);
  }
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

inline Slice place_words(Placer& placer, std::span<const uint32_t> words) {
  auto bytes = std::as_bytes(words);
  return placer.place_value({bytes.begin(), bytes.end()}, {});
}

// Checks everything that could upset an engine. `recorder` is the one whose ports may be bound, or 0.
// An extent that is not plain numbers is left to the caller.
Step make_step(const Call& call, const Queue& queue, uint64_t recorder, Placer& placer);

// Whether a view is of uint32, at a multiple of 4 bytes.
bool holds_words(const View& view);

// Why the memory cannot be used there, if it cannot.
const char* ownership_problem(const Slice& slice, const Queue& queue, uint64_t recorder, bool write);

// Along each axis: the device's limit, or fewer if that many workgroups would hold 2^32 threads or more.
std::array<uint32_t, 3> most_workgroups(const Kernel& kernel);

// These throw argument errors.
std::array<uint32_t, 3> workgroups_for(const Kernel& kernel, bool threads, std::array<uint64_t, 3> counts);
[[noreturn]] void refuse_name(const Kernel& kernel, std::string_view name);

using Resolver = std::function<engine::Range(const Slice&)>;
engine::Command lower(const Step& step, const Resolver& range_of);

}  // namespace gpulane
