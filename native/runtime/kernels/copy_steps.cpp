#include "runtime/kernels/copy_steps.h"

#include <numeric>

#include "base/numbers.h"

namespace gpulane {
namespace {

constexpr uint32_t kBytesPerWorkgroup = 64 * 4 * 4;

// A thread owns whole words of the target, so it can keep the bytes of them that lie outside the range.
constexpr const char* kCopyBytes = R"(
struct Rule { first_read: u32, first_written: u32, bytes: u32, period: u32 }
@group(0) @binding(0) var<uniform> rule: Rule;
@group(0) @binding(1) var<storage, read_write> written: array<u32>;

fn place_of(byte: u32) -> u32 {
  let place = rule.first_read + byte - rule.first_written;
  if (rule.period == 0) { return place; }
  return place % rule.period;
}

@compute @workgroup_size(64)
fn copy_bytes(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
  let end = rule.first_written + rule.bytes;
  for (var turn = 0u; turn < 4; turn++) {
    let word = rule.first_written / 4 + (group.x * 4 + turn) * 64 + thread;
    let first = max(word * 4, rule.first_written);
    let last = min(word * 4 + 4, end);
    if (first >= last) { return; }
    if (last - first == 4 && place_of(first) % 4 == 0) {
      written[word] = source_word(place_of(first) / 4);
      continue;
    }
    var bits = written[word];
    for (var byte = first; byte < last; byte++) {
      let place = place_of(byte);
      bits = insertBits(bits, source_word(place / 4) >> (place % 4 * 8), byte % 4 * 8, 8);
    }
    written[word] = bits;
  }
}
)";
// WebGPU lets one dispatch bind a buffer twice only if both bindings are writable and they do not overlap.
constexpr const char* kFromBuffer = R"(
@group(0) @binding(2) var<storage, read_write> source: array<u32>;
fn source_word(index: u32) -> u32 { return source[index]; }
)";
constexpr const char* kFromSameBinding = R"(
fn source_word(index: u32) -> u32 { return written[index]; }
)";
constexpr const char* kFromPattern = R"(
@group(0) @binding(2) var<storage, read> source: array<u32>;
fn source_word(index: u32) -> u32 { return source[index]; }
)";

std::shared_ptr<const Kernel> compile(KernelCache& kernels, const char* source,
                                      const Deadline& deadline = {}) {
  return kernels.get({.code = concat(kCopyBytes, source)}, deadline);
}

void check_owner(const Slice& slice, const Queue& queue, uint64_t recorder, bool write,
                 const char* operation) {
  if (const char* problem = ownership_problem(slice, queue, recorder, write))
    fail(ErrorKind::argument, "The ", write ? "target" : "source", " of the ", operation, " ", problem, ".");
}

// Whether a command of whole units can do the slice, by taking in padding if it must.
bool is_whole(const Slice& slice, uint64_t unit) {
  return slice.offset % unit == 0 && (slice.bytes % unit == 0 || slice.reaches_end());
}

Slice widened(const Slice& slice, uint64_t start_alignment) {
  uint64_t start = round_down(slice.offset, start_alignment);
  return slice.at(start, round_up(slice.end(), 4) - start);
}

}  // namespace

ByteOperation ByteOperation::copy(KernelCache& kernels, const Queue& queue, uint64_t recorder, Slice from,
                                  Slice to, bool by_kernel, const Deadline& deadline) {
  check_owner(from, queue, recorder, false, "copy");
  check_owner(to, queue, recorder, true, "copy");
  if (from.bytes != to.bytes) {
    fail(ErrorKind::argument, "The source of the copy is ", from.bytes, " bytes, but its target is ",
         to.bytes, ". Copy between views of the same size.");
  }
  if (from.overlaps(to)) {
    fail(ErrorKind::argument, "The source of the copy, at byte ", from.offset,
         ", overlaps its target, at byte ", to.offset, " of the same buffer. Copy by way of another buffer.");
  }
  ByteOperation copy(queue, std::move(from), std::move(to));
  bool whole = is_whole(copy.from_, queue.copy_alignment) && is_whole(copy.to_, queue.copy_alignment);
  if (copy.to_.bytes && (by_kernel || !whole))
    copy.kernel_ = compile(kernels, copy.is_near() ? kFromSameBinding : kFromBuffer, deadline);
  return copy;
}

