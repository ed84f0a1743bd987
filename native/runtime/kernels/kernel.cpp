#include "runtime/kernels/kernel.h"

#include <bit>

#include "base/on_exit.h"
#include "engines/host_room.h"
#include "runtime/kernels/reflection.h"
#include "shader/packing.h"

namespace gpulane {
namespace {

constexpr size_t kMostRecent = 256;
constexpr size_t kMostRecentSourceBytes = 32 << 20;

// Raise it when an engine's sections, or the options that it gives a compiler, change.
constexpr std::string_view kEntryVersion = "2";

shader::CacheKey key_of(const engine::Engine& engine, const engine::Source& source) {
  const shader::Signature& signature = source.signature;
  const Adapter& adapter = engine.adapter;
  std::string options = concat(static_cast<int>(source.language), " ", int{source.bounds_checks}, " ",
                               signature.workgroup_memory_bytes);
  if (source.reports_bounds) options += " reports bounds";
  for (uint32_t size : signature.workgroup_size) options += concat(" ", size);
  for (const shader::Override& constant : signature.overrides)
    options += constant.value ? concat(" ", std::bit_cast<uint64_t>(shader::to_double(*constant.value)), ":",
                                       shader::constant_bits(constant))
                              : " -";
  std::string device =
      concat(adapter.name, " ", adapter.vendor_id, " ", adapter.device_id, " ", adapter.driver);
  for (const std::string& feature : adapter.features) device += " " + feature;
  return shader::cache_key(
      {kEntryVersion, engine.name, engine.cache_identity, device, options, signature.entry, source.code});
}

}  // namespace

std::string name_of(const shader::Binding& binding) {
  if (!binding.name.empty()) return binding.name;
  if (binding.space == shader::Space::immediate) return "push_constants";
  return concat("(", binding.group, ", ", binding.binding, ")");
}

std::shared_ptr<const Kernel> KernelCache::get(KernelRequest request, const Deadline& deadline) {
  try {
    auto [source, key] = queue_->use([&](const EngineUse& use) {
      std::shared_ptr<const engine::Source> source = reflect(use, request);
      return std::pair(source, key_of(use.engine(), *source));
    });
    std::shared_ptr<Compiled> compiled = find_or_compile(std::move(source), key, deadline);
    return std::make_shared<const Kernel>(Kernel{queue_, std::move(compiled), *request.label});
  } catch (const Error& error) {
    if (error.kind != ErrorKind::compile && error.kind != ErrorKind::unsupported) throw;
    std::string kernel = request.label ? "The kernel " + quote(*request.label) : "The kernel";
    const char* verdict = error.kind == ErrorKind::compile ? " did not compile: " : " cannot run here: ";
    throw Error(error.kind, concat(kernel, verdict, error.what()), error.line, error.column);
  }
}

std::shared_ptr<Compiled> KernelCache::find_or_compile(std::shared_ptr<const engine::Source> source,
                                                       const shader::CacheKey& key,
                                                       const Deadline& deadline) {
  std::unique_lock lock(mutex_);
  if (!entries_.contains(key))
    std::erase_if(entries_,
                  [](const auto& e) { return !e.second.under_way.call && e.second.compiled.expired(); });
  Entry& entry = entries_[key];
  if (std::shared_ptr<Compiled> known = entry.compiled.lock()) {
    ++stats_.memory_hits;
    keep(known);
    return known;
  }
  bool joins = entry.under_way.call != nullptr;
  if (!joins) {
    auto result = std::make_shared<std::shared_ptr<Compiled>>();
    auto work = [self = shared_from_this(), source, key, result](const EngineUse& use) {
      *result = self->compile(use, source, key);
    };
    entry.under_way = {SideCall::start(queue_->shared_from_this(), std::move(work)), result};
  }
  Compile awaited = entry.under_way;
  lock.unlock();
  awaited.call->wait(*queue_, deadline);
  lock.lock();
  stats_.memory_hits += joins;
  return *awaited.result;
}

std::shared_ptr<Compiled> KernelCache::compile(const EngineUse& use,
                                               std::shared_ptr<const engine::Source> source,
                                               const shader::CacheKey& key) {
  OnExit done{[&] {
    std::lock_guard lock(mutex_);
    entries_[key].under_way = {};
  }};
  Clock::time_point started = Clock::now();
  engine::check_room_for_pipeline(queue_->adapter);
  const std::optional<shader::CacheEntry> stored = disk.load(key);
  shader::CacheEntry entry = stored.value_or(shader::CacheEntry{});
  auto compiled = std::make_shared<Compiled>();
  compiled->source = source;
  compiled->pipeline = use.own(use.engine().compile(std::move(source), entry));
  if (entry != stored) disk.store(key, entry);

  std::lock_guard lock(mutex_);
  ++(stored ? stats_.disk_hits : stats_.misses);
  stats_.compile_s += seconds(Clock::now() - started);
  entries_[key].compiled = compiled;
  keep(compiled);
  return compiled;
}

void KernelCache::keep(const std::shared_ptr<Compiled>& compiled) {
  recent_.remove(compiled);
  recent_.push_front(compiled);
  size_t count = 0, bytes = 0;
  recent_.remove_if([&](const auto& kept) {
    return ++count > kMostRecent || (bytes += kept->source->code.size()) > kMostRecentSourceBytes;
  });
}

CacheStats KernelCache::stats() {
  std::lock_guard lock(mutex_);
  stats_.pipelines =
      std::ranges::count_if(entries_, [](const auto& e) { return !e.second.compiled.expired(); });
  return stats_;
}

}  // namespace gpulane
