#include "runtime/kernels/step.h"

#include "base/numbers.h"

namespace gpulane {
namespace {

using shader::Binding;
using shader::Space;

template <class... Parts>
[[noreturn]] void refuse(const Kernel& kernel, std::string_view name, const Parts&... parts) {
  fail(ErrorKind::argument, "The argument ", quote(name), " of the kernel ", quote(kernel.label), " ",
       parts..., ".");
}

std::string parameter_names(const Kernel& kernel) {
  std::vector<std::string> names;
  for (size_t i = 0; i < kernel.parameter_count(); ++i) names.push_back(name_of(kernel.parameter(i)));
  return quote_all(names);
}

// An array may have the layout of any variable on its binding.
const shader::Type& type_for(const Binding& binding, const shader::HostLayout& host) {
  if (binding.aliases.empty() || !shader::layout_mismatch(*binding.type, host)) return *binding.type;
  for (const Binding& alias : binding.aliases) {
    if (!shader::layout_mismatch(*alias.type, host)) return *alias.type;
  }
  return *binding.type;
}

struct Binder {
  const Kernel& kernel;
  const Queue& queue;
  uint64_t recorder;
  Placer& placer;

  template <class... Parts>
  [[noreturn]] void refuse(const Binding& binding, const Parts&... parts) const {
    gpulane::refuse(kernel, name_of(binding), parts...);
  }

  void check_size(const Binding& binding, uint64_t bytes) const {
    const Limits& limits = queue.adapter.limits;
    bool uniform = binding.space == Space::uniform;
    // MSL takes a buffer as a pointer, with no size.
    if (!uniform && kernel.compiled->source->language == engine::Language::msl) return;
    uint64_t limit = uniform ? limits.max_uniform_binding_bytes : limits.max_storage_binding_bytes;
    if (bytes <= limit) return;
    refuse(binding, "is ", bytes, " bytes, but the device's limit for a ", uniform ? "uniform" : "storage",
           " binding is ", limit, ". Bind views of it, one dispatch for each");
  }

  Slice buffer(const Binding& binding, const View& view) const {
    const shader::Type& type = *binding.type;
    const Slice& given = view.slice;
    if (const char* problem = ownership_problem(given, queue, recorder, binding.writable))
      refuse(binding, problem);
    if (binding.space == Space::immediate)
      refuse(binding, "is immediate data, which takes a value and not a buffer");
    shader::HostLayout host{*view.item, given.bytes, view.row_bytes};
    if (auto mismatch = shader::layout_mismatch(type_for(binding, host), host)) refuse(binding, *mismatch);

    uint64_t least = round_up(std::max(type.size, binding.viewed_bytes), 4);
    uint64_t bytes = type.runtime_sized() && given.bytes ? round_up(given.bytes, 4) : least;
    check_size(binding, bytes);
    if (given.bytes == 0) return placer.place_stand_in(least);
    if (bytes < least)
      refuse(binding, "holds ", given.bytes, " bytes, but ",
             binding.viewed_bytes ? "the shader's view of it" : quote(type.name), " needs at least ", least);

    const Limits& limits = queue.adapter.limits;
    uint32_t alignment =
        binding.space == Space::uniform ? limits.uniform_alignment_bytes : limits.storage_alignment_bytes;
    if (given.offset % alignment) {
      refuse(binding, "is a misaligned view: it starts at byte ", given.offset,
             ", but the device binds at multiples of ", alignment,
             " (multiples of 256 work on every device)");
    }
    if (bytes > given.bytes && !given.reaches_end()) {
      refuse(binding, "is a view of ", given.bytes,
             " bytes, but bindings are whole 4-byte words, so the kernel would reach past its end");
    }
    return given.at(given.offset, bytes);
  }

  std::vector<std::byte> pack(const Binding& binding, const shader::Value& value,
                              std::vector<shader::Patch>& patches) const {
    const shader::Type& type = *binding.type;
    if (binding.writable || type.runtime_sized() || type.size > kLargestValue) {
      refuse(binding, "must be a device buffer, as it is ", binding.writable ? "writable" : quote(type.name),
             ". Make one with upload() or zeros()", recorder ? ", or with the recorder's input()" : "");
    }
    std::vector<std::byte> bytes(round_up(type.size, 4));
    shader::pack(type, value, name_of(binding), std::span(bytes).first(type.size), patches);
    return bytes;
  }

  // WebGPU's rules, on every engine.
  void check_aliasing(const Step& step) const {
    const auto& bindings = kernel.signature().bindings;
    for (size_t i = 0; i < bindings.size(); ++i) {
      for (size_t j = 0; j < i; ++j) {
        const Slice &a = step.bindings[i], &b = step.bindings[j];
        if (a.memory() != b.memory() || !(bindings[i].writable || bindings[j].writable)) continue;
        if (bindings[i].writable != bindings[j].writable) {
          refuse(
              bindings[i], "is the same buffer as ", quote(name_of(bindings[j])),
              ", but one dispatch may not bind a buffer both read-only and writable, even through disjoint "
              "views. Use two buffers, or declare both read_write");
        }
        if (a.overlaps(b))
          refuse(bindings[i], "overlaps ", quote(name_of(bindings[j])), ", and both are writable");
      }
    }
  }

