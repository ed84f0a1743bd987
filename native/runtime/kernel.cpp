#include "runtime/kernel.h"

#include <bit>

#include "runtime/reflection.h"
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

std::shared_ptr<const Kernel> KernelCache::get(KernelRequest request) {
  try {
    std::shared_ptr<Compiled> compiled = find_or_compile(reflect(*queue_, request));
    return std::make_shared<const Kernel>(Kernel{queue_, std::move(compiled), *request.label});
  } catch (const Error& error) {
    if (error.kind != ErrorKind::compile && error.kind != ErrorKind::unsupported) throw;
    std::string kernel = request.label ? "The kernel " + quote(*request.label) : "The kernel";
    const char* verdict = error.kind == ErrorKind::compile ? " did not compile: " : " cannot run here: ";
    throw Error(error.kind, concat(kernel, verdict, error.what()), error.line, error.column);
  }
}

std::shared_ptr<Compiled> KernelCache::find_or_compile(std::shared_ptr<const engine::Source> source) {
  shader::CacheKey key = key_of(queue_->engine(), *source);
  std::unique_lock lock(mutex_);
  while (!compiled_.wait_for(lock, kSlice, [&] { return !entries_[key].compiling; })) {
    lock.unlock();
    Deadline().check("a compile");
    lock.lock();
  }
  if (std::shared_ptr<Compiled> known = entries_[key].compiled.lock()) {
    ++stats_.memory_hits;
    keep(known);
    return known;
  }
  std::erase_if(entries_, [](const auto& e) { return !e.second.compiling && e.second.compiled.expired(); });
  Entry& entry = entries_[key];
  entry.compiling = true;
  lock.unlock();

  std::shared_ptr<Compiled> compiled;
  std::exception_ptr failure;
  try {
    compiled = compile(std::move(source), key);
  } catch (...) {
    failure = std::current_exception();
  }
  lock.lock();
  entry = {compiled, false};
  compiled_.notify_all();
  if (failure) std::rethrow_exception(failure);
  keep(compiled);
  return compiled;
}

std::shared_ptr<Compiled> KernelCache::compile(std::shared_ptr<const engine::Source> source,
                                               const shader::CacheKey& key) {
  Clock::time_point started = Clock::now();
  const std::optional<shader::CacheEntry> stored = disk.load(key);
  shader::CacheEntry entry = stored.value_or(shader::CacheEntry{});
  auto compiled = std::make_shared<Compiled>();
  compiled->source = source;
  compiled->pipeline = queue_->own(queue_->engine().compile(std::move(source), entry));
  if (entry != stored) disk.store(key, entry);

  std::lock_guard lock(mutex_);
  ++(stored ? stats_.disk_hits : stats_.misses);
  stats_.compile_s += seconds(Clock::now() - started);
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
