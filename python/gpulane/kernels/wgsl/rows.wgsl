#include "block_dot.wgsl"

// Matrix times vector, for drivers that run on a CPU. Each thread has whole rows, so all read the same
// activations, which is almost free there, and each header is loaded once. There is no barrier.
fn run(index: u32, thread: u32, subgroups: vec2u) {
  #include "take_tile.wgsl"  // declares tile and top, or returns if this workgroup has no work
  var sums = array<f32, THREAD_ROWS>();
  for (var t = 0u; t < term_count(); t++) {
    let term = term_of(tile, t);
    var rows = array<Row, THREAD_ROWS>();
    for (var r = 0u; r < THREAD_ROWS; r++) {  // unroll
      rows[r] = weight_row(term.expert, top + thread + r / SIDES * THREADS, r % SIDES);
    }
    for (var start = 0u; start < blocks_for(term.expert); start += GROUP) {
      var headers = array<Header, THREAD_ROWS>();
      for (var r = 0u; r < THREAD_ROWS; r++) {  // unroll
        headers[r] = load_header(rows[r], start);
      }
      for (var j = 0u; j < GROUP; j++) {
        let xs = load_xs(term.x_row, start + j);
        for (var r = 0u; r < THREAD_ROWS; r++) {  // unroll
          sums[r] += term.share * block_dot(load_block(rows[r], headers[r], start + j), xs);
        }
      }
    }
  }
  for (var r = 0u; r < THREAD_RESULTS; r++) {  // unroll
    store(tile, tile.first, top + thread + r * THREADS, sums[r * SIDES], sums[r * SIDES + SIDES - 1u]);
  }
}
