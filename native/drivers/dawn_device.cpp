#include "drivers/dawn_device.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace gpulane::drivers {
namespace {

constexpr uint32_t kCompilesPerSubmission = 8;

// Dawn calls its cache on the thread that compiles.
thread_local std::vector<std::string>* current_blobs = nullptr;

struct BlobScope {
  explicit BlobScope(std::vector<std::string>& blobs) { current_blobs = &blobs; }
  ~BlobScope() { current_blobs = nullptr; }
};

std::string_view bytes(const uint8_t* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

size_t load_blob(size_t key_size, const uint8_t* key, size_t size, uint8_t* value, void*, void*) {
  for (size_t i = 0; current_blobs && i + 1 < current_blobs->size(); i += 2) {
    if ((*current_blobs)[i] != bytes(key, key_size)) continue;
    const std::string& blob = (*current_blobs)[i + 1];
    if (value && size >= blob.size()) std::memcpy(value, blob.data(), blob.size());
    return blob.size();
  }
  return 0;
}

void store_blob(size_t key_size, const uint8_t* key, size_t size, const uint8_t* value, void*, void*) {
  if (!current_blobs || load_blob(key_size, key, 0, nullptr, nullptr, nullptr)) return;
  current_blobs->emplace_back(bytes(key, key_size));
  current_blobs->emplace_back(bytes(value, size));
}

DawnAdapter find_adapter(const Adapter& wanted, bool exact) {
  WGPUBackendType backend = wanted.backend == "vulkan"  ? WGPUBackendType_Vulkan
                            : wanted.backend == "metal" ? WGPUBackendType_Metal
                                                        : WGPUBackendType_D3D12;
  std::vector<DawnAdapter> found = dawn_adapters(backend);
  std::erase_if(found, [&](const DawnAdapter& candidate) {
    const Adapter& a = candidate.adapter;
    return a.name != wanted.name || a.vendor_id != wanted.vendor_id || a.device_id != wanted.device_id ||
           (a.uuid && wanted.uuid && a.uuid != wanted.uuid) || (exact && a.twin != wanted.twin) ||
           (a.luid && wanted.luid && a.luid != wanted.luid);
  });
  if (found.empty()) {
    fail(ErrorKind::no_device, "Dawn does not accept ", quote(wanted.name), " (", wanted.driver,
         "). Update the driver; the 'gpulane' logger has Dawn's reason at level DEBUG.");
  }
  // The same software driver, installed twice, is no ambiguity.
  if (exact && found.size() > 1 && wanted.kind != "software") {
    fail(ErrorKind::no_device, "Dawn lists ", found.size(), " adapters that it cannot tell from ",
         quote(wanted.name), ", so the Dawn engine cannot open exactly that one.");
  }
  return std::move(found.front());
}

// Tint's own text, without the lines that say which WebGPU call it came from.
std::string without_context(const std::string& message) {
  std::string text = message.substr(0, message.find("\n - While "));
  while (!text.empty() && (text.back() == '\n' || text.back() == ' ')) text.pop_back();
  return text;
}

// Errors found after parsing, such as in an override expression, carry their position only as text.
Error compile_error(const std::string& message) {
  std::string text = without_context(message);
  unsigned long long line = 0, column = 0;
  size_t end = text.find(" error: ");
  if (end != std::string::npos && end > 0) {
    size_t start = text.find_last_not_of("0123456789:", end - 1) + 1;
    if (std::sscanf(text.c_str() + start, ":%llu:%llu", &line, &column) != 2) line = column = 0;
  }
  return Error(ErrorKind::compile, printable(text), line, column);
}

}  // namespace

DawnDevice::DawnDevice(const Adapter& wanted, bool exact, std::span<const char* const> toggles) {
  DawnAdapter found = find_adapter(wanted, exact);
  adapter_ = found.adapter;
  adapter_.driver = wanted.driver;
  adapter_.uuid = wanted.uuid;
  adapter_.pci_address = wanted.pci_address;
  adapter_.fixed_subgroup_size = wanted.fixed_subgroup_size;
  if (wanted.has("integer-dot-product")) {  // Dawn has no word for whether the hardware has it
    adapter_.features.emplace_back("integer-dot-product");
    std::ranges::sort(adapter_.features);
  }
  found.features.push_back(static_cast<WGPUFeatureName>(WGPUFeatureName_ImplicitDeviceSynchronization));
  WGPULimits limits{};
  wgpu.AdapterGetLimits(found.handle.get(), &limits);

  DawnCacheDescriptor cache;
  cache.load.callback = load_blob;
  cache.store.callback = store_blob;
  auto [enabled, disabled] = wanted.dawn_toggles;
  enabled.insert(enabled.end(), toggles.begin(), toggles.end());
  disabled.push_back("timestamp_quantization");
  // Dawn would clear a whole buffer at its first use, in one piece. The runtime clears it in short ones.
  disabled.push_back("lazy_clear_resource_on_first_use");
  WGPUDawnTogglesDescriptor toggle_list{
      {&cache.chain, static_cast<WGPUSType>(WGPUSType_DawnTogglesDescriptor)},
      enabled.size(),
      enabled.data(),
      disabled.size(),
      disabled.data()};
  WGPUDeviceDescriptor descriptor{
      &toggle_list.chain, {}, found.features.size(), found.features.data(), &limits};
  descriptor.deviceLostCallbackInfo = {
      nullptr, WGPUCallbackMode_AllowSpontaneous,
      [](const WGPUDevice*, WGPUDeviceLostReason reason, WGPUStringView message, void* self, void*) {
        if (reason == WGPUDeviceLostReason_Unknown) {
          static_cast<DawnDevice*>(self)->report(ErrorKind::device_lost, from_dawn(message));
        }
      },
      this};
  descriptor.uncapturedErrorCallbackInfo = {
      nullptr,
      [](const WGPUDevice*, WGPUErrorType type, WGPUStringView message, void* self, void*) {
        ErrorKind kind = type == WGPUErrorType_OutOfMemory ? ErrorKind::out_of_memory : ErrorKind::internal;
        static_cast<DawnDevice*>(self)->report(kind, from_dawn(message));
      },
      this};

  std::string why;
  dawn_wait(wgpu.AdapterRequestDevice(
      found.handle.get(), &descriptor,
      {nullptr, WGPUCallbackMode_WaitAnyOnly,
       [](WGPURequestDeviceStatus, WGPUDevice device, WGPUStringView message, void* self, void* text) {
         static_cast<DawnDevice*>(self)->device_.reset(device);
         *static_cast<std::string*>(text) = from_dawn(message);
       },
       this, &why}));
  if (!device_) fail(ErrorKind::no_device, "Dawn could not open ", quote(wanted.name), ": ", why);
  wgpu.DeviceSetLoggingCallback(handle(), dawn_logging());
}

DawnDevice::~DawnDevice() { wgpu.DeviceDestroy(handle()); }

void DawnDevice::report(ErrorKind kind, const std::string& message) {
  std::lock_guard lock(mutex_);
  Error error(kind, "Dawn: " + without_context(message));
  if (kind != ErrorKind::device_lost) {
    errors_.emplace(std::this_thread::get_id(), error);
  } else if (!loss_) {
    loss_ = error;
  }
  any_error_ = true;
}

void DawnDevice::check() {
  if (!any_error_) return;
  std::lock_guard lock(mutex_);
  if (loss_) throw *loss_;
  auto own = errors_.extract(std::this_thread::get_id());
  any_error_ = !errors_.empty();
  if (own) throw own.mapped();
}

std::optional<std::string> DawnDevice::capture(WGPUErrorFilter filter, const std::function<void()>& work) {
  std::optional<std::string> error;
  wgpu.DevicePushErrorScope(handle(), filter);
  work();
  dawn_wait(wgpu.DevicePopErrorScope(
      handle(), {nullptr, WGPUCallbackMode_WaitAnyOnly,
                 [](WGPUPopErrorScopeStatus, WGPUErrorType type, WGPUStringView message, void* out, void*) {
                   if (type != WGPUErrorType_NoError)
                     *static_cast<decltype(error)*>(out) = from_dawn(message);
                 },
                 &error}));
  return error;
}

DawnPtr<WGPUShaderModule> DawnDevice::parse(std::string_view source) {
  WGPUShaderSourceWGSL wgsl{{nullptr, WGPUSType_ShaderSourceWGSL}, dawn_text(source)};
  WGPUShaderModuleDescriptor descriptor{&wgsl.chain};
  DawnPtr<WGPUShaderModule> module;
  auto message = capture(WGPUErrorFilter_Validation,
                         [&] { module.reset(wgpu.DeviceCreateShaderModule(handle(), &descriptor)); });
  check();
  if (!message) return module;

  Error error = compile_error(*message);
  dawn_wait(wgpu.ShaderModuleGetCompilationInfo(
      module.get(), {nullptr, WGPUCallbackMode_WaitAnyOnly,
                     [](WGPUCompilationInfoRequestStatus, const WGPUCompilationInfo* info, void* out, void*) {
                       if (!info) return;
                       for (const auto& m : std::span(info->messages, info->messageCount)) {
                         if (m.type != WGPUCompilationMessageType_Error) continue;
                         static_cast<Error*>(out)->line = m.lineNum;
                         static_cast<Error*>(out)->column = m.linePos;
                         return;
                       }
                     },
                     &error}));
  throw error;
}

DawnPtr<WGPUShaderModule> DawnDevice::module_for(const WgslProgram& program) {
  // Dawn would require the size of a driver that forbids it
  // (VUID-VkPipelineShaderStageCreateInfo-pNext-02755). Any other size it refuses before the driver sees it.
  if (adapter_.fixed_subgroup_size && program.subgroup_size == adapter_.min_subgroup_size) {
    parse(program.source);
    return parse(program.without_subgroup_size);
  }
  const std::optional<std::string>& rewritten = program.with_loop_initializers;
  try {
    return parse(rewritten ? *rewritten : program.source);
  } catch (const Error&) {
    if (rewritten) parse(program.source);  // for a message that quotes what the caller wrote
    throw;
  }
}

// Dawn destroys a dropped VkPipeline only once the next submission has finished, and a device that only
// compiles makes none. So it gets an empty one now and then, which also collects what the one before has
// released.
void DawnDevice::free_dropped_pipelines() {
  if (adapter_.backend != "vulkan" || ++compiles_ % kCompilesPerSubmission) return;
  DawnPtr<WGPUQueue> queue(wgpu.DeviceGetQueue(handle()));
  wgpu.QueueSubmit(queue.get(), 0, nullptr);
}

DawnPipeline DawnDevice::compile(const WgslProgram& program, std::vector<std::string>& blobs) {
  free_dropped_pipelines();
  BlobScope scope(blobs);
  DawnPtr<WGPUShaderModule> module = module_for(program);
  std::vector<std::vector<WGPUBindGroupLayoutEntry>> entries(
      program.slots.empty() ? 0 : program.slots.back().group + 1);
  for (const WgslProgram::Slot& slot : program.slots) {
    entries[slot.group].push_back({nullptr, slot.binding, WGPUShaderStage_Compute, 0, {nullptr, slot.type}});
  }
  std::vector<WGPUConstantEntry> constants;
  for (const auto& [key, value] : program.constants) constants.push_back({nullptr, dawn_text(key), value});

  DawnPipeline pipeline;
  auto create = [&] {
    std::vector<WGPUBindGroupLayout> groups;
    for (const auto& group : entries) {
      WGPUBindGroupLayoutDescriptor descriptor{nullptr, {}, group.size(), group.data()};
      groups.push_back(
          pipeline.groups.emplace_back(wgpu.DeviceCreateBindGroupLayout(handle(), &descriptor)).get());
    }
    WGPUPipelineLayoutDescriptor layout_descriptor{
        nullptr, {}, groups.size(), groups.data(), program.immediate_bytes};
    DawnPtr<WGPUPipelineLayout> layout(wgpu.DeviceCreatePipelineLayout(handle(), &layout_descriptor));
    WGPUComputePipelineDescriptor descriptor{
        nullptr,
        {},
        layout.get(),
        {nullptr, module.get(), dawn_text(program.entry), constants.size(), constants.data()}};
    pipeline.handle.reset(wgpu.DeviceCreateComputePipeline(handle(), &descriptor));
  };
  std::optional<std::string> invalid;
  auto internal =
      capture(WGPUErrorFilter_Internal, [&] { invalid = capture(WGPUErrorFilter_Validation, create); });
  check();
  if (internal || invalid) throw compile_error(internal ? *internal : *invalid);
  return pipeline;
}

}  // namespace gpulane::drivers
