// A plain dtype that is not the shader's scalar: when it is taken all the same, and what to advise when it
// is not. No remedy may change a value without saying so.
#include "shader/host_layout/rules.h"
#include "shader/numbers.h"

namespace gpulane::shader::layout {
namespace {

// Whether astype keeps every value of the dtype. Each wider float holds all of a narrower one.
bool converts_exactly(const ItemType& item, Scalar wanted) {
  bool integer = item.kind == 'i' || item.kind == 'u', wider = item.size < size_of(wanted);
  if (item.kind == 'b') return true;
  if (is_float(wanted)) return wider && (integer || item.kind == 'f');
  return wider && (item.kind == 'u' || (item.kind == 'i' && lowest_of(wanted) < 0));
}

std::string call(std::string_view method, Scalar scalar) {
  return concat(method, "(np.", dtype_of(scalar), ")");
}

// NumPy's view needs rows of whole scalars. Any number of bytes may stand for u32.
std::string view_as(Scalar wanted, const HostLayout& host) {
  uint64_t unit = size_of(wanted);
  if ((host.row_bytes ? host.row_bytes : host.bytes) % unit == 0) return call("view", wanted);
  if (host.bytes % unit && wanted == Scalar::u32) return call("view", Scalar::u8);
  std::string flat = "reshape(-1)." + call("view", wanted);
  return host.bytes % unit ? concat(flat, ", after adding zeros up to a multiple of ", unit, " bytes") : flat;
}

std::string conversion(Scalar wanted, const HostLayout& host) {
  if (converts_exactly(host.item, wanted)) return concat("convert it with ", call("astype", wanted));
  if (host.item.kind == 'f' && wanted == Scalar::f32)
    return concat("round it to that precision with ", call("astype", wanted));
  return concat("convert it with ", host.how_to_cast, ", which checks that each value fits");
}

LayoutProblem refusal(const Type& type, Scalar wanted, const HostLayout& host) {
  const ItemType& item = host.item;
  std::string fault = concat("holds ", item.name, ", but ", quote(type.name), " needs ", dtype_of(wanted));
  if (item.kind == 'V' || ((item.kind == 'f' || item.kind == 'c') && !is_float(wanted))) {
    return {Cause::bits, fault,
            concat("If the kernel reads the bits as they are, use ", view_as(wanted, host),
                   ". If not, the array and the shader must agree on a type")};
  }
  if (item.kind == 'c') {
    bool exact = item.size == 2 * size_of(wanted);
    return {Cause::dtype, fault,
            concat("To give each number as its real part and then its imaginary part, use ",
                   exact ? call("view", wanted) : std::string(host.how_to_cast))};
  }
  return {Cause::dtype, fault, concat("To keep its values, ", conversion(wanted, host))};
}

}  // namespace

Problem dtype_problem(const Type& type, const HostLayout& host, Summaries& summaries) {
  const ItemType& item = host.item;
  Summary summary = summaries.of(type);
  const Type& element = *outer_element(type).type;
  uint64_t numbers = summaries.of(element).numbers;
  bool words = summary.only == Scalar::u32 || summary.only == Scalar::i32;
  bool small =
      item.runs.size() == 1 && item.runs[0].scalar && !is_float(*item.runs[0].scalar) && item.size < 4;

  bool bytes = small && item.runs[0].scalar == Scalar::u8;
  if (bytes && (summary.only == Scalar::u32 || summaries.of(element).has_struct)) {
    if (numbers == 1 || host.row_bytes != numbers) return {};  // raw bytes
    return LayoutProblem{
        Cause::packed,
        concat("has rows of ", numbers, " uint8, which the kernel reads as raw bytes, and not as the ",
               numbers, " numbers of ", quote(element.name)),
        concat("If that is meant, use reshape(-1). If not, convert it with ", host.how_to_cast)};
  }
  if (small && words) {
    return LayoutProblem{Cause::packed,
                         concat("holds ", item.name, ", which the kernel reads packed, ", 4 / item.size,
                                " to each word of ", quote(type.name)),
                         concat("If that is meant, use ", view_as(*summary.only, host), ". If not, ",
                                conversion(*summary.only, host))};
  }
  if (bytes && summary.has_struct) {  // a struct that only wraps an array of numbers
    return LayoutProblem{Cause::packed,
                         concat("holds uint8, which the kernel reads as the raw bytes of ", quote(type.name)),
                         concat("If that is meant, use ", view_as(*summary.only, host), ". If not, ",
                                conversion(*summary.only, host))};
  }
  if (!summary.only) {
    return LayoutProblem{
        Cause::dtype, concat("holds ", item.name, ", but ", quote(type.name), " mixes scalar types"),
        concat("If it has a column for each number of a struct, convert it with ", host.how_to_cast,
               ". If it is already the bytes of the structs, use view(np.uint8)")};
  }
  bool pairs = numbers == 2 && !summary.padded && !element.runtime_sized();
  if (item.kind == 'c' && pairs && is_float(*summary.only) && item.size == 2 * size_of(*summary.only))
    return {};
  return refusal(type, *summary.only, host);
}

}  // namespace gpulane::shader::layout
