#include "grid.wgsl"
#include "tokens.wgsl"

// A workgroup chooses one token's experts. Each expert counts those that beat it, which is its rank.
struct Shape {
  tokens: u32,
  first_token: u32,
  capacity: u32,
}

@group(0) @binding(0) var<uniform> shape: Shape;
@group(0) @binding(1) var<storage, read> logits: array<f32>;
@group(0) @binding(2) var<storage, read_write> ids: array<i32>;
@group(0) @binding(3) var<storage, read_write> weights: array<f32>;

var<workgroup> keys: array<u32, EXPERTS>;
var<workgroup> chosen: array<u32, USED>;

// Integers in the order of the floats, with NaN last. So every rank is taken once, whatever the logits.
fn key_of(logit: f32) -> u32 {
  let bits = bitcast<u32>(logit);
  let size = bits & 0x7fffffffu;
  return select(select(0x80000000u + size, 0x80000000u - size, bits != size), 0u, size > 0x7f800000u);
}

// The logarithm of an expert's weight, before any division. The weight itself could overflow or vanish.
fn log_weight(index: u32) -> f32 {
  let logit = logits[index];
#if SIGMOID
  return min(logit, 0.0) - log(1.0 + exp(-abs(logit)));
#else
  return logit;
#endif
}

@compute @workgroup_size(THREADS)
fn main(group: Group, @builtin(local_invocation_index) thread: u32) {
  let token = group_index(group);
  if token >= live_tokens() {
    return;
  }
  let first = token * EXPERTS;
  for (var e = thread; e < EXPERTS; e += THREADS) {
    keys[e] = key_of(logits[first + e]);
  }
  workgroupBarrier();
  for (var e = thread; e < EXPERTS; e += THREADS) {
    let key = keys[e];
    var rank = 0u;
    for (var other = 0u; other < EXPERTS; other++) {
      rank += u32(keys[other] >= key + u32(other >= e));  // a tie goes to the lower id
    }
    if rank < USED {
      chosen[rank] = e;
    }
  }
  workgroupBarrier();
  if thread >= USED {
    return;
  }
  var best = log_weight(first + chosen[0]);
  var total = 0.0;
#if NORMALIZE
  for (var rank = 0u; rank < USED; rank++) {
    total += exp(log_weight(first + chosen[rank]) - best);
  }
#else
#if SIGMOID
  best = 0.0;
  total = 1.0;
#else
  for (var e = 0u; e < EXPERTS; e++) {
    total += exp(log_weight(first + e) - best);
  }
#endif
#endif
  for (var rank = thread; rank < USED; rank += THREADS) {
    ids[token * USED + rank] = i32(chosen[rank]);
    weights[token * USED + rank] = exp(log_weight(first + chosen[rank]) - best) / total;
  }
}
