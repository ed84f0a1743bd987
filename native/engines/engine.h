// The one interface between the runtime and a GPU API. An engine translates: the runtime has already
// validated and planned everything that it is given.
//
// Threads: the runtime makes one call at a time, except for those marked "any thread".
// Lifetimes: it destroys a resource only when the GPU is done with it, and all of them before the engine.
// Errors: out_of_memory leaves the engine usable; after device_lost only drain() and destructors run.
#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "drivers/adapter.h"
#include "shader/bounds_checks.h"
#include "shader/disk_cache.h"
#include "shader/signature.h"

namespace gpulane::engine {

// Counts submissions, from 1. They finish in order.
using Serial = uint64_t;

class Resource {
 public:
  Resource() = default;
  Resource(const Resource&) = delete;
  virtual ~Resource() = default;
};

enum class Memory {
  device,    // the fastest for kernels
  input,     // likewise, but the host rewrites it before each submission that uses it
  upload,    // the host writes it; the GPU copies from it, or binds it read-only
  download,  // the GPU copies into it; the host reads it
};

class Buffer : public Resource {
 public:
  uint64_t size = 0;          // a multiple of 16
  std::byte* host = nullptr;  // where the host may write while the GPU is not using it; set for upload memory
  bool readable = false;      // whether read() works; true for download memory
  bool zeroed = false;        // whether it starts as zeros

  // Follows writes through `host`, before the submission that uses them. Multiples of 4.
  virtual void flush(uint64_t /*offset*/, uint64_t /*bytes*/) {}
  // Any thread, once the GPU is done with it. Valid until the next submission that uses the buffer.
  virtual const std::byte* read() { return host; }
  // Writes ahead of the next submission, if the engine does its own staging. Multiples of copy_alignment.
  virtual bool write(uint64_t /*offset*/, std::span<const std::byte> /*data*/) { return false; }
};

enum class Language { wgsl, spirv, msl };

struct Source {
  Language language = Language::wgsl;
  std::string code;
  bool bounds_checks = true;
  shader::Signature signature;
  // The signature ends with shader::bounds_report(), which the engine is to add to the code.
  bool reports_bounds = false;
};

// MSL leaves to the host what WGSL and SPIR-V say in the shader.
struct MslRequest {
  std::string_view code;
  std::optional<std::string> entry;
  shader::Constants constants;
  std::array<uint32_t, 3> workgroup_size{};
  uint64_t workgroup_memory_bytes = 0;  // of its threadgroup argument
};

struct PipelineResources {
  std::optional<uint32_t> max_threads;
  std::optional<uint32_t> execution_width;
  std::optional<uint64_t> workgroup_memory_bytes;
  std::map<std::string, double> statistics;  // by the driver's own names
};

class Pipeline : public Resource {
 public:
  // Any thread. SPIR-V words, or MSL text.
  virtual std::string native_code() = 0;
  // Any thread. What the driver says, if anything.
  virtual PipelineResources resources() { return {}; }
  // What its bounds reports refer to.
  virtual std::span<const shader::CheckedIndex> checked_indices() const { return {}; }
};

struct Range {
  Buffer* buffer = nullptr;
  uint64_t offset = 0;
  uint64_t size = 0;
  auto operator<=>(const Range&) const = default;
};

struct Dispatch {
  Pipeline* pipeline = nullptr;
  std::vector<Range> bindings;  // in the order of the signature's
  std::vector<std::byte> immediate;
  std::array<uint32_t, 3> workgroups{};
  Range indirect;  // if it has a buffer, three u32 there replace `workgroups`
};
struct Copy {  // in multiples of copy_alignment
  Range from;
  Buffer* to = nullptr;
  uint64_t offset = 0;
};
struct Clear {  // in multiples of 4
  Range range;
};
// What comes after sees all that came before. Each program also sees all of the ones before it.
struct Barrier {
  bool asked = false;  // by the caller, whether or not there is a hazard
};
// A pair times the commands between them, which start and end with a dispatch. Pairs do not nest.
struct BeginTimer {
  bool exact = true;  // false for a program's only timer, if it may take in the copies around it to save time
};
struct EndTimer {};
using Command = std::variant<Dispatch, Copy, Clear, Barrier, BeginTimer, EndTimer>;

struct Interval {
  double start_s = 0;  // since the program's first timer began
  double duration_s = 0;
};

class Program : public Resource {
 public:
  // One for each timer, once a timed submission has finished.
  virtual std::vector<Interval> times() = 0;
};

class Engine {
 public:
  Engine() = default;
  Engine(const Engine&) = delete;
  virtual ~Engine() = default;

  std::string name;
  Adapter adapter;
  bool reports_bounds = false;  // whether it can compile a Source that does
  std::vector<Language> languages;
  uint32_t copy_alignment = 1;
  bool controls_barriers = true;  // false if the API adds its own, whatever the commands say
  bool cheap_timers = true;       // false if timers add much to a small submission
  std::string cache_identity;     // the compiler, the device, the driver and the features

  // `size` is a positive multiple of 16.
  virtual std::unique_ptr<Buffer> create_buffer(uint64_t size, Memory memory) = 0;

  // Any thread. Throws the compiler's error for the module, if it has one.
  virtual void check_wgsl(std::string_view source) = 0;
  // Any thread, and only if `languages` has MSL, which only Metal itself can reflect.
  virtual shader::Signature reflect_msl(const MslRequest&) { return {}; }
  // Any thread. `cached` is empty or what an earlier process left in it; leave it as the next should find it.
  virtual std::unique_ptr<Pipeline> compile(std::shared_ptr<const Source> source,
                                            shader::CacheEntry& cached) = 0;

  // A program is never submitted while it is still running. `once`: it is submitted one time only.
  virtual std::unique_ptr<Program> record(std::span<const Command> commands, bool once) = 0;
  // Does not wait. Timers run only if `timed`, which needs the timestamp-query feature.
  virtual Serial submit(Program& program, bool timed) = 0;

  // Any thread. The last serial that has finished, after waiting up to `timeout` for `serial`.
  virtual Serial wait(Serial serial, std::chrono::nanoseconds timeout) = 0;
  // Returns once the GPU uses no resource, even on a lost device.
  virtual void drain() noexcept = 0;

  // What the engine has taken from the driver, where it knows.
  virtual std::optional<uint64_t> reserved_bytes() { return std::nullopt; }
};

// Switches that force, on any driver, the paths that discrete GPUs take.
struct DebugOptions {
  bool staging = false;      // device memory is never host-visible
  bool noncoherent = false;  // download memory needs invalidating
  bool align256 = false;     // bindings need offsets at multiples of 256
  bool uncached = false;     // the host writes device memory but never reads it, as with resizable BAR
};

// Each throws an unsupported error where the platform or the driver lacks something.
std::unique_ptr<Engine> open_dawn(const Adapter& adapter);
std::unique_ptr<Engine> open_vulkan(const Adapter& adapter, const DebugOptions& debug);
std::unique_ptr<Engine> open_metal(const Adapter& adapter);

}  // namespace gpulane::engine
