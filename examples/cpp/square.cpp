// Squares some numbers on the best GPU, with gpulane's core and no Python:
//
//   cmake -S examples/cpp -B build && cmake --build build
//   glslang -V examples/cpp/square.comp -o square.spv && build/square square.spv
//
// The kernel is SPIR-V because WGSL needs Dawn, which a program names with drivers::set_dawn_source().
#include <fstream>
#include <iostream>
#include <iterator>

#include "adapters/choose.h"
#include "runtime/device.h"
#include "runtime/open.h"

using namespace gpulane;

int main(int argc, char** argv) try {
  std::ifstream file(argc == 2 ? argv[1] : "", std::ios::binary);
  if (!file) fail(ErrorKind::argument, "Usage: square square.spv");
  std::string spirv{std::istreambuf_iterator<char>(file), {}};

  adapters::Survey survey = adapters::survey(adapters::discover_gpus());
  const Adapter& adapter = survey.adapters[adapters::choose(survey, {.engine = "vulkan"})];
  auto device = std::make_shared<Device>(open_engine(adapter, "vulkan", {}), /*cache_folder=*/"",
                                         /*cache_bytes=*/0, /*spin=*/std::chrono::microseconds(250));

  std::vector<float> numbers = {1, 2, 3, 4, 5};
  std::span<std::byte> bytes = std::as_writable_bytes(std::span(numbers));
  Slice buffer = device->transfers.upload(bytes);
  auto f32 = std::make_shared<shader::ItemType>(
      shader::ItemType{.name = "float32", .size = 4, .runs = {{.scalar = shader::Scalar::f32}}});

  Call call{device->kernels->get({.language = engine::Language::spirv, .code = spirv}), {View{buffer, f32}}};
  call.extent.counts = {numbers.size(), 1, 1};
  device->dispatch(call, /*tag=*/0).submit();
  device->transfers.read(buffer, bytes, Deadline(/*timeout_s=*/60)).run();

  std::cout << adapter.name << ":";
  for (float number : numbers) std::cout << " " << number;
  std::cout << "\n";
  device->queue->cleanup.close(std::chrono::seconds(1));
} catch (const Error& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
