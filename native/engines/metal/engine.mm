#include "base/error.h"
#include "engines/metal/buffer.h"
#include "engines/metal/pipeline.h"
#include "engines/metal/program.h"

namespace gpulane::engine {
namespace metal {
namespace {

using drivers::with_pool;

class MetalEngine final : public Engine {
 public:
  MetalEngine(const Adapter& wanted, id<MTLDevice> device)
      : objects_(std::in_place, device), compiler_(wanted) {
    name = "metal";
    // Dawn's features and limits, since Dawn compiles for it. Times need no counters, so every GPU has them.
    adapter = wanted;
    if (!adapter.has("timestamp-query")) adapter.features.push_back("timestamp-query");
    std::sort(adapter.features.begin(), adapter.features.end());
    // Dawn stops short of 4 GiB, as WGSL's sizes are 32 bits. That limits only what a WGSL kernel may bind.
    adapter.limits.max_buffer_bytes = [device maxBufferLength];
    languages = {Language::wgsl, Language::msl};
    copy_alignment = 4;
    free_timers = true;  // every command buffer has its times
    // Tint's workarounds and its math mode follow the GPU and the version of macOS.
    cache_identity = concat(drivers::dawn_identity(), " ", adapter.name, " ", adapter.driver);
  }

  ~MetalEngine() override {
    @autoreleasepool {
      objects_.reset();
    }
  }

  std::unique_ptr<Buffer> create_buffer(uint64_t size, Memory memory) override {
    return with_pool([&] { return std::make_unique<MetalBuffer>(objects_->device, size, memory); });
  }

  void check_wgsl(std::string_view source) override { compiler_.check(source); }

  shader::Signature reflect_msl(const MslRequest& request) override {
    shader::Signature signature = with_pool([&] { return objects_->kernels.get(request)->signature; });
    signature.workgroup_size = request.workgroup_size;
    signature.workgroup_memory_bytes = request.workgroup_memory_bytes;
    return signature;
  }

  std::unique_ptr<Pipeline> compile(std::shared_ptr<const Source> source,
                                    shader::CacheEntry& cached) override {
    return with_pool([&] {
      id<MTLDevice> device = objects_->device;
      return source->language == Language::msl
                 ? std::make_unique<MetalPipeline>(device, objects_->kernels, *source)
                 : std::make_unique<MetalPipeline>(device, compiler_, *source, cached);
    });
  }

  std::unique_ptr<Program> record(std::span<const Command> commands, bool) override {
    return std::make_unique<MetalProgram>(commands);
  }

  Serial submit(Program& program, bool timed) override {
    return with_pool([&] { return static_cast<MetalProgram&>(program).submit(objects_->queue, timed); });
  }

  Serial wait(Serial serial, std::chrono::nanoseconds timeout) override {
    return objects_->queue.wait(serial, timeout);
  }

  void drain() noexcept override { objects_->queue.drain(); }

 private:
  struct Objects {
    explicit Objects(id<MTLDevice> device) : device(device), queue(device), kernels(device) {}

    id<MTLDevice> device;
    Queue queue;
    MslKernels kernels;
  };

  std::optional<Objects> objects_;  // so that they can be released inside a pool
  drivers::WgslCompiler compiler_;
};

}  // namespace
}  // namespace metal

std::unique_ptr<Engine> open_metal(const Adapter& adapter) {
  if (adapter.backend != "metal") {
    fail(ErrorKind::unsupported, "The metal engine cannot open ", quote(adapter.name), ", which is a ",
         adapter.backend, " adapter.");
  }
  // Dawn only compiles, so of several of one name any may go with this adapter, as long as each has its own.
  std::vector<uint64_t> ids = drivers::registry_ids_of(adapter.name, drivers::metal_devices());
  if (adapter.twin >= ids.size())
    fail(ErrorKind::no_device, "Metal no longer lists ", quote(adapter.name), ".");
  Adapter chosen = adapter;
  chosen.luid = adapter.luid.value_or(ids[adapter.twin]);
  return drivers::with_pool(
      [&] { return std::make_unique<metal::MetalEngine>(chosen, drivers::metal_object(*chosen.luid)); });
}

}  // namespace gpulane::engine
