#include "drivers/wgsl_compiler.h"

#include <cstring>

#include "base/log.h"
#include "drivers/dawn_loader.h"

namespace gpulane::drivers {
namespace {

constexpr size_t kLongestPrefix = 64;  // of the hash that Dawn may put before a blob

template <class T>
T read(std::string_view bytes, size_t at) {
  T value;
  std::memcpy(&value, bytes.data() + at, sizeof value);
  return value;
}

// Dawn's cache blob for a shader: perhaps a hash, a 64-bit word count, the words, an optional subgroup
// size (a flag byte, then the value), and the workgroup size.
std::optional<TintSpirv> unpack(std::string_view blob) {
  constexpr size_t kWorkgroupBytes = 12;
  for (size_t at = 8; at <= kLongestPrefix && at + 20 <= blob.size(); at += 4) {
    uint64_t count = read<uint64_t>(blob, at - 8);
    if (read<uint32_t>(blob, at) != 0x07230203 || count < 5 || count > (blob.size() - at) / 4) continue;
    std::string_view tail = blob.substr(at + count * 4);
    bool has_size = !tail.empty() && tail[0] == 1;
    if (tail.size() != (has_size ? 5 : 1) + kWorkgroupBytes) continue;
    TintSpirv code{std::vector<uint32_t>(count), has_size ? read<uint32_t>(tail, 1) : 0};
    std::memcpy(code.words.data(), blob.data() + at, count * 4);
    return code;
  }
  return std::nullopt;
}

// From its VkPipelineCacheHeaderVersionOne on. Empty if the blob has none.
std::string_view pipeline_cache_in(std::string_view blob, const Adapter& adapter) {
  const std::array<uint32_t, 4> header = {32, 1, adapter.vendor_id, adapter.device_id};
  size_t at = blob.find({reinterpret_cast<const char*>(header.data()), sizeof header});
  return at <= kLongestPrefix ? blob.substr(at) : "";
}

}  // namespace

DawnDevice& WgslCompiler::device(Purpose purpose) {
  std::unique_ptr<DawnDevice>& device = devices_[purpose];
  try {
    if (device) device->check();
  } catch (const Error&) {
    device.reset();  // the compiler's device is lost, which need not mean that the engine's is
  }
  std::vector<const char*> toggles;
  if (purpose == kUnchecked) toggles.push_back("disable_robustness");
  if (purpose == kInstrumentable) toggles = {"disable_robustness", "disable_symbol_renaming"};
  if (purpose == kValidation) toggles.push_back("use_spirv_1_4");
  WithoutVulkanPipelines only_tint;
  if (!device) device = std::make_unique<DawnDevice>(adapter_, false, toggles);
  return *device;
}

void WgslCompiler::check(std::string_view source) {
  std::lock_guard lock(mutex_);
  device(kChecked).parse(source);
}

std::vector<std::string> WgslCompiler::cache_blobs(const WgslProgram& program, Purpose purpose) {
  std::lock_guard lock(mutex_);
  std::vector<std::string> blobs;
  try {
    device(purpose).compile(program, blobs);
  } catch (const Error& error) {
    if (error.kind != ErrorKind::device_lost) throw;
    fail(ErrorKind::compile, "the driver failed while compiling. ", error.what());
  }
  return blobs;
}

TintSpirv WgslCompiler::to_spirv(const WgslProgram& program, Purpose purpose) {
  std::vector<std::string> blobs = cache_blobs(program, purpose);
  for (size_t i = 1; i < blobs.size(); i += 2) {
    std::optional<TintSpirv> code = unpack(blobs[i]);
    if (!code) continue;
    code->pipeline_cache = pipeline_cache_in(blobs.back(), adapter_);
    return *code;
  }
  fail(ErrorKind::unsupported, "Dawn (", dawn_identity(),
       ") did not hand over its SPIR-V in a form that gpulane knows. Use engine=\"dawn\".");
}

void WgslCompiler::validate_spirv(std::span<const uint32_t> words) {
  if (dawn_identity().empty()) {
    return log(LogLevel::warning, "No Dawn has been named, so the driver gets this SPIR-V module unchecked.");
  }
  std::lock_guard lock(mutex_);
  DawnDevice& dawn = device(kValidation);
  WGPUShaderSourceSPIRV spirv{
      {nullptr, WGPUSType_ShaderSourceSPIRV}, static_cast<uint32_t>(words.size()), words.data()};
  WGPUShaderModuleDescriptor descriptor{&spirv.chain};
  // The validator's words go to the device's log; the error itself says only who refused the module.
  std::string reason;
  auto keep_first = [](DawnLogType type, WGPUStringView message, void* out, void*) {
    auto& first = *static_cast<std::string*>(out);
    if (type == DawnLogType::error && first.empty()) first = from_dawn(message);
  };
  std::optional<std::string> refusal = dawn.capture(WGPUErrorFilter_Validation, [&] {
    wgpu.DeviceSetLoggingCallback(dawn.handle(), {nullptr, keep_first, {&reason}});
    DawnPtr<WGPUShaderModule> module(wgpu.DeviceCreateShaderModule(dawn.handle(), &descriptor));
    wgpu.DeviceSetLoggingCallback(dawn.handle(), dawn_logging());
  });
  dawn.check();
  if (!reason.empty()) {
    if (reason.starts_with("SPIRV line")) reason.erase(0, reason.find(": ") + 2);
    fail(ErrorKind::compile,
         "The SPIR-V module is not valid: ", printable(reason.substr(0, reason.find_last_not_of("\n ") + 1)));
  }
  if (!refusal || refusal->find("Error while parsing SPIR-V") == std::string::npos) {
    log(LogLevel::warning, concat("Dawn (", dawn_identity(),
                                  ") has no SPIR-V validator, so the driver gets this module unchecked."));
  }
}

std::string WgslCompiler::native_code(const WgslProgram& program) {
  if (adapter_.backend == "metal") return to_msl(program, true).code;
  if (adapter_.backend != "vulkan") {
    fail(ErrorKind::unsupported, "native_code() is not available on Dawn's ", adapter_.backend, " backend.");
  }
  std::vector<uint32_t> words = to_spirv(program, kChecked).words;
  return {reinterpret_cast<const char*>(words.data()), words.size() * 4};
}

}  // namespace gpulane::drivers
