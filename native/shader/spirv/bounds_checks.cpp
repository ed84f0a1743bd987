// An index is clamped where its pointer is made, but reported only where the pointer is used: a shader may
// make a pointer first and test the index afterwards.
#include "shader/bounds_checks.h"

#include <algorithm>

#include "shader/spirv/bounds_report.h"

namespace gpulane::shader {
namespace spirv {
namespace {

struct Index {
  uint32_t value = 0, length = 0;  // ids of u32
  bool is_signed = false;
};

struct Pointer {
  uint32_t root = 0;  // a variable or a function's parameter
  std::vector<Index> indices;
  uint32_t length = 0;  // of the runtime-sized array that it points to, if it does
  // If it points to an element of an array: its index, and the access chain that made it.
  std::optional<Index> element;
  Words chain;
};

class Instrumenter {
 public:
  Instrumenter(std::span<const uint32_t> words, bool robust)
      : words_(words), module_(words), e_(words), robust_(robust) {}

  Words run(std::string_view name, uint32_t report_binding) {
    auto entry = std::ranges::find(module_.compute_entries, name, [](Instruction e) { return e.text(3); });
    if (entry == module_.compute_entries.end()) malformed("it has no entry point ", quote(name));
    reporter_.emplace(e_, module_, *entry, words_[1], report_binding);
    uint32_t function = 0;
    for_each_instruction(words_, [&](Instruction instruction) {
      if (instruction.op() == kFunction) function = instruction[2];
      if (instruction.op() == kReturn && function == (*entry)[2]) reporter_->report();
      if (function) rewrite(instruction);
    });
    return reporter_->finish();
  }

  std::vector<CheckedIndex> checked;

 private:
  void rewrite(Instruction instruction) {
    uint32_t op = instruction.op();
    if (op == kAccessChain || op == kInBoundsAccessChain) return rewrite_chain(instruction);
    if (op == kCooperativeMatrixLoad || op == kCooperativeMatrixStore) return rewrite_matrix(instruction);
    if (op == kVectorExtractDynamic) return rewrite_component(instruction);
    if (op == kBitcast && is_signed(instruction[3])) from_signed_.insert(instruction[2]);
    if (op == kCopyObject && pointers_.contains(instruction[3])) {
      pointers_[instruction[2]] = pointers_[instruction[3]];
    } else if (op == kLoad || op == kAtomicLoad) {
      use(instruction[3], false);
    } else if (op == kStore || op == kAtomicStore) {
      use(instruction[1], true);
    } else if (op == kCopyMemory) {
      use(instruction[2], false);
      use(instruction[1], true);
    } else if (modifies_atomically(op)) {
      use(instruction[3], true);
    } else if (op == kFunctionCall) {
      for (size_t i = 4; i < instruction.size(); ++i) use(instruction[i], false);
    }
    e_.copy(instruction.words);
  }

  void use(uint32_t id, bool write) {
    auto found = pointers_.find(id);
    if (found == pointers_.end()) return;
    for (const Index& index : found->second.indices) check(found->second.root, index, write);
  }

  void check(uint32_t root, const Index& index, bool write) {
    std::optional<uint32_t> binding = module_.decoration(kBinding, root);
    checked.push_back({variable_name(root), binding, space_of(root), write, index.is_signed});
    reporter_->check(static_cast<uint32_t>(checked.size()), index.value, index.length);
  }

  // GLSL's blocks need no name of their own, and are then known by their first member.
  std::string variable_name(uint32_t root) const {
    std::string name = module_.name(root);
    return name.empty() ? module_.name(e_.type_of(root)[3], 0) : name;
  }

  std::string_view space_of(uint32_t root) const {
    Instruction pointer = e_.type_of(root);
    if (pointer[2] == kStorageBuffer || module_.decoration(kBufferBlock, pointer[3])) return "storage";
    if (pointer[2] == kUniform) return "uniform";
    if (pointer[2] == kPushConstant) return "immediate";
    if (pointer[2] == kWorkgroup) return "workgroup";
    return pointer[2] == kPrivate ? "private" : "function";
  }

  std::optional<uint32_t> literal(uint32_t id) const {
    if (!module_.defines(id)) return {};
    Instruction constant = module_.definition(id);
    if (constant.op() == kConstantNull) return 0;
    return constant.op() == kConstant && constant.size() == 4 ? std::optional(constant[3]) : std::nullopt;
  }

  bool is_signed(uint32_t id) const {
    Instruction type = e_.type_of(id);
    return type.op() == kTypeInt && type[3];
  }

  // An integer of any type as a u32. One of 64 bits that does not fit becomes the largest i32.
  uint32_t as_u32(uint32_t id) {
    Instruction type = e_.type_of(id);
    if (type[2] == 32) return type[3] ? e_.number(kBitcast, {id}) : id;
    Op convert = type[3] ? kSConvert : kUConvert;
    uint32_t low = e_.number(convert, {id});
    if (type[2] < 32) return low;
    uint32_t fits = e_.test(kIEqual, e_.value(convert, type[1], {low}), id);
    return e_.number(kSelect, {fits, low, e_.constant(INT32_MAX)});
  }

  Index index_of(uint32_t id, uint32_t length) {
    return {as_u32(id), length, is_signed(id) || from_signed_.contains(id)};
  }

  uint32_t clamped(const Index& index) {
    uint32_t last = e_.number(kISub, {index.length, e_.constant(1)});
    return e_.number(kSelect, {e_.test(kULessThan, index.value, index.length), index.value, last});
  }

