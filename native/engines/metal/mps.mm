#include "engines/metal/mps.h"

#import <MetalPerformanceShaders/MetalPerformanceShaders.h>

#include <cstring>

#include "base/error.h"
#include "base/numbers.h"
#include "engines/metal/buffer.h"
#include "engines/metal/encoder.h"

namespace gpulane::engine {
namespace metal {
namespace {

// In the memory that kernels get, with a twin that the host can reach.
struct Matrix {
  Matrix(id<MTLDevice> device, uint64_t rows, uint64_t columns)
      : bytes(rows * columns * 2),
        on_gpu(device, round_up(bytes, 16), Memory::device),
        on_host(device, on_gpu.size, Memory::upload) {
    MPSMatrixDescriptor* shape = [MPSMatrixDescriptor matrixDescriptorWithRows:rows
                                                                       columns:columns
                                                                      rowBytes:columns * 2
                                                                      dataType:MPSDataTypeFloat16];
    view = [[MPSMatrix alloc] initWithBuffer:on_gpu.handle descriptor:shape];
    if (!view)
      fail(ErrorKind::unsupported, "Metal Performance Shaders refused a matrix of ", rows, " x ", columns,
           ".");
  }

  Copy upload(std::span<const uint16_t> values) {
    std::memcpy(on_host.host, values.data(), bytes);
    return {{&on_host, 0, on_host.size}, {&on_gpu, 0, on_host.size}};
  }
  Copy download() { return {{&on_gpu, 0, on_gpu.size}, {&on_host, 0, on_gpu.size}}; }

  uint64_t bytes;
  MetalBuffer on_gpu, on_host;
  MPSMatrix* view = nil;
};

// The matrices must outlive whatever the GPU is still doing when an error is thrown.
struct Draining {
  ~Draining() { queue.drain(); }
  Queue& queue;
};

std::vector<double> time_product(id<MTLDevice> device, const MpsProduct& product, uint32_t runs) {
  MPSMatrixMultiplication* kernel = nil;
  if (MPSSupportsMTLDevice(device)) {
    kernel = [[MPSMatrixMultiplication alloc] initWithDevice:device
                                               transposeLeft:NO
                                              transposeRight:YES
                                                  resultRows:product.m
                                               resultColumns:product.n
                                             interiorColumns:product.k
                                                       alpha:1.0
                                                        beta:0.0];
  }
  if (!kernel) {
    fail(ErrorKind::unsupported, "Metal Performance Shaders do not run on ",
         quote(drivers::text_of([device name])), ".");
  }
  Matrix a(device, product.m, product.k), b(device, product.n, product.k),
      result(device, product.m, product.n);
  Queue queue(device, /*retains=*/true);  // for the buffers that MPS makes for itself
  Draining draining{queue};
  auto run = [&](id<MTLCommandBuffer> commands) {
    auto span = std::make_shared<Span>();
    Serial serial = queue.finish(commands, span);
    while (queue.wait(serial, std::chrono::seconds(1)) < serial) continue;
    return span->end_s - span->start_s;
  };
  auto copy = [&](std::vector<Command> copies) {
    id<MTLCommandBuffer> commands = queue.begin();
    encode(queue, commands, copies);
    run(commands);
  };

  copy({a.upload(product.a), b.upload(product.b), Clear{{&result.on_gpu, 0, result.on_gpu.size}}});
  std::vector<double> times;
  while (times.size() < runs) {
    times.push_back(drivers::with_pool([&] {
      id<MTLCommandBuffer> commands = queue.begin();
      [kernel encodeToCommandBuffer:commands leftMatrix:a.view rightMatrix:b.view resultMatrix:result.view];
      return run(commands);
    }));
  }
  copy({result.download()});
  std::memcpy(product.result.data(), result.on_host.host, result.bytes);
  return times;
}

}  // namespace
}  // namespace metal

std::vector<double> time_mps_product(uint64_t registry_id, const MpsProduct& product, uint32_t runs) {
  return drivers::with_pool(
      [&] { return metal::time_product(drivers::metal_object(registry_id), product, runs); });
}

}  // namespace gpulane::engine
