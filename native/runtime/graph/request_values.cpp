#include "runtime/graph/request_values.h"

#include "shader/numbers.h"

namespace gpulane {
namespace {

using Kind = Port::Kind;

bool is_negative(uint64_t bits, shader::Scalar type) { return bits > shader::highest_of(type); }

template <class Range>
void sort_and_merge(std::vector<Range>& ranges) {
  std::ranges::sort(ranges);
  std::vector<Range> merged;
  for (const Range& range : ranges) {
    if (merged.empty() || merged.back().buffer != range.buffer || merged.back().end < range.begin)
      merged.push_back(range);
    merged.back().end = std::max(merged.back().end, range.end);
  }
  ranges = std::move(merged);
}

[[noreturn]] void refuse_sum(const Recipe& recipe, const Recipe::Limit& limit,
                             std::span<const uint64_t> scalars) {
  std::string given;
  for (uint32_t index : limit.scalars) {
    const auto& [name, type] = recipe.ports.scalars()[index];
    given += concat(given.empty() ? "The scalar " : " and ", quote(name), " is ",
                    is_negative(scalars[index], type) ? "negative" : std::to_string(scalars[index]));
  }
  fail(ErrorKind::argument, given,
       limit.scalars.size() > 1 ? "; expected a sum of 0 to " : "; expected 0 to ", limit.most, ". ",
       limit.reason);
}

}  // namespace

uint64_t output_bytes(const Port& port, std::span<const uint64_t> scalars) {
  return port.length && port.bytes ? port.bytes / port.shape[0] * scalars[*port.length] : port.bytes;
}

std::array<uint32_t, 3> workgroups_of(const Recipe& recipe, const Recipe::LateExtent& late,
                                      std::span<const uint64_t> scalars) {
  const Extent& extent = late.extent;
  std::array<uint64_t, 3> counts = extent.counts;
  for (size_t axis = 0; axis < 3; ++axis) {
    const auto& scalar = extent.scalars[axis];
    if (!scalar) continue;
    counts[axis] = scalars[scalar->index];
    if (is_negative(counts[axis], scalar->type)) {
      fail(ErrorKind::argument, "The scalar ", quote(scalar->name), " is negative, but it gives the ",
           extent.name(), " of ", quote(recipe.steps[late.step].label), ".");
    }
  }
  return workgroups_for(*recipe.steps[late.step].kernel, extent.threads, counts);
}

RequestChecker::RequestChecker(const Recipe& recipe, const Queue& queue) : recipe_(recipe), queue_(queue) {
  if (recipe.ports.parameters().empty()) return;
  for (uint32_t index = 0; index < recipe.steps.size(); ++index) {
    const Step& step = recipe.steps[index];
    step.for_each_access([&](const Slice& slice, bool write) {
      if (slice.storage) used_.push_back({slice.storage->id, slice.offset, slice.end()});
      if (slice.storage && write) written_.push_back(used_.back());
    });
    for (size_t i = 0; step.kernel && i < step.bindings.size(); ++i) {
      const Slice& slice = step.bindings[i];
      if (slice.storage || recipe.ports[slice.port.index].kind != Kind::parameter) continue;
      for (size_t j = 0; j < step.bindings.size(); ++j) {
        if (step.binds_writable(i) != step.binds_writable(j))
          bound_unalike_.try_emplace({slice.port.index, step.bindings[j].memory()}, index);
      }
    }
  }
  sort_and_merge(used_);
  sort_and_merge(written_);
}

void RequestChecker::check_scalars(std::span<const uint64_t> scalars) const {
  for (const Recipe::Limit& limit : recipe_.limits) {
    uint64_t left = limit.most;
    for (uint32_t index : limit.scalars) {
      if (is_negative(scalars[index], recipe_.ports.scalars()[index].type) || scalars[index] > left)
        refuse_sum(recipe_, limit, scalars);
      left -= scalars[index];
    }
  }
  for (const Recipe::LateExtent& late : recipe_.scalar_extents) workgroups_of(recipe_, late, scalars);
}

void RequestChecker::check_buffers(std::span<const GivenBuffer> buffers,
                                   std::span<const uint64_t> scalars) const {
  size_t parameters = 0;
  for (size_t i = 0; i < buffers.size(); ++i) {
    check_alone(buffers[i], scalars);
    if (recipe_.ports[buffers[i].port].kind == Kind::parameter) {
      ++parameters;
      check_against_recorded(buffers[i]);
    }
    for (size_t j = 0; j < i; ++j) {
      if (buffers[i].slice.storage == buffers[j].slice.storage) check_pair(buffers[j], buffers[i]);
    }
  }
  if (parameters != recipe_.ports.parameters().size())
    fail(ErrorKind::argument, "A request must give one buffer for each of the graph's parameters.");
}

void RequestChecker::check_alone(const GivenBuffer& given, std::span<const uint64_t> scalars) const {
  const Port& port = recipe_.ports[given.port];
  const Slice& slice = given.slice;
  auto refuse = [&](const auto&... parts) {
    fail(ErrorKind::argument, "The buffer for the ", recipe_.ports.describe(given.port), " ", parts..., ".");
  };
  bool write = port.kind == Kind::output || (port.kind == Kind::parameter && port.written);
  if (const char* problem = ownership_problem(slice, queue_, 0, write)) refuse(problem);
  uint64_t wanted = output_bytes(port, scalars);
  if (port.kind == Kind::input ? slice.bytes > wanted : slice.bytes != wanted)
    refuse("is ", slice.bytes, " bytes; expected ", wanted);
  uint32_t alignment = port.kind == Kind::parameter ? port.alignment : 4;
  if (slice.offset % alignment && slice.bytes) {
    refuse("is a misaligned view: it starts at byte ", slice.offset, ", but must start at a multiple of ",
           alignment, " (multiples of 256 work on every device)");
  }
  if (slice.bytes % 4 && !slice.reaches_end())
    refuse("is a view of ", slice.bytes,
           " bytes, but a view that ends inside its buffer must be whole 4-byte words");
}

void RequestChecker::check_against_recorded(const GivenBuffer& given) const {
  const Slice& slice = given.slice;
  auto ends_before = [&](const Range& range) {
    return range.buffer < slice.storage->id ||
           (range.buffer == slice.storage->id && range.end <= slice.offset);
  };
  const std::vector<Range>& ranges = recipe_.ports[given.port].written ? used_ : written_;
  auto next = std::ranges::partition_point(ranges, ends_before);
  if (slice.bytes && next != ranges.end() && next->buffer == slice.storage->id && next->begin < slice.end()) {
    fail(ErrorKind::argument, "The buffer for the ", recipe_.ports.describe(given.port),
         " overlaps a buffer that the graph was recorded with, and one of the two is written. Give it "
         "another buffer.");
  }
  if (!used_.empty()) check_binding_rule(given.port, slice.storage->id, {});
}

// Inputs are copied before all else and outputs after, so they cannot race with a parameter or with each
// other.
void RequestChecker::check_pair(const GivenBuffer& one, const GivenBuffer& other) const {
  const Ports& ports = recipe_.ports;
  const Port &a = ports[one.port], &b = ports[other.port];
  if (a.kind != b.kind || a.kind == Kind::input) return;
  if (one.slice.overlaps(other.slice) && (a.kind == Kind::output || a.written || b.written)) {
    fail(ErrorKind::argument, "The buffers for the ", ports.describe(one.port), " and the ",
         ports.describe(other.port), " overlap, and one of the two is written. Give them separate buffers.");
  }
  check_binding_rule(one.port, Slice::of(PortRef{0, other.port}).memory(), b.name);
}

void RequestChecker::check_binding_rule(uint32_t parameter, uint64_t other,
                                        const std::string& other_name) const {
  auto found = bound_unalike_.find({parameter, other});
  if (found == bound_unalike_.end()) return;
  fail(ErrorKind::argument, "The ", recipe_.ports.describe(parameter), " is given the same buffer as ",
       other_name.empty() ? "one that the graph was recorded with" : quote(other_name), ", but the dispatch ",
       quote(recipe_.steps[found->second].label),
       " may not bind a buffer both read-only and writable, even through disjoint views. Use two buffers, or "
       "declare both read_write.");
}

}  // namespace gpulane
