#include "bindings/discover_rows.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <array>

#include "base/process.h"

namespace gpulane::bindings {
namespace {

using namespace discover;

nb::object or_none(std::string_view text) { return text.empty() ? nb::none() : nb::object(to_str(text)); }

nb::object to_set(const std::vector<std::string>& names) {
  return nb::steal(PyFrozenSet_New(to_tuple(names, to_str).ptr()));
}

nb::tuple to_numbers(const std::vector<uint32_t>& numbers) {
  return to_tuple(numbers, [](uint32_t number) { return nb::int_(number); });
}

nb::tuple to_pairs(const Variables& variables) {
  return to_tuple(variables,
                  [](const auto& entry) { return nb::make_tuple(entry.first, to_str(entry.second)); });
}

nb::tuple gpu_row(const MergedGpu& gpu) {
  return nb::make_tuple(to_str(gpu.id), to_str(gpu.name), gpu.vendor, gpu.family, nb::none(), nb::none(),
                        to_set(gpu.capabilities), or_none(gpu.architecture), gpu.integrated,
                        or_none(gpu.identity.pci_address), or_none(gpu.driver_version),
                        or_none(gpu.api_version), gpu.numa_node, to_tuple(gpu.sources, to_str),
                        to_pairs(gpu.env_by_uuid), to_tuple(gpu.identity.uuids, to_str), gpu.identity.luid,
                        gpu.env_by_index ? nb::object(to_pairs(*gpu.env_by_index)) : nb::none(), gpu.index,
                        gpu.cpu_affinity.empty() ? nb::none() : nb::object(to_numbers(gpu.cpu_affinity)),
                        to_str(gpu.memory_pool));
}

// Makes instances of a dataclass that has slots, without calling it.
template <size_t kFields>
class RecordMaker {
 public:
  explicit RecordMaker(nb::object type) : type_(std::move(type)) {
    nb::object names = type_.attr("__slots__");
    if (nb::len(names) != kFields)
      fail(ErrorKind::unsupported, "gpulane's files are from different releases.");
    for (size_t i = 0; i < kFields; ++i) slots_[i] = nb::getattr(type_, names[i]);
    set_ = reinterpret_cast<descrsetfunc>(PyType_GetSlot(Py_TYPE(slots_[0].ptr()), Py_tp_descr_set));
  }

  nb::object operator()(const std::array<nb::object, kFields>& values) const {
    nb::object record = nb::steal(PyType_GenericAlloc(reinterpret_cast<PyTypeObject*>(type_.ptr()), 0));
    if (!record.is_valid()) throw nb::python_error();
    for (size_t i = 0; i < kFields; ++i) {
      if (set_(slots_[i].ptr(), record.ptr(), values[i].ptr()) != 0) throw nb::python_error();
    }
    return record;
  }

