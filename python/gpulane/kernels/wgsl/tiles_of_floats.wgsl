// By quad, so that neighbouring threads read neighbouring banks. The odd length does the same for writes.
var<workgroup> w_tile: array<array<vec4f, ROWS>, 8>;
var<workgroup> x_tile: array<array<vec4f, SLOTS + 1u>, 8>;

fn stage_row(r: u32, block: Block) {
  for (var i = 0u; i < 8u; i++) {  // unroll
    w_tile[i][r] = dequantize(block, i);
  }
}

fn stage_x(slots_used: u32, b: u32, thread: u32) {
  for (var item = thread; item < 8u * slots_used; item += THREADS) {
    x_tile[item % 8u][item / 8u] = load_x(x_rows[item / 8u], 8u * b + item % 8u);
  }
}

fn add_staged(sums: ptr<function, Sums>, row: u32, first: u32) {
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