  // A vector that is a value, and so has no pointer.
  void rewrite_component(Instruction extract) {
    Index index = index_of(extract[4], e_.constant(e_.type_of(extract[3])[3]));
    checked.push_back({module_.name(extract[3]), std::nullopt, "function", false, index.is_signed});
    reporter_->check(static_cast<uint32_t>(checked.size()), index.value, index.length);
    e_.emit(kVectorExtractDynamic, {extract[1], extract[2], extract[3], clamped(index)});
  }

  Pointer pointer_of(uint32_t id) const {
    auto found = pointers_.find(id);
    return found == pointers_.end() ? Pointer{id} : found->second;
  }

  void rewrite_chain(Instruction chain) {
    Pointer pointer = pointer_of(chain[3]);
    Words words(chain.words.begin(), chain.words.end());
    Instruction type = e_.type(e_.type_of(chain[3])[3]);
    for (size_t at = 4; at < words.size(); ++at) {
      uint32_t op = type.op(), id = words[at];
      pointer.element.reset();
      if (op == kTypeStruct) {
        uint32_t member = literal(id).value_or(0);
        type = e_.type(type[size_t{2} + member]);
        if (type.op() == kTypeRuntimeArray && at == 4)
          pointer.length = e_.number(kArrayLength, {chain[3], member});
        continue;
      }
      bool sized = op == kTypeArray || op == kTypeVector || op == kTypeMatrix;
      if (!sized && (op != kTypeRuntimeArray || !pointer.length)) break;
      uint32_t length = !sized ? pointer.length : op == kTypeArray ? as_u32(type[3]) : e_.constant(type[3]);
      uint32_t known_count = !sized ? 0 : op == kTypeArray ? literal(type[3]).value_or(0) : type[3];
      Index index = index_of(id, length);
      pointer.element = index;
      type = e_.type(type[2]);
      if (literal(id).value_or(UINT32_MAX) < known_count) continue;
      pointer.indices.push_back(index);
      if (robust_ && !sized) continue;
      words[at] = clamped(index);
    }
    e_.copy(words);
    pointer.chain = std::move(words);
    pointers_[chain[2]] = std::move(pointer);
  }

  uint32_t bytes_of(Instruction type) const {
    return type.op() == kTypeVector ? (type[3] == 3 ? 4 : type[3]) * bytes_of(e_.type(type[2])) : type[2] / 8;
  }

  // A subgroup matrix covers `lines` rows or columns of its array, `stride` elements apart. If the last
  // element is out of bounds, it is reported, and the matrix is packed at the array's start, as Tint does.
  void rewrite_matrix(Instruction access) {
    bool write = access.op() == kCooperativeMatrixStore;
    size_t pointer_at = write ? 1 : 3, layout_at = write ? 3 : 4, stride_at = layout_at + 1;
    Pointer pointer = pointer_of(access[pointer_at]);
    use(access[pointer_at], write);
    if (!pointer.element || access.size() <= stride_at) return e_.copy(access.words);

    Instruction matrix = write ? e_.type_of(access[2]) : e_.type(access[1]);
    uint32_t by_rows = e_.test(kIEqual, as_u32(access[layout_at]), e_.constant(0));
    uint32_t rows = as_u32(matrix[4]), columns = as_u32(matrix[5]), one = e_.constant(1);
    uint32_t lines = e_.number(kSelect, {by_rows, rows, columns});
    uint32_t line_bytes = e_.number(
        kIMul, {e_.number(kSelect, {by_rows, columns, rows}), e_.constant(bytes_of(e_.type(matrix[2])))});
    uint32_t element_bytes = e_.constant(bytes_of(e_.type(e_.type_of(access[pointer_at])[3])));
    uint32_t last_in_line = e_.number(kUDiv, {e_.number(kISub, {line_bytes, one}), element_bytes});

    uint32_t start = pointer.element->value, length = pointer.element->length;
    uint32_t stride = as_u32(access[stride_at]), most = e_.constant(INT32_MAX);
    uint32_t last = e_.number(kIAdd, {e_.number(kIMul, {e_.number(kISub, {lines, one}), stride}),
                                      e_.number(kIAdd, {start, last_in_line})});
    uint32_t no_overflow = e_.test(kLogicalAnd, e_.test(kULessThan, start, most),
                                   e_.test(kULessThan, stride, e_.number(kUDiv, {most, lines})));
    last = e_.number(kSelect, {no_overflow, last, e_.constant(UINT32_MAX)});
    check(pointer.root, {last, length}, write);

    uint32_t inside = e_.test(kULessThan, last, length);
    Words words(access.words.begin(), access.words.end());
    pointer.chain.back() = e_.number(kSelect, {inside, start, e_.constant(0)});
    words[pointer_at] = pointer.chain[2] = e_.new_id();
    e_.copy(pointer.chain);
    words[stride_at] = e_.number(kSelect, {inside, stride, e_.number(kIAdd, {last_in_line, one})});
    e_.copy(words);
  }

  std::span<const uint32_t> words_;
  Module module_;
  Editor e_;
  const bool robust_;
  std::optional<BoundsReporter> reporter_;
  std::map<uint32_t, Pointer> pointers_;  // the results of access chains
  std::set<uint32_t> from_signed_;        // Tint casts every index to u32
};

}  // namespace
}  // namespace spirv

std::vector<CheckedIndex> add_bounds_checks(std::vector<uint32_t>& words, std::string_view entry,
                                            uint32_t report_binding, bool robust) {
  spirv::Instrumenter instrumenter(words, robust);
  words = instrumenter.run(entry, report_binding);
  return std::move(instrumenter.checked);
}

}  // namespace gpulane::shader
