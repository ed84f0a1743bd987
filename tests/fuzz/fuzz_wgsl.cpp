#include "base/error.h"
#include "check_signature.h"
#include "shader/wgsl.h"

using namespace gpulane;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  std::string_view source(reinterpret_cast<const char*>(data), size);
  if (auto rewritten = shader::initialize_loop_variables(source)) require(rewritten->size() > size);
  try {
    shader::check_wgsl_limits(source);
  } catch (const Error& error) {
    require(error.kind == ErrorKind::compile);
  }
  try {
    shader::Signature signature = shader::reflect_wgsl(source, "main", {});
    check_signature(signature);
    shader::Constants constants;
    for (const shader::Override& each : signature.overrides)
      constants[each.name] = static_cast<double>(size % 5);
    if (!constants.empty()) check_signature(shader::reflect_wgsl(source, "main", constants));
  } catch (const Error& error) {
    require(error.kind != ErrorKind::internal);
  }
  return 0;
}
