// What reflection learns about one entry point, whatever its language.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace gpulane::shader {

// WGSL has the first five; SPIR-V, MSL and NumPy have the rest.
enum class Scalar : uint8_t { f32, f16, i32, u32, boolean, f64, i64, u64, i16, u16, i8, u8 };

std::string_view name_of(Scalar scalar);  // "f32", "bool", ...
uint32_t size_of(Scalar scalar);

struct Type;
using TypePtr = std::shared_ptr<const Type>;

struct Member {
  std::string name;
  uint64_t offset = 0;
  TypePtr type;
};

// A host-shareable type with its layout. An atomic is its scalar.
struct Type {
  enum class Kind { scalar, vector, matrix, array, structure };

  Kind kind = Kind::scalar;
  std::string name;             // as WGSL spells it: "array<vec4<f32>>", "Params"
  Scalar scalar = Scalar::f32;  // of a scalar, vector or matrix
  uint64_t size = 0;            // counting one element of a runtime-sized array
  uint64_t align = 1;
  TypePtr element;      // a vector's scalar, a matrix's column, an array's element
  uint64_t count = 0;   // of elements; 0 for a runtime-sized array
  uint64_t stride = 0;  // from one element to the next
  std::vector<Member> members;

  // Whether this is, or ends in, a runtime-sized array.
  bool runtime_sized() const;
};

enum class Space { storage, uniform, immediate };

struct Binding {
  std::string name;  // empty where SPIR-V has none
  uint32_t group = 0;
  uint32_t binding = 0;
  Space space = Space::storage;
  bool writable = false;
  TypePtr type;
  // SPIR-V's other variables on the same binding, which see its buffer as other types.
  std::vector<Binding> aliases;
  // For WGSL's untyped `buffer`: the size of the largest type that the shader views it as.
  uint64_t viewed_bytes = 0;
};

using Constant = std::variant<int64_t, uint64_t, double>;

inline double to_double(const Constant& constant) {
  return std::visit([](auto number) { return static_cast<double>(number); }, constant);
}

struct Override {
  std::string name;  // empty where SPIR-V has none
  std::optional<uint32_t> id;
  Scalar type = Scalar::f32;
  std::optional<Constant> value;  // what the caller gave, if anything
};

// Override values by name, or by decimal id.
using Constants = std::map<std::string, Constant>;

struct Signature {
  std::string entry;
  std::vector<std::string> entries;  // every compute entry point of the module
  std::vector<Binding> bindings;     // the buffers that the entry point uses, by group and then binding
  std::optional<Binding> immediate;  // its var<immediate> or push constant block
  std::vector<Binding> unused;       // declared in the module but not used by it; `type` may be null
  std::vector<Override> overrides;   // all that the module declares
  std::array<uint32_t, 3> workgroup_size{};
  uint64_t workgroup_memory_bytes = 0;
  uint32_t subgroup_size = 0;  // from WGSL's @subgroup_size; otherwise 0
  // It may load a subgroup matrix from an array of vec3 of wider numbers, against the matrix's grain: a right
  // matrix by rows, or another by columns. Lavapipe's compiler crashes on that.
  bool gathers_matrix_from_vec3 = false;
};

}  // namespace gpulane::shader
