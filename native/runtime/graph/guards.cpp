#include "runtime/graph/guards.h"

namespace gpulane {
namespace {

constexpr const char* kCountGuard = R"(
struct Rule { size: vec3u, first: u32, limit: vec3u, axes: u32 }
@group(0) @binding(0) var<storage, read> given: array<u32>;
@group(0) @binding(1) var<storage, read_write> guarded: array<u32, 7>;
@group(0) @binding(2) var<uniform> rule: Rule;

@compute @workgroup_size(1)
fn guard_counts() {
  var counts = vec3u(1);
  for (var axis = 0u; axis < rule.axes; axis++) { counts[axis] = given[rule.first + axis]; }
  if (stopped()) { counts = vec3u(0); }
  let workgroups = counts / rule.size + vec3u(counts % rule.size != vec3u(0));
  if (any(workgroups > rule.limit)) {
    guarded = array(0, 0, 0, 1, counts.x, counts.y, counts.z);
  } else {
    for (var axis = 0u; axis < 3; axis++) { guarded[axis] = workgroups[axis]; }
  }
}
)";
constexpr const char* kOutsideLoop = "fn stopped() -> bool { return false; }";
constexpr const char* kInLoop = R"(
@group(0) @binding(3) var<storage, read_write> state: array<u32, 2>;
fn stopped() -> bool { return state[0] != 0; }
)";

constexpr const char* kLoopGuard = R"(
struct State { stopped: u32, rounds: u32 }
struct Table { count: u32, flag_index: u32, counts: array<u32> }
@group(0) @binding(0) var<storage, read_write> state: State;
@group(0) @binding(1) var<storage, read_write> counts: array<u32>;
@group(0) @binding(2) var<storage, read> table: Table;
@group(0) @binding(3) var<storage, read> flag: array<u32>;
var<workgroup> running: u32;

@compute @workgroup_size(64)
fn guard_round(@builtin(local_invocation_index) thread: u32) {
  if (thread == 0) {
    running = u32(state.stopped == 0 && state.rounds < table.count && flag[table.flag_index] != 0);
    state = State(1 - running, state.rounds + running);
  }
  workgroupBarrier();
  for (var i = thread; i < arrayLength(&counts); i += 64) { counts[i] = table.counts[i] * running; }
}
)";

}  // namespace

std::shared_ptr<const Kernel> count_guard(KernelCache& kernels, bool in_loop, const Deadline& deadline) {
  return kernels.get({.code = concat(kCountGuard, in_loop ? kInLoop : kOutsideLoop)}, deadline);
}

std::shared_ptr<const Kernel> loop_guard(KernelCache& kernels) { return kernels.get({.code = kLoopGuard}); }

}  // namespace gpulane
