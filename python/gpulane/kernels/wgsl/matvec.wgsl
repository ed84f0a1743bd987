enable subgroups;
diagnostic(off, subgroup_uniformity);
#include "block_dot.wgsl"

// Matrix times vector, for few tokens. A subgroup takes THREAD_ROWS panels: each quad of its lanes has
// one block of a panel's four rows, so the subgroup reads one unbroken run of weights. A quad loads its
// activations once and shares them. There is no workgroup memory and no barrier.
@compute @workgroup_size(THREADS)
fn main(group: Group, @builtin(subgroup_id) subgroup: u32, @builtin(num_subgroups) subgroups: u32) {
  #include "take_tile.wgsl"  // declares tile and top, or returns if this workgroup has no work
  let blocks = blocks_for(tile.expert);
  let x_row = tile.first / shape.slots_per_x;
  // Counted, because a subgroup need not be full.
  let lane = subgroupExclusiveAdd(1u);
  let quads = subgroupAdd(1u) / 4u;

  const SPAN = THREAD_ROWS * PANEL;
  for (var first = subgroup * SPAN; first < ROWS; first += subgroups * SPAN) {
    let row = top + first + lane % 4u;
    var sums = Sums();
    for (var start = 0u; start < blocks; start += quads) {
      // Lanes past the end multiply by zeros, so that the subgroup stays together.
      let inside = start + lane / 4u < blocks;
      let b = min(start + lane / 4u, blocks - 1u);
      let low = select(vec4f(), load_x(x_row, 8u * b + lane % 4u), inside);
      let high = select(vec4f(), load_x(x_row, 8u * b + 4u + lane % 4u), inside);
      var xs = array<vec4f, 8>();
      for (var i = 0u; i < 4u; i++) {  // unroll
        xs[i] = quadBroadcast(low, i);
        xs[i + 4u] = quadBroadcast(high, i);
      }
      add_block(&sums, tile.expert, row, b, xs);
    }
    let own = vec4u(lane % 4u) == vec4u(0u, 1u, 2u, 3u);
    for (var r = 0u; r < THREAD_ROWS; r++) {  // unroll
      let totals = subgroupAdd(select(vec4f(), vec4f(sums[r]), own));
      if lane < 4u {
        store(tile.first, row + r * PANEL, totals[lane]);
      }
    }
  }
}
