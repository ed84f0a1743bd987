// Makes the real Dawn, on a software driver, pass for Dawn on Metal. Tint still judges every WGSL module,
// but this build of it writes no MSL, so tint.py does. The linker's --wrap puts these two in the core's way.
#include <bit>

#include "bridge.h"
#include "drivers/dawn_device.h"

using namespace gpulane;
using namespace gpulane::drivers;
using Load = std::function<DawnEntryPoints()>;
using Blobs = std::vector<std::string>;

void real_set_source(std::string, Load) asm("__real_" SET_DAWN_SOURCE);
void wrapped_set_source(std::string, Load) asm("__wrap_" SET_DAWN_SOURCE);
DawnPipeline real_compile(DawnDevice*, const WgslProgram&, Blobs&) asm("__real_" DAWN_COMPILE);
DawnPipeline wrapped_compile(DawnDevice*, const WgslProgram&, Blobs&) asm("__wrap_" DAWN_COMPILE);

namespace {

DawnEntryPoints real;

template <class Function>
Function* real_function(const char* name) {
  return reinterpret_cast<Function*>(real.get_proc_address(dawn_text(name)));
}

// Dawn's own strings are left unfreed.
WGPUStatus get_info(WGPUAdapter adapter, WGPUAdapterInfo* info) {
  WGPUStatus status = real_function<decltype(get_info)>("wgpuAdapterGetInfo")(adapter, info);
  info->device = dawn_text(reinterpret_cast<const char*>(call_python("dawn_adapter_name", nullptr)));
  info->description = dawn_text("Metal driver on macOS");
  info->backendType = WGPUBackendType_Metal;
  info->adapterType = WGPUAdapterType_IntegratedGPU;
  return status;
}

void free_info(WGPUAdapterInfo) {}

// wgpudawn's Python API, which runs the kernels, cannot ask for subgroup matrices.
WGPUBool has_feature(WGPUAdapter adapter, WGPUFeatureName feature) {
  return feature != WGPUFeatureName_ChromiumExperimentalSubgroupMatrix &&
         real_function<decltype(has_feature)>("wgpuAdapterHasFeature")(adapter, feature);
}

WGPUProc get_proc_address(WGPUStringView name) {
  if (from_dawn(name) == "wgpuAdapterHasFeature") return std::bit_cast<WGPUProc>(&has_feature);
  if (from_dawn(name) == "wgpuAdapterGetInfo") return std::bit_cast<WGPUProc>(&get_info);
  if (from_dawn(name) == "wgpuAdapterInfoFreeMembers") return std::bit_cast<WGPUProc>(&free_info);
  return real.get_proc_address(name);
}

size_t enumerate(WGPUInstance instance, const WGPURequestAdapterOptions* given, WGPUAdapter* out,
                 size_t most) {
  WGPURequestAdapterOptions options = *given;
  options.backendType = WGPUBackendType_Vulkan;
  if (real.enumerate_adapters(instance, &options, nullptr, 0) == 0) return 0;
  size_t count = call_python("dawn_adapter_count", nullptr);
  for (size_t i = 0; i < std::min(count, most); ++i) real.enumerate_adapters(instance, &options, out + i, 1);
  return count;
}

}  // namespace

void wrapped_set_source(std::string identity, Load load) {
  real_set_source(identity, [load] {
    real = load();
    // Only the macOS Dawn of ../real_dawn has no Vulkan, and it needs no disguise.
    return real.vulkan_uuids ? DawnEntryPoints{get_proc_address, enumerate} : real;
  });
}

DawnPipeline wrapped_compile(DawnDevice* device, const WgslProgram& program, Blobs& blobs) {
  DawnPipeline pipeline = real_compile(device, program, blobs);
  std::string json = concat(R"({"entry": ")", program.entry, R"(", "immediate_bytes": )",
                            program.immediate_bytes, R"(, "constants": [)");
  for (const auto& [key, value] : program.constants)
    json += concat(json.ends_with('[') ? "" : ",", "[\"", key, "\",", std::bit_cast<uint64_t>(value), "]");
  json += R"(], "slots": [)";
  for (const WgslProgram::Slot& slot : program.slots)
    json +=
        concat(json.ends_with('[') ? "" : ",", "[", slot.group, ",", slot.binding, ",", int{slot.type}, "]");
  json += "]}";

  for (size_t i = 1, count = blobs.size(); i < count; i += 2) {
    if (blobs[i].substr(0, 72).find("\x03\x02\x23\x07") == std::string::npos) continue;  // SPIR-V's magic
    WGPUStringView texts[] = {dawn_text(program.source), dawn_text(json), dawn_text(blobs[i]), {}};
    call_python("tint_msl", texts);
    blobs.insert(blobs.end(), {"msl", from_dawn(texts[3])});
  }
  return pipeline;
}
