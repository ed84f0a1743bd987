// WgslCompiler's MSL, taken from what Dawn's Metal backend stores in its cache.
#include <cstring>

#include "drivers/wgsl_compiler.h"

namespace gpulane::drivers {
namespace {

// Each method is false if too few bytes are left.
struct Reader {
  template <class Number>
  bool read(Number& number) {
    if (rest.size() < sizeof number) return false;
    std::memcpy(&number, rest.data(), sizeof number);
    rest.remove_prefix(sizeof number);
    return true;
  }
  bool read(std::string& text) {
    uint64_t size = 0;
    if (!read(size) || size == 0 || size > rest.size()) return false;
    text = rest.substr(0, size);
    rest.remove_prefix(size);
    return true;
  }

  std::string_view rest;
};

// The code, its entry point, whether it has @invariant, the threadgroup allocations (one at most), and the
// workgroup size. Older versions of Dawn, which also place array lengths differently, have one more flag.
std::optional<TintMsl> unpack(Reader reader) {
  TintMsl msl;
  uint8_t invariant = 0;
  uint64_t allocations = 0;
  bool whole = reader.read(msl.code) && reader.read(msl.entry) && reader.read(invariant) &&
               reader.read(allocations) && allocations <= 1 &&
               (!allocations || reader.read(msl.workgroup_memory_bytes)) && reader.read(msl.workgroup_size);
  if (!whole || !reader.rest.empty() || msl.code.find(msl.entry) == std::string::npos) return std::nullopt;
  return msl;
}

}  // namespace

TintMsl WgslCompiler::to_msl(const WgslProgram& program, bool bounds_checks) {
  constexpr size_t kLongestHash = 64;  // which Dawn may put first
  std::vector<std::string> blobs = cache_blobs(program, bounds_checks ? kChecked : kUnchecked);
  for (size_t i = 1; i < blobs.size(); i += 2) {
    for (size_t at = 0; at <= kLongestHash && at < blobs[i].size(); at += 4) {
      if (auto msl = unpack({std::string_view(blobs[i]).substr(at)})) return *msl;
    }
  }
  fail(ErrorKind::unsupported, "Dawn (", dawn_identity(),
       ") did not hand over its MSL in a form that gpulane knows. Use engine=\"dawn\".");
}

}  // namespace gpulane::drivers
