// A Dawn device with its errors turned into exceptions. The Dawn engine runs on one; the other engines
// use one as their WGSL compiler.
#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <thread>

#include "base/error.h"
#include "drivers/dawn_library.h"

namespace gpulane::drivers {

// One entry point of a WGSL module, with the layout to compile it for.
struct WgslProgram {
  struct Slot {
    uint32_t group = 0;
    uint32_t binding = 0;
    WGPUBufferBindingType type = WGPUBufferBindingType_Storage;
  };

  std::string_view source;
  std::string entry;
  std::vector<std::pair<std::string, double>> constants;  // by id where the override has one
  std::vector<Slot> slots;                                // by group and then binding
  uint32_t immediate_bytes = 0;
  std::optional<std::string> with_loop_initializers;  // from shader::initialize_loop_variables()
  // If it has a @subgroup_size that fits its workgroup: that size, and the rewritten module without it.
  uint32_t subgroup_size = 0;
  std::string without_subgroup_size;
};

struct DawnPipeline {
  DawnPtr<WGPUComputePipeline> handle;
  std::vector<DawnPtr<WGPUBindGroupLayout>> groups;
};

class DawnDevice {
 public:
  // `exact` wants that very device; a compiler makes do with one of the same model.
  DawnDevice(const Adapter& wanted, bool exact, std::span<const char* const> toggles = {});
  ~DawnDevice();

  WGPUDevice handle() const { return device_.get(); }
  const Adapter& adapter() const { return adapter_; }

  // Throws what Dawn has reported since the last call: a loss (every time), or an error of this thread's.
  void check();

  // Runs `work`, and returns the text of the first error of that kind which it caused.
  std::optional<std::string> capture(WGPUErrorFilter filter, const std::function<void()>& work);

  // Throws a compile error with Tint's message and position.
  DawnPtr<WGPUShaderModule> parse(std::string_view source);

  // `blobs` are Dawn's cache keys and values, alternating. It reads those given, and adds what it makes.
  DawnPipeline compile(const WgslProgram& program, std::vector<std::string>& blobs);

 private:
  void report(ErrorKind kind, const std::string& message);
  DawnPtr<WGPUShaderModule> module_for(const WgslProgram& program);
  void free_dropped_pipelines();

  Adapter adapter_;
  std::atomic<uint32_t> compiles_ = 0;
  std::atomic<bool> any_error_ = false;
  std::mutex mutex_;
  std::optional<Error> loss_;
  std::map<std::thread::id, Error> errors_;  // Dawn reports each on the thread whose call failed
  DawnPtr<WGPUDevice> device_;               // last: its callbacks use the members above
};

}  // namespace gpulane::drivers
