// Dawn as a compiler: WGSL in, the code that Tint made for one adapter out.
#pragma once

#include <memory>
#include <mutex>

#include "drivers/dawn_device.h"

namespace gpulane::drivers {

struct TintSpirv {
  std::vector<uint32_t> words;  // bindings are numbered by their rank within their group
  uint32_t subgroup_size = 0;   // from @subgroup_size; otherwise 0
  // Where there is no relay (dawn_loader.h), as on Windows, Dawn has the driver compile the words. This is
  // the VkPipelineCache data that came of it, if any, so that the driver need not compile them again.
  std::string pipeline_cache;
};

struct TintMsl {
  std::string code;  // the bindings have the slots from 0, in order; slot 30 has the immediates and the sizes
  std::string entry;
  uint32_t workgroup_memory_bytes = 0;  // of its argument [[threadgroup(0)]]
  std::array<uint32_t, 3> workgroup_size{};
};

// Loads Dawn at the first call. Safe from any thread.
class WgslCompiler {
 public:
  // What Tint and the validator do is a setting of a whole Dawn device. Instrumentable code has no bounds
  // checks, and keeps the shader's own names and types.
  enum Purpose { kChecked, kUnchecked, kInstrumentable, kValidation, kPurposeCount };

  explicit WgslCompiler(Adapter adapter) : adapter_(std::move(adapter)) {}

  // Throws Tint's error, if the module has one.
  void check(std::string_view source);

  TintSpirv to_spirv(const WgslProgram& program, Purpose purpose);
  TintMsl to_msl(const WgslProgram& program, bool bounds_checks);

  // Throws a compile error with the words of SPIRV-Tools' validator, which is inside Dawn, if it has any. It
  // knows Vulkan 1.1 and SPIR-V 1.4. The module must declare kStopExtension: Tint, which Dawn calls next and
  // which may abort on a valid module, then turns it down unread.
  void validate_spirv(std::span<const uint32_t> words);
  static constexpr std::string_view kStopExtension = "SPV_GOOGLE_user_type";

  // What Dawn itself runs on this adapter.
  std::string native_code(const WgslProgram& program);

 private:
  DawnDevice& device(Purpose purpose);
  // What Dawn caches when it compiles the program: keys and values, alternating.
  std::vector<std::string> cache_blobs(const WgslProgram& program, Purpose purpose);

  Adapter adapter_;
  // One compile at a time: Dawn answers with a live identical pipeline without making its code again.
  std::mutex mutex_;
  std::unique_ptr<DawnDevice> devices_[kPurposeCount];
};

}  // namespace gpulane::drivers
