// Grouped tiles, for batches. A workgroup dequantizes ROWS rows into workgroup memory, one block at a
// time, and uses them for up to SLOTS slots of one expert. Each thread keeps a small tile of sums.
const ACROSS = ROWS / THREAD_ROWS;

// By quad, so that neighbouring threads read neighbouring banks. The odd length does the same for writes.
var<workgroup> w_tile: array<array<vec4f, ROWS>, 8>;
var<workgroup> x_tile: array<array<vec4f, SLOTS + 1u>, 8>;
var<workgroup> x_rows: array<u32, SLOTS>;

fn run(index: u32, thread: u32, subgroups: vec2u) {
  #include "take_tile.wgsl"  // declares tile and top, or returns if this workgroup has no work
  for (var s = thread; s < tile.count; s += THREADS) {
    x_rows[s] = slot_at(tile.first + s) / shape.slots_per_x;
  }
  let row = thread % ACROSS;
  let first = thread / ACROSS * THREAD_SLOTS;
  let blocks = blocks_for(tile.expert);
  var sums = array<array<f32, THREAD_ROWS>, THREAD_SLOTS>();
  for (var b = 0u; b < blocks; b++) {
    workgroupBarrier();
    for (var r = thread; r < ROWS; r += THREADS) {
      let block = block_at(weight_row(tile.expert, top + r % RESULTS, r / RESULTS), b);
      for (var i = 0u; i < 8u; i++) {  // unroll
        w_tile[i][r] = dequantize(block, i);
      }
    }
    for (var item = thread; item < 8u * tile.count; item += THREADS) {
      x_tile[item % 8u][item / 8u] = load_x(x_rows[item / 8u], 8u * b + item % 8u);
    }
    workgroupBarrier();
    if first < tile.count {
      for (var i = 0u; i < 8u; i++) {
        var ws = array<vec4f, THREAD_ROWS>();
        for (var r = 0u; r < THREAD_ROWS; r++) {  // unroll
          ws[r] = w_tile[i][row + r * ACROSS];
        }
        for (var s = 0u; s < THREAD_SLOTS; s++) {  // unroll
          let xs = x_tile[i][first + s];
          for (var r = 0u; r < THREAD_ROWS; r++) {  // unroll
            sums[s][r] = add_dot(sums[s][r], ws[r], xs);
          }
        }
      }
    }
  }
  for (var s = 0u; s < THREAD_SLOTS; s++) {  // unroll
    if first + s < tile.count {
      let slot = slot_at(tile.first + first + s);
      for (var r = 0u; r < THREAD_RESULTS; r++) {  // unroll
        store(tile, slot, top + row + r * ACROSS, sums[s][r], sums[s][r + THREAD_ROWS - THREAD_RESULTS]);
      }
    }
  }
}