 private:
  nb::object type_;
  std::array<nb::object, kFields> slots_;
  descrsetfunc set_;
};

struct UsageMakers {
  RecordMaker<7> usage{package_attr("_discovery.records", "GpuUsage")};
  RecordMaker<2> process{package_attr("_discovery.records", "GpuProcess")};
};

// The GIL guards it. It is never freed, since it would outlive the interpreter.
const UsageMakers& usage_makers() {
  static const UsageMakers* makers = nullptr;
  if (!makers) makers = std::make_unique<UsageMakers>().release();
  return *makers;
}

template <class Figures, class Convert>
nb::dict by_id(const nb::tuple& ids, const std::vector<Figures>& figures, Convert convert) {
  nb::dict result;
  for (size_t i = 0; i < figures.size(); ++i) result[ids[i]] = convert(figures[i]);
  return result;
}

// The last figures of free memory, and the same as Python objects.
struct LastFreeMemory {
  nb::tuple ids;
  std::vector<Bytes> figures;
  nb::dict by_id;
};

}  // namespace

// The GIL guards the last one. A copy is returned, since any allocation may run other Python code.
Converted converted(const std::shared_ptr<const Inventory>& inventory) {
  Converted& last = per_process<Converted>();
  if (last.inventory == inventory) return last;
  Converted fresh{inventory, to_tuple(inventory->gpus, gpu_row)};
  fresh.ids = to_tuple(inventory->gpus, [](const MergedGpu& gpu) { return to_str(gpu.id); });
  fresh.links = to_tuple(inventory->links, [&](const GpuLink& entry) {
    const Link& link = entry.link;
    return nb::make_tuple(nb::make_tuple(fresh.ids[entry.first], fresh.ids[entry.second]), link.kind,
                          or_none(link.path), link.count, link.bytes_per_s);
  });
  return last = fresh;
}

nb::tuple reading_row(const Reading& reading) {
  static constexpr const char* kHealths[] = {"", "ok", "degraded", "failed"};
  static constexpr const char* kModes[] = {"", "default", "exclusive_process", "prohibited"};
  const auto& [memory, condition, load, why] = reading;
  bool in_pool = memory.pool_total.has_value();
  return nb::make_tuple(
      memory.total, memory.free, in_pool ? memory.pool_total : memory.total,
      in_pool ? memory.pool_free : memory.free, or_none(kHealths[static_cast<size_t>(condition.health)]),
      or_none(condition.detail), or_none(condition.remedy),
      or_none(kModes[static_cast<size_t>(condition.compute_mode)]), to_numbers(condition.holders),
      why ? nb::object(nb::make_tuple(to_str(why.reason), why.cause, or_none(why.remedy))) : nb::none());
}

nb::tuple driver_row(const DriverStatus& status) {
  return nb::make_tuple(status.name, status.state, or_none(status.version), or_none(status.detail),
                        or_none(status.remedy));
}

nb::tuple system_row(const System& system) {
  const auto& [memory, cpu] = system;
  return nb::make_tuple(
      memory.total, memory.available, memory.free_swap,
      nb::make_tuple(or_none(cpu.name), cpu.packages, cpu.physical_cores, cpu.logical_cores,
                     cpu.performance_cores, cpu.efficiency_cores, cpu.usable_cores, to_set(cpu.features)));
}

nb::object to_usage(const Load& load) {
  const UsageMakers& make = usage_makers();
  const auto& [memory, activity] = load;
  Bytes used = memory.total && memory.free ? Bytes(less_or_zero(*memory.total, *memory.free)) : std::nullopt;
  nb::object processes = nb::none();
  if (activity.processes) {
    processes = to_tuple(*activity.processes, [&](const Process& process) {
      return make.process({nb::cast(process.pid), nb::cast(process.used_bytes)});
    });
  }
  return make.usage({nb::cast(used), nb::cast(memory.total), nb::cast(activity.utilization),
                     nb::cast(activity.temperature_c), nb::cast(activity.power_w),
                     nb::cast(activity.power_limit_w), std::move(processes)});
}

// Most readings equal the one before, and to copy a dict is quicker than to fill one. The GIL guards the
// last.
nb::dict free_memory_by_id(Sample<Bytes> sample) {
  LastFreeMemory& last = per_process<LastFreeMemory>();
  nb::tuple ids = converted(sample.inventory).ids;
  nb::dict figures = last.by_id;
  if (!last.ids.is(ids) || last.figures != sample.figures) {
    figures = by_id(ids, sample.figures, [](Bytes free) { return nb::cast(free); });
    last = {ids, std::move(sample.figures), figures};
  }
  auto copy = nb::steal<nb::dict>(PyDict_Copy(figures.ptr()));
  if (!copy.is_valid()) throw nb::python_error();
  return copy;
}

nb::dict usage_by_id(const Sample<Load>& sample) {
  return by_id(converted(sample.inventory).ids, sample.figures, to_usage);
}

}  // namespace gpulane::bindings
