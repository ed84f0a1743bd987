#include "grid.wgsl"
#include "ordered.wgsl"
#include "workgroup_sum.wgsl"

// One workgroup draws one row's token. Nothing is sorted: top-k and top-p each find the lowest logit that they
// keep, a byte at a time. A logit's key is its value as an ordered integer.
struct Settings {
  rows: u32,
  vocabulary: u32,
  temperature: f32,
  top_k: u32,
  top_p: f32,
  seed: u32,
}

@group(0) @binding(0) var<uniform> settings: Settings;
@group(0) @binding(1) var<uniform> position: u32;
@group(0) @binding(2) var<storage, read> logits: array<u32>;
@group(0) @binding(3) var<storage, read_write> out: array<i32>;

const NO_TOKEN = 0xffffffffu;
const LOWEST_FINITE_KEY = 0x00800000u;
const HIGHEST_FINITE_KEY = 0xff7fffffu;
const NAN_KEY = 0xffffffffu;
// Atomics add only integers, so top-p counts probability in shares of this.
const CERTAINTY = 2147483648.0;

var<workgroup> best_key: atomic<u32>;
var<workgroup> best_token: atomic<u32>;  // inverted, so that the greatest is the first
var<workgroup> bins: array<atomic<u32>, THREADS>;
var<workgroup> found: vec2u;

var<private> row_start: u32;
var<private> best: f32;

// By their bits, since a driver may assume that no float is NaN or infinite. Past the row's end it is 0.
fn key_of(token: u32) -> u32 {
  let bits = logits[row_start + min(token, settings.vocabulary - 1u)];
  let magnitude = bits & 0x7fffffffu;
  let key = min(to_ordered(bitcast<f32>(select(bits, 0u, magnitude == 0u))), HIGHEST_FINITE_KEY);
  return select(0u, select(key, NAN_KEY, magnitude > 0x7f800000u), token < settings.vocabulary);
}

// Four loads at once, since one workgroup alone cannot hide their latency.
fn keys_from(token: u32) -> vec4u {
  return vec4u(key_of(token), key_of(token + THREADS), key_of(token + 2u * THREADS), key_of(token + 3u * THREADS));
}

// Relative to the best token's.
fn weight_of(key: u32, least: u32) -> f32 {
  return select(0.0, exp((from_ordered(max(key, least)) - best) / settings.temperature), key >= least);
}

fn thread_weight(thread: u32, least: u32) -> f32 {
  var sum = 0.0;
  for (var token = thread; token < settings.vocabulary; token += 4u * THREADS) {
    let keys = keys_from(token);
    for (var i = 0u; i < 4u; i++) {  // unroll
      sum += weight_of(keys[i], least);
    }
  }
  return sum;
}

// The highest key such that the tokens at or above it amount to `wanted`, or `least` if all fall short. Each
// amounts to its weight times `share`, or to 1 if that is 0.
fn cut_off(thread: u32, least: u32, wanted: u32, share: f32) -> u32 {
  var state = vec2u(0u, wanted);  // the key's bytes so far, and what is still wanted within them
  for (var shift = 24u; shift < 32u; shift -= 8u) {
    for (var token = thread; token < settings.vocabulary; token += 4u * THREADS) {
      let keys = keys_from(token);
      for (var i = 0u; i < 4u; i++) {  // unroll
        if keys[i] >= least && (keys[i] ^ state.x) >> shift < 256u {
          let amount = select(u32(weight_of(keys[i], least) * share + 0.5), 1u, share == 0.0);
          atomicAdd(&bins[(keys[i] >> shift) & 255u], amount);
        }
      }
    }
    workgroupBarrier();
    if thread == 0u {
      var bin = 255u;
      while bin > 0u && atomicLoad(&bins[bin]) < state.y {
        state.y -= atomicLoad(&bins[bin]);
        bin--;
      }
      found = vec2u(state.x | (bin << shift), state.y);
    }
    state = workgroupUniformLoad(&found);
    atomicStore(&bins[thread], 0u);
    workgroupBarrier();
  }
  return max(state.x, least);
}

// MurmurHash3's finalizer.
fn mix_bits(value: u32) -> u32 {
  var bits = (value ^ (value >> 16u)) * 0x85ebca6bu;
  bits = (bits ^ (bits >> 13u)) * 0xc2b2ae35u;
  return bits ^ (bits >> 16u);
}

// In [0, 1).
fn random(counter: u32) -> f32 {
  let stream = mix_bits(settings.seed + 0x9e3779b9u);
  return f32(mix_bits(mix_bits(counter ^ stream) + stream) >> 8u) / 16777216.0;
}

// Chooses a thread by the weight of its tokens, and then one of those. Rounding can leave a little of the
// draw over at the end, and then the last one with any weight is taken.
fn draw(thread: u32, row: u32, least: u32) {
  let total = workgroup_sum(thread, thread_weight(thread, least));
  if thread == 0u {
    var left = random(position + row) * total;
    for (var other = 0u; other < THREADS && left >= 0.0; other++) {
      if addends[other] > 0.0 {
        found = vec2u(other, bitcast<u32>(left));
      }
      left -= addends[other];
    }
  }
  let chosen = workgroupUniformLoad(&found);
  if thread == chosen.x {
    var left = bitcast<f32>(chosen.y);
    for (var token = thread; token < settings.vocabulary && left >= 0.0; token += THREADS) {
      let weight = weight_of(key_of(token), least);
      if weight > 0.0 {
        out[row] = i32(token);
      }
      left -= weight;
    }
  }
}

// The best key, and the first token that has it.
fn find_best(thread: u32) -> vec2u {
  var own = vec2u(0u, NO_TOKEN);
  for (var token = thread; token < settings.vocabulary; token += 4u * THREADS) {
    let keys = keys_from(token);
    for (var i = 0u; i < 4u; i++) {  // unroll
      own = select(own, vec2u(keys[i], token + i * THREADS), keys[i] > own.x);
    }
  }
  atomicMax(&best_key, own.x);
  workgroupBarrier();
  if own.x == atomicLoad(&best_key) {
    atomicMax(&best_token, ~own.y);
  }
  workgroupBarrier();
  if thread == 0u {
    found = vec2u(atomicLoad(&best_key), ~atomicLoad(&best_token));
  }
  return workgroupUniformLoad(&found);
}

@compute @workgroup_size(THREADS)
fn main(group: Group, @builtin(local_invocation_index) thread: u32) {
  let row = group_index(group);
  if row >= settings.rows {
    return;
  }
  row_start = row * settings.vocabulary;
  let winner = find_best(thread);
  let hopeless = winner.x == NAN_KEY || winner.x < LOWEST_FINITE_KEY;
  if hopeless || !(settings.temperature >= 1e-30) || settings.top_k == 1u {
    if thread == 0u {
      out[row] = select(i32(winner.y), -1, hopeless);
    }
    return;
  }
  best = from_ordered(winner.x);
  var least = LOWEST_FINITE_KEY;
  if settings.top_k > 0u && settings.top_k < settings.vocabulary {
    least = cut_off(thread, least, settings.top_k, 0.0);
  }
  if settings.top_p < 1.0 {
    let total = workgroup_sum(thread, thread_weight(thread, least));
    least = cut_off(thread, least, max(u32(settings.top_p * CERTAINTY), 1u), CERTAINTY / total);
  }
  draw(thread, row, least);
}
