// Matrix times vector, for drivers that run on a CPU. There a load from a different address in each
// thread is a slow gather. So all eight threads load the same block, and each multiplies one of its quads.
var<workgroup> parts: array<array<f32, THREADS>, ROWS>;

@compute @workgroup_size(THREADS)
fn main(group: Group, @builtin(local_invocation_index) thread: u32) {
  #include "take_tile.wgsl"  // declares tile and top, or returns if this workgroup has no work
  let x_row = tile.first / shape.slots_per_x;
  let blocks = blocks_for(tile.expert);
  var sums = array<f32, ROWS>();
  for (var b = 0u; b < blocks; b++) {
    let xs = load_x(x_row, 8u * b + thread);
    let x_sum = dot(xs, vec4f(1.0));
    for (var r = 0u; r < ROWS; r++) {  // unroll
      let block = load_block(weight_row(tile.expert, top + r), b);
      sums[r] += block.scale * dot(quad(block, thread), xs);
      if BIASED {
        sums[r] += block.bias * x_sum;
      }
    }
  }
  for (var r = 0u; r < ROWS; r++) {  // unroll
    parts[r][thread] = sums[r];
  }
  workgroupBarrier();
  for (var r = thread; r < ROWS; r += THREADS) {
    var total = 0.0;
    for (var p = 0u; p < THREADS; p++) {  // unroll
      total += parts[r][p];
    }
    store(tile.first, top + r, total);
  }
}
