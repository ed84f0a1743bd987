// The one interface between the runtime and a GPU API. An engine translates: the runtime has already
// validated and planned everything that it is given.
//
// Threads: submit() is called by one thread at a time. Every other call may come from any thread at any
// moment, so an engine holds no lock of its own while it does something slow.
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
  input,     // like device memory, but the host rewrites it before each submission that uses it
  output,    // kernels write a little to it, and it is best if the host can read that with no copy
  values,    // the host writes it; kernels read it
  upload,    // the host writes it; the GPU copies from it
  download,  // the GPU copies into it; the host reads it
};

class Buffer : public Resource {
 public:
  uint64_t size = 0;  // a multiple of 16
  // Where the host may write while the GPU is not using the buffer. Values and upload memory always have it.
  // A submission that uses the buffer may change the address. Only one unfinished submission may use upload
  // or download memory.
  std::byte* host = nullptr;
  bool readable = false;  // whether read() works; true for download memory
  bool zeroed = false;    // whether it starts as zeros

  // Says that the host has written the first `bytes` of input or values memory. A multiple of 4.
  virtual void mark_written(uint64_t /*bytes*/) {}
  // The contents, once the GPU is done with the buffer. Valid until the next submission that uses it.
  virtual const std::byte* read() { return host; }
  // Where other processes ask for it, if it is shared.
  virtual std::string shared_address() const { return {}; }
};

// What a holder of shared memory has sent, or nothing for new memory. The descriptors stay the caller's.
struct Sharing {
  std::string message;
  int memory = -1;
  int listener = -1;

  bool received() const { return memory >= 0; }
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
  // SPIR-V words, or MSL text.
  virtual std::string native_code() = 0;
  // What the driver says, if anything.
  virtual PipelineResources resources() { return {}; }
  // What its bounds reports refer to.
  virtual std::span<const shader::CheckedIndex> checked_indices() const { return {}; }
};

struct Range {
  Buffer* buffer = nullptr;
  uint64_t offset = 0;
  uint64_t size = 0;
  // The number of the graph parameter that this range belongs to, which Program::rebind() may replace, or 0.
  uint32_t parameter = 0;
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
  Range to;  // of the same size; it may be in the same buffer, but does not overlap
};
struct Clear {  // in multiples of 4
  Range range;
};
// What comes after sees all that came before. Each program also sees all of the ones before it.
struct Barrier {
  bool asked = false;  // true if the caller asked for it, even where there is no hazard
};
// A pair times the commands between them. Pairs do not nest.
struct BeginTimer {
  // If false, and this is the program's only timer, the engine may time the whole program, copies included.
  bool exact = true;
};
struct EndTimer {};
using Command = std::variant<Dispatch, Copy, Clear, Barrier, BeginTimer, EndTimer>;

struct Interval {
  double start_s = 0;  // since the program's first timer began
  double duration_s = 0;
};

// Recorded commands. These calls are made only while the GPU is not running it, and none of them blocks.
class Program : public Resource {
 public:
  // Makes it a program for `commands`, if that is quicker than recording a new one; else returns false. They
  // have the same timers and dispatches as before, but for the buffers of parameters. From then on it is
  // submitted only as `timed` says. After an exception it can only be destroyed.
  virtual bool rebind(std::span<const Command>, bool /*timed*/) { return false; }
  // Whether the GPU wrote the mark that ends its last submission. After a reset, the kernel reports work as
  // finished that never ran, and most drivers pass that on.
  virtual bool ran_to_end() = 0;
  // Replaces `intervals` with one for each timer, if its last submission was timed.
  virtual void read_timers(std::vector<Interval>& intervals) = 0;
};

class Engine {
 public:
  Engine() = default;
  Engine(const Engine&) = delete;
  virtual ~Engine() = default;

  std::string name;
  Adapter adapter;
  bool reports_bounds = false;  // whether it can compile a Source that has reports_bounds
  std::vector<Language> languages;
  uint32_t copy_alignment = 1;
  bool controls_barriers = true;      // false if the API adds its own, whatever the commands say
  bool tracks_whole_buffers = false;  // true if a command may not both read and write one buffer
  bool encodes_each_time = true;      // false if submit() takes no longer for a long program
  bool free_timers = false;           // true if timers add nothing to a submission
  bool executes = true;        // false if the driver is known to run nothing, so ran_to_end() is not asked
  std::string cache_identity;  // the compiler, the device, the driver and the features

  // `size` is a positive multiple of 16.
  virtual std::unique_ptr<Buffer> create_buffer(uint64_t size, Memory memory) = 0;
  // Device memory that processes share. Null if this engine or platform has none.
  virtual std::unique_ptr<Buffer> create_shared_buffer(uint64_t /*size*/, const Sharing&) { return nullptr; }

  // Throws the compiler's error for the module, if it has one.
  virtual void check_wgsl(std::string_view source) = 0;
  // Called only if `languages` has MSL, which only Metal itself can reflect.
  virtual shader::Signature reflect_msl(const MslRequest&) { return {}; }
  // `cached` is this kernel's entry in the disk cache, empty on a miss. The caller saves what is left in it.
  virtual std::unique_ptr<Pipeline> compile(std::shared_ptr<const Source> source,
                                            shader::CacheEntry& cached) = 0;

  // A program is never submitted while it is still running. `once`: it is submitted one time only.
  virtual std::unique_ptr<Program> record(std::span<const Command> commands, bool once) = 0;
  // Does not wait, as the runtime keeps few submissions in the driver. Timers run only if `timed`, which
  // needs the timestamp-query feature.
  virtual Serial submit(Program& program, bool timed) = 0;

  // The last serial that has finished, after waiting up to `timeout` for `serial`.
  virtual Serial wait(Serial serial, std::chrono::nanoseconds timeout) = 0;
  // Returns once the GPU uses no resource, even on a lost device.
  virtual void drain() noexcept = 0;

  // Gives the driver back what the engine keeps only to make the next call quicker.
  virtual void trim() noexcept {}
  // What the engine has taken from the driver, where it knows.
  virtual std::optional<uint64_t> reserved_bytes() { return std::nullopt; }
};

// The switches of GPULANE_DEBUG. All but the last force, on any driver, the paths that discrete GPUs take.
struct DebugOptions {
  bool staging = false;      // device memory is never host-visible
  bool noncoherent = false;  // download memory needs invalidating
  bool align256 = false;     // bindings need offsets at multiples of 256
  bool uncached = false;     // the host writes device memory but never reads it, as with resizable BAR
  bool unexecuted = false;   // the driver runs nothing, and that is not taken for a reset
};

// Each throws an unsupported error where the platform or the driver lacks something.
std::unique_ptr<Engine> open_dawn(const Adapter& adapter);
std::unique_ptr<Engine> open_vulkan(const Adapter& adapter, const DebugOptions& debug);
std::unique_ptr<Engine> open_metal(const Adapter& adapter);

}  // namespace gpulane::engine
