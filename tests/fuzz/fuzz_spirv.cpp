#include <cstring>

#include "base/error.h"
#include "check_signature.h"
#include "shader/spirv.h"

using namespace gpulane;

namespace {

void check_flattening(std::vector<uint32_t> words, const shader::Signature& before) {
  std::vector<shader::BindPoint> points;
  for (const shader::Binding& binding : before.bindings) points.push_back({binding.group, binding.binding});
  shader::flatten_bindings(words, points);
  shader::Signature after = shader::reflect_spirv(words, {}, {}).signature;
  require(after.bindings.size() == points.size());
  for (size_t i = 0; i < points.size(); ++i) {
    const shader::Binding& moved = after.bindings[i];
    require(moved.group == 0 && moved.binding == i && moved.name == before.bindings[i].name);
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  std::vector<uint32_t> words(size / 4);
  if (!words.empty()) std::memcpy(words.data(), data, 4 * words.size());
  try {
    shader::Signature signature = shader::reflect_spirv(words, {}, {}).signature;
    check_signature(signature);
    check_flattening(words, signature);
    shader::Constants constants;
    for (const shader::Override& each : signature.overrides)
      constants[concat(*each.id)] = int64_t{words[2] % 5};
    if (!constants.empty()) check_signature(shader::reflect_spirv(words, {}, constants).signature);
    shader::check_spirv_limits(words, constants);
    std::vector<uint32_t> copy = shader::copy_for_validation(words, constants, size % 8, "SPV_any");
    require(copy.size() > words.size());
    shader::make_workgroup_memory_private(copy);
  } catch (const Error& error) {
    require(error.kind != ErrorKind::internal);
  }
  return 0;
}
