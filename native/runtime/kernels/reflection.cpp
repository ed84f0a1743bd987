#include "runtime/kernels/reflection.h"

#include "shader/spirv.h"
#include "shader/wgsl.h"

namespace gpulane {
namespace {

using engine::Language;

shader::Signature signature_of(Queue& queue, const KernelRequest& request) {
  if (request.language == Language::msl) {
    return on_side_thread(queue, [request](const EngineUse& use) {
      return use.engine().reflect_msl({request.code, request.entry, request.constants, request.workgroup_size,
                                       request.workgroup_memory_bytes});
    });
  }
  if (request.language == Language::spirv) {
    return shader::reflect_spirv(shader::spirv_words(request.code), request.entry, request.constants)
        .signature;
  }
  try {
    return shader::reflect_wgsl(request.code, request.entry, request.constants);
  } catch (const Error&) {
    shader::check_wgsl_limits(request.code);
    // If the module is not valid, Tint says it better.
    auto check = [code = request.code](const EngineUse& use) { use.engine().check_wgsl(code); };
    SideCall::start(queue.shared_from_this(), std::move(check))->wait(queue);
    throw;
  }
}

void check_limits(const engine::Source& source, const Limits& limits) {
  const shader::Signature& signature = source.signature;
  auto at_most = [](uint64_t needed, uint64_t limit, std::string_view what) {
    if (needed > limit)
      fail(ErrorKind::compile, "it needs ", needed, " ", what, ", but the device's limit is ", limit, ".");
  };
  uint64_t threads = 1, uniforms = 0;
  for (size_t axis = 0; axis < 3; ++axis) {
    uint32_t size = signature.workgroup_size[axis];
    if (size == 0) fail(ErrorKind::compile, "its workgroup size must be at least 1 along each axis.");
    at_most(size, limits.max_workgroup_size[axis],
            concat("threads in a workgroup along ", std::string(1, "xyz"[axis])));
    threads *= size;
  }
  at_most(threads, limits.max_workgroup_threads, "threads in a workgroup");
  at_most(signature.workgroup_memory_bytes, limits.max_workgroup_memory_bytes, "bytes of workgroup memory");
  for (const shader::Binding& binding : signature.bindings) {
    uniforms += binding.space == shader::Space::uniform;
    bool report = source.reports_bounds && &binding == &signature.bindings.back();
    if (source.language == Language::wgsl && !report)
      at_most(uint64_t{binding.group} + 1, limits.max_bind_groups, "bind groups");
  }
  if (source.language == Language::msl) return;  // Metal's compiler has counted the buffers
  at_most(uniforms, limits.max_uniform_buffers, "uniform buffers");
  at_most(signature.bindings.size() - uniforms, limits.max_storage_buffers, "storage buffers");
  // Vulkan promises 128 bytes of push constants, which is more than WebGPU offers.
  uint64_t immediate_limit = source.language == Language::spirv ? 128 : limits.max_immediate_bytes;
  if (signature.immediate)
    at_most(signature.immediate->type->size, immediate_limit, "bytes of immediate data");
}

}  // namespace

std::shared_ptr<const engine::Source> reflect(const EngineUse& use, KernelRequest& request) {
  Queue& queue = use.queue;
  engine::Engine& engine = use.engine();
  if (!std::ranges::count(engine.languages, request.language)) {
    bool spirv = request.language == Language::spirv;
    fail(ErrorKind::unsupported, spirv ? "SPIR-V" : "MSL", " needs engine=\"", spirv ? "vulkan" : "metal",
         "\", but this device has the ", engine.name, " engine.");
  }
  shader::Signature signature = signature_of(queue, request);
  if (!request.label) request.label = signature.entry;
  if (request.reports_bounds) {
    if (!engine.reports_bounds) fail(ErrorKind::unsupported, "only the vulkan engine checks bounds.");
    signature.bindings.push_back(shader::bounds_report());
  }
  auto source = std::make_shared<const engine::Source>(
      engine::Source{request.language, std::move(request.code), request.bounds_checks, std::move(signature),
                     request.reports_bounds});
  check_limits(*source, queue.adapter.limits);
  if (source->signature.gathers_matrix_from_vec3 && queue.adapter.name.starts_with("llvmpipe")) {
    fail(ErrorKind::unsupported,
         "it loads a subgroup matrix from an array of vec3 of wider numbers, by columns (or by rows, for a "
         "right matrix), which crashes lavapipe's compiler. Keep it in an array of scalars, vec2 or vec4.");
  }
  return source;
}

}  // namespace gpulane
