// Grouped tiles, for batches. A workgroup stages ROWS rows in workgroup memory, one block at a time, and
// uses them for up to SLOTS slots of one expert. Each thread keeps a small tile of sums.
const ACROSS = ROWS / THREAD_ROWS;

alias Sums = array<array<f32, THREAD_ROWS>, THREAD_SLOTS>;

var<workgroup> x_rows: array<u32, SLOTS>;

// Each has stage_row, stage_x and add_staged.
#if INTEGER
#include "tiles_of_integers.wgsl"
#else
#include "tiles_of_floats.wgsl"
#endif

fn run(index: u32, thread: u32, subgroups: vec2u) {
  #include "take_tile.wgsl"  // declares tile and top, or returns if this workgroup has no work
  for (var s = thread; s < tile.count; s += THREADS) {
    x_rows[s] = slot_at(tile.first + s) / shape.slots_per_x;
  }
  let row = thread % ACROSS;
  let first = thread / ACROSS * THREAD_SLOTS;
  let blocks = blocks_for(tile.expert);
  var sums = Sums();
  for (var b = 0u; b < blocks; b++) {
    workgroupBarrier();
#if RAGGED
    // Each weight is a load of its own, and a whole block of them would not fit a thread's registers.
    for (var item = thread; item < 8u * ROWS; item += THREADS) {
      w_tile[item % 8u][item / 8u] = quad(tile_block(tile, top, item / 8u, b), item % 8u);
    }
#else
    for (var r = thread; r < ROWS; r += THREADS) {
      stage_row(r, tile_block(tile, top, r, b));
    }
#endif
    stage_x(tile.count, b, thread);
    workgroupBarrier();
    if first < tile.count {
      add_staged(&sums, row, first);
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