ByteOperation ByteOperation::fill(KernelCache& kernels, const Queue& queue, uint64_t recorder, Slice to,
                                  std::span<const std::byte> item, bool by_kernel) {
  check_owner(to, queue, recorder, true, "fill");
  if (item.size() > kLargestValue)
    fail(ErrorKind::argument, "A fill's value is ", item.size(), " bytes, but the limit is ", kLargestValue,
         ".");
  ByteOperation fill(queue, {}, std::move(to));
  bool zero = std::ranges::all_of(item, [](std::byte byte) { return byte == std::byte{0}; });
  if (!fill.to_.bytes || (zero && !by_kernel && is_whole(fill.to_, 4))) return fill;
  fill.pattern_.resize(zero ? 4 : std::lcm(item.size(), 4));
  for (size_t i = 0; !zero && i < fill.pattern_.size(); ++i) fill.pattern_[i] = item[i % item.size()];
  fill.kernel_ = fill_kernel(kernels);
  return fill;
}

ByteOperation ByteOperation::zero(const Queue& queue, Slice to, std::shared_ptr<const Kernel> fill_kernel) {
  ByteOperation fill(queue, {}, std::move(to));
  fill.pattern_.resize(4);
  fill.kernel_ = std::move(fill_kernel);
  return fill;
}

std::shared_ptr<const Kernel> ByteOperation::fill_kernel(KernelCache& kernels) {
  return compile(kernels, kFromPattern);
}

// Whether the bindings of a piece's source and of its target could overlap.
bool ByteOperation::is_near() const {
  uint64_t apart = std::max(from_.offset, to_.offset) - std::min(from_.offset, to_.offset);
  uint64_t reach =
      std::min(to_.bytes, queue_.piece_bytes) + queue_.adapter.limits.storage_alignment_bytes + 4;
  return from_ && from_.memory() == to_.memory() && apart < reach;
}

std::vector<Step> ByteOperation::steps(Placer& placer) const {
  std::vector<Step> steps;
  // Pieces meet where a binding can start, so that no two bind the same word of the target.
  uint64_t alignment = kernel_ ? queue_.adapter.limits.storage_alignment_bytes : 4;
  for (uint64_t done = 0, bytes = 0; done < to_.bytes; done += bytes) {
    uint64_t at = to_.offset + done;
    bytes = std::min(round_down(at, alignment) + queue_.piece_bytes, to_.end()) - at;
    uint64_t whole = round_up(bytes, from_ ? queue_.copy_alignment : 4);
    if (kernel_) {
      steps.push_back(kernel_step(placer, done, bytes));
    } else if (from_) {
      steps.push_back({nullptr, {from_.at(from_.offset + done, whole), to_.at(at, whole)}});
    } else {
      steps.push_back({nullptr, {to_.at(at, whole)}});
    }
  }
  return steps;
}

Step ByteOperation::kernel_step(Placer& placer, uint64_t done, uint64_t bytes) const {
  uint64_t alignment = queue_.adapter.limits.storage_alignment_bytes;
  Slice written = to_.at(to_.offset + done, bytes);
  Slice read = from_ ? from_.at(from_.offset + done, bytes) : placer.place_value(pattern_, {});
  Slice target = widened(written, alignment), source = widened(read, alignment);
  if (is_near()) {
    uint64_t start = std::min(target.offset, source.offset);
    target = source = target.at(start, std::max(target.end(), source.end()) - start);
  }
  const uint32_t rule[4] = {
      static_cast<uint32_t>(from_ ? read.offset - source.offset : done % pattern_.size()),
      static_cast<uint32_t>(written.offset - target.offset), static_cast<uint32_t>(bytes),
      static_cast<uint32_t>(pattern_.size())};
  Step step{kernel_, {place_words(placer, rule), target}};
  if (!is_near()) step.bindings.push_back(source);
  step.exactly = {widened(read, 4), widened(written, 4)};
  step.workgroups = {static_cast<uint32_t>(divide_up((*step.exactly)[1].bytes, kBytesPerWorkgroup)), 1, 1};
  return step;
}

}  // namespace gpulane
