#include "add_parts.wgsl"

// Matrix times vector, for drivers that run on a CPU. There a load from a different address in each
// thread is a slow gather. So all eight threads load the same block, and each multiplies one of its quads.
fn run(index: u32, thread: u32, subgroups: vec2u) {
  #include "take_tile.wgsl"  // declares tile and top, or returns if this workgroup has no work
  var sums = array<f32, ROWS>();
  for (var t = 0u; t < term_count(); t++) {
    let term = term_of(tile, t);
    for (var b = 0u; b < blocks_for(term.expert); b++) {
      let xs = term.share * load_x(term.x_row, 8u * b + thread);
      let x_sum = dot(xs, vec4f(1.0));
      for (var r = 0u; r < ROWS; r++) {  // unroll
        let block = block_at(weight_row(term.expert, top + r % RESULTS, r / RESULTS), b);
        sums[r] += select(block.scale.x, block.scale.y, thread >= 4u) * dot(quad(block, thread), xs);
        if BIASED {
          sums[r] += select(block.bias.x, block.bias.y, thread >= 4u) * x_sum;
        }
      }
    }
  }
  for (var r = 0u; r < ROWS; r++) {  // unroll
    parts[thread][r] = sums[r];
  }
  add_parts(tile, top, thread);
}