  void check_counts(const Extent& extent) const {
    const View& view = *extent.buffer;
    const shader::ItemType& item = *view.item;
    if (const char* problem = ownership_problem(view.slice, queue, recorder, false))
      gpulane::refuse(kernel, extent.name(), problem);
    if (!holds_words(view) || view.slice.bytes == 0 || view.slice.bytes > 12) {
      gpulane::refuse(kernel, extent.name(), "is a buffer of ",
                      view.slice.bytes / std::max<uint64_t>(item.size, 1), " ", item.name,
                      "; expected 1 to 3 uint32, at a multiple of 4 bytes");
    }
  }
};

}  // namespace

bool holds_words(const View& view) {
  const shader::ItemType& item = *view.item;
  return !item.structured && item.runs.size() == 1 && item.runs[0].scalar == shader::Scalar::u32 &&
         view.slice.offset % 4 == 0;
}

const char* ownership_problem(const Slice& slice, const Queue& queue, uint64_t recorder, bool write) {
  if (slice.storage) {
    if (slice.storage->queue.get() != &queue) return "is a buffer of another device";
    return write && slice.storage->read_only ? "is an attached buffer, which is read-only" : nullptr;
  }
  if (slice.port.recorder == recorder) return nullptr;
  return recorder ? "belongs to another recorder"
                  : "belongs to a recorder, so only its dispatches can use it";
}

Step make_step(const Call& call, const Queue& queue, uint64_t recorder, Placer& placer) {
  const Kernel& kernel = *call.kernel;
  if (kernel.queue.get() != &queue)
    fail(ErrorKind::argument, "The kernel ", quote(kernel.label), " was compiled for another device.");
  Binder binder{kernel, queue, recorder, placer};
  Step step{call.kernel};
  step.bindings.reserve(kernel.signature().bindings.size());
  for (size_t i = 0; i < kernel.parameter_count(); ++i) {
    const Binding& binding = kernel.parameter(i);
    if (auto* view = std::get_if<View>(&call.arguments[i])) {
      step.bindings.push_back(binder.buffer(binding, *view));
      continue;
    }
    auto* value = std::get_if<shader::Value>(&call.arguments[i]);
    if (!value) binder.refuse(binding, "is missing. The kernel takes: ", parameter_names(kernel));
    std::vector<shader::Patch> patches;
    std::vector<std::byte> bytes = binder.pack(binding, *value, patches);
    if (binding.space != Space::immediate) {
      binder.check_size(binding, bytes.size());
      step.bindings.push_back(placer.place_value(std::move(bytes), std::move(patches)));
    } else if (patches.empty()) {
      step.immediate = std::move(bytes);
    } else {
      binder.refuse(binding,
                    "is immediate data, which is fixed when a graph is built. Put scalars in a uniform");
    }
  }
  binder.check_aliasing(step);
  if (call.extent.buffer) {
    binder.check_counts(call.extent);
  } else {
    step.workgroups = workgroups_for(kernel, call.extent.threads, call.extent.counts);
  }
  return step;
}

std::array<uint32_t, 3> most_workgroups(const Kernel& kernel) {
  std::array<uint32_t, 3> most = kernel.queue->adapter.limits.max_workgroup_count;
  for (size_t axis = 0; axis < 3; ++axis)
    most[axis] = std::min(most[axis], UINT32_MAX / kernel.signature().workgroup_size[axis]);
  return most;
}

std::array<uint32_t, 3> workgroups_for(const Kernel& kernel, bool threads, std::array<uint64_t, 3> counts) {
  std::array<uint32_t, 3> most = most_workgroups(kernel);
  std::array<uint32_t, 3> workgroups{};
  for (size_t axis = 0; axis < 3; ++axis) {
    uint64_t needed =
        threads ? divide_up(counts[axis], kernel.signature().workgroup_size[axis]) : counts[axis];
    if (needed > most[axis]) {
      bool by_device = most[axis] == kernel.queue->adapter.limits.max_workgroup_count[axis];
      fail(ErrorKind::argument, "The kernel ", quote(kernel.label), " is asked for ", needed,
           " workgroups along ", std::string(1, "xyz"[axis]),
           threads ? concat(" (", counts[axis], " threads)") : "",
           by_device ? ", but the device's limit is " : ", but threads have 32-bit ids, so its limit is ",
           most[axis], ". Spread them over two axes.");
    }
    workgroups[axis] = static_cast<uint32_t>(needed);
  }
  return workgroups;
}

void refuse_name(const Kernel& kernel, std::string_view name) {
  refuse(kernel, name, "is unknown. The kernel takes: ", parameter_names(kernel));
}

engine::Command lower(const Step& step, const Resolver& range_of) {
  if (!step.kernel && step.bindings.size() == 1) return engine::Clear{range_of(step.bindings[0])};
  if (!step.kernel) return engine::Copy{range_of(step.bindings[0]), range_of(step.bindings[1])};
  engine::Dispatch dispatch{step.kernel->compiled->pipeline.get(), {}, step.immediate, step.workgroups};
  if (step.indirect) dispatch.indirect = range_of(step.indirect);
  dispatch.bindings.reserve(step.bindings.size());
  for (const Slice& slice : step.bindings) dispatch.bindings.push_back(range_of(slice));
  return dispatch;
}

}  // namespace gpulane
