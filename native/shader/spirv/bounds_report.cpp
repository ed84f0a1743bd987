#include "shader/spirv/bounds_report.h"

#include <algorithm>
#include <cstring>

#include "shader/bounds_checks.h"
#include "shader/types.h"

namespace gpulane::shader {
namespace {

struct Record {
  uint32_t site, index, length;
  std::array<uint32_t, 3> thread;
};

// A thread adds its record unless one nearer the origin has already done so. So few do, and the nearest does.
struct Report {
  static constexpr uint32_t kCapacity = 1024;

  uint32_t nearness;  // the complement of the least x + y + z
  uint32_t count;
  Record records[kCapacity + 1];  // those that do not fit all go to the last
};

}  // namespace

namespace spirv {
namespace {

constexpr uint32_t kGlobalInvocationId = 28, kVulkanMemoryModel = 3, kDeviceScope = 1, kQueueFamilyScope = 5;

}  // namespace

BoundsReporter::BoundsReporter(Editor& editor, const Module& module, Instruction entry, uint32_t version,
                               uint32_t binding)
    : editor_(editor),
      entry_(entry),
      storage_(version >= kVersion13 ? kStorageBuffer : kUniform),
      scope_(editor.constant(module.memory_model == kVulkanMemoryModel ? kQueueFamilyScope : kDeviceScope)),
      void_(editor.declare_type(kTypeVoid)),
      check_(editor.new_id()),
      report_(editor.new_id()) {
  uint32_t array = editor.declare_distinct_type(kTypeRuntimeArray, {editor.uint_type()});
  uint32_t block = editor.declare_distinct_type(kTypeStruct, {array});
  buffer_ = editor.variable(storage_, block);
  editor.annotate(kDecorate, {array, kArrayStride, 4});
  editor.annotate(kDecorate, {block, storage_ == kUniform ? kBufferBlock : kBlock});
  editor.annotate(kMemberDecorate, {block, 0, kOffset, 0});
  editor.annotate(kDecorate, {buffer_, kDescriptorSet, 0});
  editor.annotate(kDecorate, {buffer_, kBinding, binding});
  for (int i = 0; i < 3; ++i)
    first_.push_back(editor.variable(kPrivate, editor.uint_type(), editor.constant(0)));

  // An entry point may have each built-in only once.
  for (uint32_t id : entry.words.subspan(4 + entry.text(3).size() / 4)) {
    if (module.decoration(kBuiltIn, id) != kGlobalInvocationId) continue;
    thread_ = id;
    thread_type_ = editor.type_of(id)[3];
  }
  if (thread_) return;
  thread_type_ = editor.declare_type(kTypeVector, {editor.uint_type(), 3});
  new_inputs_ = {thread_ = editor.variable(kInput, thread_type_)};
  editor.annotate(kDecorate, {thread_, kBuiltIn, kGlobalInvocationId});
}

void BoundsReporter::check(uint32_t site, uint32_t index, uint32_t length) {
  editor_.value(kFunctionCall, void_, {check_, editor_.constant(site), index, length});
}

void BoundsReporter::report() { editor_.value(kFunctionCall, void_, {report_}); }

Words BoundsReporter::finish() {
  define_check();
  define_report();
  return editor_.finish(entry_, new_inputs_);
}

void BoundsReporter::define_check() {
  Editor& e = editor_;
  uint32_t u32 = e.uint_type();
  e.emit(kFunction, {void_, check_, 0, e.declare_type(kTypeFunction, {void_, u32, u32, u32})});
  Words given;
  for (int i = 0; i < 3; ++i) given.push_back(e.number(kFunctionParameter, {}));
  e.emit(kLabel, {e.new_id()});
  uint32_t none_yet = e.test(kIEqual, e.number(kLoad, {first_[0]}), e.constant(0));
  uint32_t keep = e.test(kLogicalAnd, none_yet, e.test(kUGreaterThanEqual, given[1], given[2]));
  for (size_t i = 0; i < 3; ++i)
    e.emit(kStore, {first_[i], e.number(kSelect, {keep, given[i], e.number(kLoad, {first_[i]})})});
  e.emit(kReturn);
  e.emit(kFunctionEnd);
}

uint32_t BoundsReporter::word(uint32_t index) {
  uint32_t pointer = editor_.declare_type(kTypePointer, {storage_, editor_.uint_type()});
  return editor_.value(kAccessChain, pointer, {buffer_, editor_.constant(0), index});
}

void BoundsReporter::define_report() {
  Editor& e = editor_;
  auto return_unless = [&](uint32_t condition) {
    uint32_t leave = e.new_id(), go_on = e.new_id();
    e.emit(kSelectionMerge, {go_on, 0});
    e.emit(kBranchConditional, {condition, go_on, leave});
    e.emit(kLabel, {leave});
    e.emit(kReturn);
    e.emit(kLabel, {go_on});
  };
  auto atomic = [&](Op op, uint32_t offset, uint32_t operand) {
    return e.number(op, {word(e.constant(offset / 4)), scope_, e.constant(0), operand});
  };
  e.emit(kFunction, {void_, report_, 0, e.declare_type(kTypeFunction, {void_})});
  e.emit(kLabel, {e.new_id()});
  Words record;
  for (uint32_t variable : first_) record.push_back(e.number(kLoad, {variable}));
  return_unless(e.test(kINotEqual, record[0], e.constant(0)));

  uint32_t thread = e.value(kLoad, thread_type_, {thread_}), distance = e.constant(0);
  uint32_t unsigned_type = e.declare_type(kTypeVector, {e.uint_type(), 3});
  if (thread_type_ != unsigned_type) thread = e.value(kBitcast, unsigned_type, {thread});
  for (uint32_t axis = 0; axis < 3; ++axis) {
    record.push_back(e.number(kCompositeExtract, {thread, axis}));
    distance = e.number(kIAdd, {distance, record.back()});
  }
  uint32_t nearness = e.number(kNot, {distance});
  return_unless(e.test(kULessThanEqual, atomic(kAtomicUMax, offsetof(Report, nearness), nearness), nearness));

  uint32_t count = atomic(kAtomicIAdd, offsetof(Report, count), e.constant(1));
  uint32_t capacity = e.constant(Report::kCapacity);
  uint32_t slot = e.number(kSelect, {e.test(kULessThan, count, capacity), count, capacity});
  uint32_t start = e.number(kIMul, {slot, e.constant(sizeof(Record) / 4)});
  for (uint32_t at = offsetof(Report, records) / 4; uint32_t value : record)
    e.emit(kStore, {word(e.number(kIAdd, {start, e.constant(at++)})), value});
  e.emit(kReturn);
  e.emit(kFunctionEnd);
}

}  // namespace spirv

Binding bounds_report() {
  TypePtr words = share(array_type(share(scalar_type(Scalar::u32)), sizeof(Report) / 4, 4));
  return {.group = UINT32_MAX, .binding = UINT32_MAX, .writable = true, .type = std::move(words)};
}

std::optional<OutOfBounds> read_bounds_report(std::span<const CheckedIndex> checked,
                                              std::span<const std::byte> bytes) {
  Report report{};
  std::memcpy(&report, bytes.data(), std::min(bytes.size(), sizeof report));
  std::span records(report.records, std::min(report.count, Report::kCapacity));
  if (records.empty()) return std::nullopt;
  const Record& first = *std::ranges::min_element(records, {}, [](const Record& record) {
    auto [x, y, z] = record.thread;
    return std::array{x + y + z, z, y};
  });
  if (first.site == 0 || first.site > checked.size())
    fail(ErrorKind::internal, "A checked kernel left a damaged report.");
  const CheckedIndex& where = checked[first.site - 1];
  int64_t index = where.is_signed ? int64_t{static_cast<int32_t>(first.index)} : int64_t{first.index};
  return OutOfBounds{where, index, first.length, first.thread};
}

}  // namespace gpulane::shader
