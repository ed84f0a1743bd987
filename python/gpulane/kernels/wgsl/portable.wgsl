#include "block_dot.wgsl"

// Matrix times vector with no optional feature. It reads as matvec.wgsl does, with a team of threads in
// place of a subgroup, and adds up the team's parts in workgroup memory.
const SPAN = THREAD_ROWS * PANEL;
const TEAM = PARTS * PANEL;

var<workgroup> parts: array<array<f32, ROWS>, PARTS>;

@compute @workgroup_size(THREADS)
fn main(group: Group, @builtin(local_invocation_index) thread: u32) {
  #include "take_tile.wgsl"  // declares tile and top, or returns if this workgroup has no work
  let x_row = tile.first / shape.slots_per_x;
  let row = thread / TEAM * SPAN + thread % PANEL;
  let part = thread / PANEL % PARTS;
  let blocks = blocks_for(tile.expert);
  var sums = Sums();
  for (var b = part; b < blocks; b += PARTS) {
    var xs = array<vec4f, 8>();
    for (var i = 0u; i < 8u; i++) {  // unroll
      xs[i] = load_x(x_row, 8u * b + i);
    }
    add_block(&sums, tile.expert, top + row, b, xs);
  }
  for (var r = 0u; r < THREAD_ROWS; r++) {  // unroll
    parts[part][row + r * PANEL] = sums[r];
  }
  workgroupBarrier();
  for (var r = thread; r < ROWS; r += THREADS) {
    var total = 0.0;
    for (var p = 0u; p < PARTS; p++) {  // unroll
      total += parts[p][r];
    }
    store(tile.first, top + r, total);
  }
}
