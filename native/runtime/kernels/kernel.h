// A compiled entry point, and the cache that compiles each one once.
#pragma once

#include <list>

#include "runtime/queue/side_thread.h"

namespace gpulane {

struct KernelRequest {
  engine::Language language = engine::Language::wgsl;
  std::string code;
  std::optional<std::string> entry;
  shader::Constants constants;
  std::optional<std::string> label;
  bool bounds_checks = true;
  std::array<uint32_t, 3> workgroup_size{};  // these two are for MSL
  uint64_t workgroup_memory_bytes = 0;
  bool reports_bounds = false;  // as in engine::Source
};

// Shared by every kernel made from the same request, whatever its label.
struct Compiled {
  std::shared_ptr<const engine::Source> source;
  Owned<engine::Pipeline> pipeline;
  std::atomic<bool> warmed = false;
};

struct Kernel {
  std::shared_ptr<Queue> queue;
  std::shared_ptr<Compiled> compiled;
  std::string label;

  const shader::Signature& signature() const { return compiled->source->signature; }
  // Its arguments are its bindings, in order, and then its immediate if it has one.
  size_t parameter_count() const { return signature().bindings.size() + signature().immediate.has_value(); }
  const shader::Binding& parameter(size_t index) const {
    return index < signature().bindings.size() ? signature().bindings[index] : *signature().immediate;
  }
};

// What a caller calls a binding: its name, else "(group, binding)".
std::string name_of(const shader::Binding& binding);

struct CacheStats {
  uint64_t memory_hits = 0;
  uint64_t disk_hits = 0;
  uint64_t misses = 0;
  uint64_t pipelines = 0;
  double compile_s = 0;
};

// Safe from any thread. Compiles run on threads of their own, so the wait for one can be interrupted.
class KernelCache : public std::enable_shared_from_this<KernelCache> {
 public:
  KernelCache(std::shared_ptr<Queue> queue, const std::string& folder, uint64_t max_bytes)
      : disk(folder, max_bytes), queue_(std::move(queue)) {}

  // A compile that outlasts the deadline goes on, and a later call finds it.
  std::shared_ptr<const Kernel> get(KernelRequest request, const Deadline& deadline = {});
  CacheStats stats();

  shader::DiskCache disk;

 private:
  struct Compile {
    std::shared_ptr<SideCall> call;
    std::shared_ptr<std::shared_ptr<Compiled>> result;
  };
  struct Entry {
    std::weak_ptr<Compiled> compiled;
    Compile under_way;
  };

  std::shared_ptr<Compiled> find_or_compile(std::shared_ptr<const engine::Source> source,
                                            const shader::CacheKey& key, const Deadline& deadline);
  std::shared_ptr<Compiled> compile(const EngineUse& use, std::shared_ptr<const engine::Source> source,
                                    const shader::CacheKey& key);
  void keep(const std::shared_ptr<Compiled>& compiled);

  const std::shared_ptr<Queue> queue_;
  std::mutex mutex_;
  std::map<shader::CacheKey, Entry> entries_;
  std::list<std::shared_ptr<Compiled>> recent_;  // kept although no kernel may use them; newest first
  CacheStats stats_;
};

}  // namespace gpulane
