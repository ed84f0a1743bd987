#include "grid.wgsl"
#include "tokens.wgsl"

// A counting sort of slots by expert, in three dispatches. Skipped slots sort last, as one more expert.
struct Shape {
  tokens: u32,
  first_token: u32,
  capacity: u32,
  used: u32,
  experts: u32,
}

@group(0) @binding(0) var<uniform> shape: Shape;
@group(0) @binding(1) var<storage, read> ids: array<i32>;
@group(0) @binding(2) var<storage, read_write> tally: array<atomic<u32>>;
@group(0) @binding(3) var<storage, read_write> ranks: array<u32>;
@group(0) @binding(4) var<storage, read_write> counts: array<u32>;
@group(0) @binding(5) var<storage, read_write> offsets: array<u32>;
@group(0) @binding(6) var<storage, read_write> slots: array<u32>;

fn bucket(slot: u32) -> u32 {
  return min(u32(ids[slot]), shape.experts);
}

@compute @workgroup_size(THREADS)
fn count(group: Group, @builtin(local_invocation_index) thread: u32) {
  let slot = group_index(group) * THREADS + thread;
  if slot < live_tokens() * shape.used {
    ranks[slot] = atomicAdd(&tally[bucket(slot)], 1u);
  }
}

var<workgroup> totals: array<u32, THREADS>;

// One workgroup, in which each thread has a run of experts. It leaves the tally at zero, so that the
// three dispatches can be replayed.
@compute @workgroup_size(THREADS)
fn scan(@builtin(local_invocation_index) thread: u32) {
  let run = shape.experts / THREADS + 1u;
  let end = min((thread + 1u) * run, shape.experts + 1u);
  var own = 0u;
  for (var e = thread * run; e < end; e++) {
    own += atomicLoad(&tally[e]);
  }
  var through = own;
  for (var reach = 1u; reach < THREADS; reach *= 2u) {
    totals[thread] = through;
    workgroupBarrier();
    if thread >= reach {
      through += totals[thread - reach];
    }
    workgroupBarrier();
  }
  var offset = through - own;
  for (var e = thread * run; e < end; e++) {
    let size = atomicExchange(&tally[e], 0u);
    if e < shape.experts {
      counts[e] = size;
    }
    offsets[e] = offset;
    offset += size;
  }
}

@compute @workgroup_size(THREADS)
fn scatter(group: Group, @builtin(local_invocation_index) thread: u32) {
  let slot = group_index(group) * THREADS + thread;
  if slot < live_tokens() * shape.used {
    slots[offsets[bucket(slot)] + ranks[slot]] = slot;
  }
}
