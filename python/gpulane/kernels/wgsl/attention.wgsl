#include "kv_cache.wgsl"
#include "ordered.wgsl"

// Attention with a running softmax, so that no score outlives its tile of THREADS keys.
//
// A row is one query head of one token. A workgroup takes ROWS rows that share their keys, and one of SPLITS
// runs of those keys. With several runs it leaves partial sums in `out`, and `join` then adds them up.
@group(0) @binding(6) var<storage, read> q: array<f32>;
@group(0) @binding(7) var<storage, read> partials: array<vec4f>;
@group(0) @binding(8) var<storage, read_write> out: array<vec4f>;

const LOWEST = -1e38;
// While values are summed, a thread has one quad of every LANES-th value.
const LANES = THREADS / QUADS;
// A partial sum is its quads, and then its highest score and its total weight.
const PARTIAL = QUADS + 1u;

var<workgroup> highest: array<atomic<u32>, ROWS>;
// These hold the queries and a tile's weights, and at the end each thread's sums and total weights.
var<workgroup> quads: array<array<vec4f, THREADS>, ROWS>;
var<workgroup> weights: array<array<f32, THREADS>, ROWS>;

fn keys_per_split() -> u32 {
  return (position + token_count() + SPLITS * THREADS - 1u) / (SPLITS * THREADS) * THREADS;
}

// A row's place among all heads of all tokens.
fn head_index(row: u32, kv_head: u32) -> u32 {
  return (row / GROUP * KV_HEADS + kv_head) * GROUP + row % GROUP;
}

fn load_query(row: u32, kv_head: u32, quad: u32) -> vec4f {
  let head = head_index(row, kv_head) * 4u * QUADS;
  var query = vec4f();
  for (var i = 0u; i < 4u; i++) {  // unroll
    let turn = rotation(4u * quad + i, position + row / GROUP);
    query[i] = turn.own * q[head + 4u * quad + i] + turn.other * q[head + turn.partner];
  }
  return query * sizes.scale;
}

@compute @workgroup_size(THREADS)
#if FIXED_SUBGROUP
@subgroup_size(SUBGROUP_SIZE)
#endif
fn attend(group: Group, @builtin(local_invocation_index) thread: u32) {
  let split = group_index(group) % SPLITS;
  let kv_head = group_index(group) / SPLITS % KV_HEADS;
  let top = group_index(group) / (SPLITS * KV_HEADS) * ROWS;
  let rows = token_count() * GROUP;
  let first = split * keys_per_split();
  if top >= rows || first >= position + token_count() {
    return;
  }
  let end = min(first + keys_per_split(), position + (min(top + ROWS, rows) - 1u) / GROUP + 1u);

  // With one token, only one workgroup reads each new key, so that one can write it.
  if APPENDS == 1u {
    if end > position && thread < QUADS {
      append_quad(0u, kv_head, thread);
    }
    storageBarrier();
  }
  for (var i = thread; i < ROWS * QUADS; i += THREADS) {
    quads[i / QUADS][i % QUADS] = load_query(min(top + i / QUADS, rows - 1u), kv_head, i % QUADS);
  }
  workgroupBarrier();

  var sums = array<vec4f, ROWS>();
  var totals = array<f32, ROWS>();
  var peaks = array<f32, ROWS>();
  for (var r = 0u; r < ROWS; r++) {  // unroll
    peaks[r] = LOWEST;
  }
  for (var start = first; start < end; start += THREADS) {
    let at = start + thread;
    var scores = array<f32, ROWS>();
    if at < end {
      for (var i = 0u; i < QUADS; i++) {
        let key = load_cached(key_index(at, kv_head) + i);
        for (var r = 0u; r < ROWS; r++) {  // unroll
          scores[r] += dot(quads[r][i], key);
        }
      }
    }
    for (var r = 0u; r < ROWS; r++) {  // unroll
      scores[r] = select(2.0 * LOWEST, scores[r], at < end && at <= position + (top + r) / GROUP);
      atomicMax(&highest[r], to_ordered(max(scores[r], LOWEST)));
    }
    workgroupBarrier();
    for (var r = 0u; r < ROWS; r++) {  // unroll
      let peak = from_ordered(atomicLoad(&highest[r]));
      let shrink = exp2(peaks[r] - peak);
      sums[r] *= shrink;
      totals[r] *= shrink;
      peaks[r] = peak;
      weights[r][thread] = exp2(scores[r] - peak);
    }
    workgroupBarrier();
    if thread < LANES * QUADS {
      for (var i = thread / QUADS; i < min(THREADS, end - start); i += LANES) {
        let value = load_cached(key_index(start + i, kv_head) + VALUES + thread % QUADS);
        for (var r = 0u; r < ROWS; r++) {  // unroll
          sums[r] += weights[r][i] * value;
          totals[r] += weights[r][i];
        }
      }
    }
  }

  workgroupBarrier();
  for (var r = 0u; r < ROWS; r++) {  // unroll
    quads[r][thread] = sums[r];
    weights[r][thread] = totals[r];
  }
  workgroupBarrier();
  for (var i = thread; i < min(ROWS, rows - top) * QUADS; i += THREADS) {
    store_quad(head_index(top + i / QUADS, kv_head) * SPLITS + split, i / QUADS, i % QUADS);
  }
}

fn store_quad(place: u32, r: u32, quad: u32) {
  var sum = vec4f();
  var total = 0.0;
  for (var lane = 0u; lane < LANES; lane++) {
    sum += quads[r][lane * QUADS + quad];
    total += weights[r][lane * QUADS];
  }
  if SPLITS == 1u {
    out[place * QUADS + quad] = sum / total;
    return;
  }
  out[place * PARTIAL + quad] = sum;
  if quad == 0u {
    out[place * PARTIAL + QUADS] = vec4f(from_ordered(atomicLoad(&highest[r])), total, 0.0, 0.0);
  }
}

@compute @workgroup_size(THREADS)
fn join(group: Group, @builtin(local_invocation_index) thread: u32) {
  let index = group_index(group) * THREADS + thread;
  if index >= token_count() * GROUP * VALUES {
    return;
  }
  var sum = vec4f();
  var total = 0.0;
  var peak = LOWEST;
  for (var split = 0u; split * keys_per_split() < position + token_count(); split++) {
    let place = (index / QUADS * SPLITS + split) * PARTIAL;
    let part = partials[place + QUADS];
    let higher = max(peak, part.x);
    let shrink = exp2(vec2f(peak, part.x) - higher);
    sum = sum * shrink.x + partials[place + index % QUADS] * shrink.y;
    total = total * shrink.x + part.y * shrink.y;
    peak = higher;
  }
  out[index] = sum / total;
}
