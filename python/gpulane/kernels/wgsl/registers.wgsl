// Grouped tiles that stay in registers, for drivers that run on a CPU. There workgroup memory is as slow
// as any other and barriers are dear, while a load from one address for all threads is almost free.
fn run(index: u32, thread: u32, subgroups: vec2u) {
  #include "take_tile.wgsl"  // declares tile and top, or returns if this workgroup has no work
  var x_rows = array<u32, SLOTS>();
  for (var s = 0u; s < SLOTS; s++) {  // unroll
    x_rows[s] = slot_at(tile.first + min(s, tile.count - 1u)) / shape.slots_per_x;
  }
  let row = top + thread;
  let blocks = blocks_for(tile.expert);
  var sums = array<array<f32, THREAD_ROWS>, SLOTS>();
  for (var b = 0u; b < blocks; b++) {
    var held = array<Block, THREAD_ROWS>();
    for (var r = 0u; r < THREAD_ROWS; r++) {  // unroll
      held[r] = block_at(weight_row(tile.expert, row + r / SIDES * THREADS, r % SIDES), b);
    }
    // Unrolled, this loop would outgrow the CPU's cache of decoded instructions.
    for (var i = 0u; i < 8u; i++) {
      var ws = array<vec4f, THREAD_ROWS>();
      for (var r = 0u; r < THREAD_ROWS; r++) {  // unroll
        ws[r] = dequantize(held[r], i);
      }
      for (var s = 0u; s < SLOTS; s++) {  // unroll
        if s < tile.count {
          let xs = load_x(x_rows[s], 8u * b + i);
          for (var r = 0u; r < THREAD_ROWS; r++) {  // unroll
            sums[s][r] = add_dot(sums[s][r], ws[r], xs);
          }
        }
      }
    }
  }
  for (var s = 0u; s < SLOTS; s++) {  // unroll
    if s < tile.count {
      let slot = slot_at(tile.first + s);
      for (var r = 0u; r < THREAD_RESULTS; r++) {  // unroll
        store(tile, slot, row + r * THREADS, sums[s][r * SIDES], sums[s][r * SIDES + SIDES - 1u]);
      }
    }
  }
}
