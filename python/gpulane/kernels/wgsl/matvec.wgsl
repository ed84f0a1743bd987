#include "block_dot.wgsl"

// Matrix times vector, for few tokens. A subgroup takes THREAD_ROWS panels: each quad of its lanes has
// one block of a panel's four rows, so the subgroup reads one unbroken run of weights. A quad loads its
// activations once and shares them.
//
// Each subgroup has rows of its own, which needs no workgroup memory and no barrier. Few rows would then
// leave most of a GPU idle, so with SPLIT the subgroups have the same rows, and each a part of their length.
#if SPLIT
#include "add_parts.wgsl"
#endif

// Each lane of a quad brings one quad of each half of the block.
fn share(low: vec4f, high: vec4f) -> Xs {
#if INTEGER
  var largest = max(largest_bits_of(low), largest_bits_of(high));
  largest = max(largest, quadSwapX(largest));
  var xs = Xs();
  xs.step = step_for(max(largest, quadSwapY(largest)));
  let digits = vec4u(digits_of(low, xs.step), digits_of(high, xs.step));
  for (var i = 0u; i < 4u; i++) {  // unroll
    let theirs = quadBroadcast(digits, i);
    xs.digits[i] = theirs.xy;
    xs.digits[i + 4u] = theirs.zw;
  }
#else
  var xs = Xs();
  for (var i = 0u; i < 4u; i++) {  // unroll
    xs.quads[i] = quadBroadcast(low, i);
    xs.quads[i + 4u] = quadBroadcast(high, i);
  }
#endif
  xs.sums = vec2f(dot(low, vec4f(1.0)), dot(high, vec4f(1.0)));
  xs.sums += quadSwapX(xs.sums);
  xs.sums += quadSwapY(xs.sums);
  return xs;
}

// The subgroup's sums for a lane's rows. It takes the blocks in `span`, counted through all of the terms.
fn row_sums(tile: Tile, row: u32, lane: u32, span: vec2u) -> array<f32, THREAD_ROWS> {
  let quads = subgroupAdd(1u) / 4u;  // counted, because a subgroup need not be full
  var sums = array<f32, THREAD_ROWS>();
  for (var t = 0u; t < term_count(); t++) {
    let term = term_of(tile, t);
    let before = vec2u(t * block_count());
    let own = min(max(span, before) - before, vec2u(blocks_for(term.expert)));
#if RAGGED
    // Each number is a load of its own, and a whole block of them would not fit a lane's registers.
    for (var q = 8u * own.x + lane / 4u; q < 8u * own.y; q += quads) {
      let xs = load_x(term.x_row, q);
      for (var r = 0u; r < THREAD_ROWS; r++) {  // unroll
        let block = block_at(weight_row(term.expert, row + r / SIDES * PANEL, r % SIDES), q / 8u);
        sums[r] += term.share * dot(quad(block, q % 8u), xs);
      }
    }
#else
    for (var start = own.x; start < own.y; start += quads) {
      // Lanes past the end multiply by zeros, so that the subgroup stays together.
      let inside = start + lane / 4u < own.y;
      let b = min(start + lane / 4u, own.y - 1u);
      let low = select(vec4f(), load_x(term.x_row, 8u * b + lane % 4u), inside);
      let high = select(vec4f(), load_x(term.x_row, 8u * b + 4u + lane % 4u), inside);
      let xs = share(low, high);
      for (var r = 0u; r < THREAD_ROWS; r++) {  // unroll
        let block = block_at(weight_row(term.expert, row + r / SIDES * PANEL, r % SIDES), b);
        sums[r] += term.share * block_dot(block, xs);
      }
    }
#endif
  }
  let place = vec4u(lane % 4u) == vec4u(0u, 1u, 2u, 3u);
  for (var r = 0u; r < THREAD_ROWS; r++) {  // unroll
    sums[r] = subgroupAdd(select(vec4f(), vec4f(sums[r]), place))[lane % 4u];
  }
  return sums;
}

fn run(index: u32, thread: u32, subgroups: vec2u) {
  #include "take_tile.wgsl"  // declares tile and top, or returns if this workgroup has no work
  let lane = subgroupExclusiveAdd(1u);
  let blocks = term_count() * block_count();
#if SPLIT
  // Subgroups past PARTS get no blocks. Parts past the subgroups stay at zero.
  let each = (blocks - 1u) / min(subgroups.y, PARTS) + 1u;
  let sums = row_sums(tile, top + lane % 4u, lane, each * (subgroups.x + vec2u(0u, 1u)));
  if lane < 4u && subgroups.x < PARTS {
    for (var r = 0u; r < THREAD_ROWS; r++) {  // unroll
      parts[subgroups.x][r % SIDES * RESULTS + r / SIDES * PANEL + lane] = sums[r];
    }
  }
  add_parts(tile, top, thread);
#else
  const SPAN = THREAD_RESULTS * PANEL;
  for (var first = subgroups.x * SPAN; first < RESULTS; first += subgroups.y * SPAN) {
    let row = top + first + lane % 4u;
    let sums = row_sums(tile, row, lane, vec2u(0u, blocks));
    if lane < 4u {
      for (var r = 0u; r < THREAD_RESULTS; r++) {  // unroll
        store(tile, tile.first, row + r * PANEL, sums[r * SIDES], sums[r * SIDES + SIDES - 1u]);
      }
    }
  }
#endif
}
