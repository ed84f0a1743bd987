#include "add_parts.wgsl"
#include "block_dot.wgsl"

// Matrix times vector with no optional feature. It reads as matvec.wgsl does, with a team of threads in
// place of a subgroup, and adds up the team's parts in workgroup memory.
const SPAN = THREAD_RESULTS * PANEL;
const TEAM = PARTS * PANEL;

fn run(index: u32, thread: u32, subgroups: vec2u) {
  #include "take_tile.wgsl"  // declares tile and top, or returns if this workgroup has no work
  let row = thread / TEAM * SPAN + thread % PANEL;
  let part = thread / PANEL % PARTS;
  var sums = array<f32, THREAD_ROWS>();
  for (var t = 0u; t < term_count(); t++) {
    let term = term_of(tile, t);
    for (var b = part; b < blocks_for(term.expert); b += PARTS) {
      let xs = load_xs(term.x_row, b);
      for (var r = 0u; r < THREAD_ROWS; r++) {  // unroll
        let block = block_at(weight_row(term.expert, top + row + r / SIDES * PANEL, r % SIDES), b);
        sums[r] += term.share * block_dot(block, xs);
      }
    }
  }
  for (var r = 0u; r < THREAD_ROWS; r++) {  // unroll
    parts[part][r % SIDES * RESULTS + row + r / SIDES * PANEL] = sums[r];
  }
  add_parts(tile, top, thread);
}
