#include "discover/wire.h"

#include <cstring>
#include <type_traits>

namespace gpulane::discover {
namespace {

constexpr std::string_view kMark = "\x01gpulane probe\x02";

// Walks a value in one order for both directions.
struct Archive {
  bool reading;
  std::string_view in;
  std::string out;
  bool ok = true;

  template <class... Values>
  void operator()(Values&... values) {
    (visit(values), ...);
  }

  void raw(void* data, size_t size) {
    if (!reading) {
      out.append(static_cast<const char*>(data), size);
    } else if ((ok = ok && size <= in.size())) {
      std::memcpy(data, in.data(), size);
      in.remove_prefix(size);
    }
  }

  template <class Container>
  void length(Container& items) {
    size_t size = items.size();
    visit(size);
    if (reading && (ok = ok && size <= in.size())) items.resize(size);
  }

  template <class T>
    requires std::is_scalar_v<T>
  void visit(T& value) {
    raw(&value, sizeof value);
  }

  void visit(std::string& text) {
    length(text);
    raw(text.data(), text.size());
  }

  template <class T>
  void visit(std::optional<T>& value) {
    bool known = value.has_value();
    T content = value.value_or(T{});
    (*this)(known, content);
    if (known) value = content;
  }

  template <class T>
  void visit(std::vector<T>& items) {
    length(items);
    for (T& item : items) visit(item);
  }

  void visit(Gpu& g) {
    (*this)(g.id, g.name, g.vendor, g.family, g.architecture, g.driver_version, g.api_version);
    (*this)(g.capabilities, g.sources, g.integrated, g.numa_node, g.device_id);
    (*this)(g.identity.uuids, g.identity.luid, g.identity.pci_address);
    (*this)(g.exclusion.cause, g.exclusion.reason, g.exclusion.remedy);
    (*this)(g.memory.total, g.memory.free, g.memory.pool_total, g.memory.pool_free, g.memory.lost,
            g.memory.failed);
    (*this)(g.condition, g.activity, g.sharing, g.selectors, g.parent_id);
    (*this)(g.memory_pool, g.cpu_affinity, g.pci_ancestors, g.driver_index, g.peers);
    (*this)(g.partition, g.layered, g.supplement, g.soc, g.on_bus_only, g.expected_from);
  }

  void visit(Condition& c) {
    (*this)(c.health, c.compute_mode, c.lost, c.detail, c.remedy, c.holders, c.layout);
  }
  void visit(Activity& a) {
    (*this)(a.utilization, a.temperature_c, a.power_w, a.power_limit_w, a.processes);
  }
  void visit(Process& p) { (*this)(p.pid, p.used_bytes); }
  void visit(Peer& p) { (*this)(p.driver_index, p.link.kind, p.link.path, p.link.count, p.link.bytes_per_s); }

  void visit(ProbeResult& r) {
    (*this)(r.status.state, r.status.version, r.status.detail, r.status.remedy, r.gpus);
  }
};

}  // namespace

std::string encode(ProbeResult result) {
  Archive archive{.reading = false, .out = std::string(kMark)};
  archive(result);
  return archive.out;
}

std::optional<ProbeResult> decode(std::string_view bytes) {
  size_t start = bytes.find(kMark);
  if (start == bytes.npos) return {};
  Archive archive{.reading = true, .in = bytes.substr(start + kMark.size())};
  ProbeResult result;
  archive(result);
  if (!archive.ok) return {};
  return result;
}

}  // namespace gpulane::discover
