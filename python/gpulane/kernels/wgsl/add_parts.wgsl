// Each of PARTS threads leaves its part of a row's sum here. A side's rows are together.
var<workgroup> parts: array<array<f32, ROWS>, PARTS>;

fn add_parts(tile: Tile, top: u32, thread: u32) {
  workgroupBarrier();
  for (var r = thread; r < RESULTS; r += THREADS) {
    var totals = vec2f();
    for (var p = 0u; p < PARTS; p++) {  // unroll
      totals += vec2f(parts[p][r], parts[p][r + ROWS - RESULTS]);
    }
    store(tile, tile.first, top + r, totals.x, totals.y);
  }
}
