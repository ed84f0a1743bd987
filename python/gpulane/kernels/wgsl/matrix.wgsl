#include "gains.wgsl"

// Grouped tiles on subgroup matrices. The tile's rows are cut into PARTS, one for each of the first
// subgroups. THREADS is at least PARTS times the largest subgroup size, so there are always enough of
// them; any others only help to load.
alias Left = subgroup_matrix_left<Element, MATRIX_K, MATRIX_M>;
alias Right = subgroup_matrix_right<Element, MATRIX_N, MATRIX_K>;
alias Result = subgroup_matrix_result<f32, MATRIX_N, MATRIX_M>;

const PART_ROWS = ROWS / PARTS;
const QUADS = 8u * DEPTH;  // DEPTH blocks of each row are staged at a time
const STRIDE = QUADS + 2u;  // the padding spreads rows over the banks, and keeps them 16-byte aligned

var<workgroup> w_tile: array<vec4<Element>, ROWS * STRIDE>;
var<workgroup> x_tile: array<vec4<Element>, SLOTS * STRIDE>;
var<workgroup> finished: array<f32, MATRIX_M * ROWS>;
var<workgroup> x_rows: array<u32, SLOTS>;
var<workgroup> x_gains: array<f32, SLOTS>;

// Blocks past the end of a row are zeros, in both tiles.
fn stage(tile: Tile, first_row: u32, start: u32, thread: u32) {
  let last = block_count() - 1u;
  for (var item = thread; item < ROWS * DEPTH; item += THREADS) {
    let row = item / (PANEL * DEPTH) * PANEL + item % PANEL;
    let step = item / PANEL % DEPTH;
    var block = tile_block(tile, first_row, row, min(start + step, last));
    let gain = select(0.0, weight_gain(), start + step <= last);
    block.scale *= gain;
    block.bias *= gain;
    for (var i = 0u; i < 8u; i++) {  // unroll
      w_tile[row * STRIDE + 8u * step + i] = vec4<Element>(dequantize(block, i));
    }
  }
  for (var item = thread; item < tile.count * QUADS; item += THREADS) {
    let s = item / QUADS;
    let q = 8u * start + item % QUADS;
    let values = load_x(x_rows[s], min(q, 8u * last + 7u)) * x_gains[s];
    x_tile[s * STRIDE + item % QUADS] = vec4<Element>(select(vec4f(), values, q / 8u <= last));
  }
}

fn run(index: u32, thread: u32, subgroups: vec2u) {
  #include "take_tile.wgsl"  // declares tile and top, or returns if this workgroup has no work
  let part = subgroups.x;
  for (var s = thread; s < tile.count; s += THREADS) {
    let x_row = slot_at(tile.first + s) / shape.slots_per_x;
    x_rows[s] = x_row;
    x_gains[s] = x_gain(x_row);
  }
  let blocks = blocks_for(tile.expert);
  var sums = array<array<Result, ACROSS>, DOWN>();
  for (var start = 0u; start < blocks; start += DEPTH) {
    workgroupBarrier();
    stage(tile, top, start, thread);
    workgroupBarrier();
    if part < PARTS {
      for (var q = 0u; q < QUADS; q += MATRIX_K / 4u) {
        var ws = array<Right, ACROSS>();
        for (var a = 0u; a < ACROSS; a++) {  // unroll
          let row = part * PART_ROWS + a * MATRIX_N;
          ws[a] = subgroupMatrixLoad<Right, col_major>(&w_tile, row * STRIDE + q, STRIDE);
        }
        for (var d = 0u; d < DOWN; d++) {  // unroll
          if d * MATRIX_M < tile.count {
            let xs = subgroupMatrixLoad<Left, row_major>(&x_tile, d * MATRIX_M * STRIDE + q, STRIDE);
            for (var a = 0u; a < ACROSS; a++) {  // unroll
              sums[d][a] = subgroupMatrixMultiplyAccumulate(xs, ws[a], sums[d][a]);
            }
          }
        }
      }
    }
  }
  // A tile's slots are scattered over the output, so the sums go through workgroup memory.
  for (var d = 0u; d < DOWN; d++) {  // unroll
    if d * MATRIX_M < tile.count {
      workgroupBarrier();
      if part < PARTS {
        for (var a = 0u; a < ACROSS; a++) {  // unroll
          subgroupMatrixStore<row_major>(&finished, part * PART_ROWS + a * MATRIX_N, sums[d][a], ROWS);
        }
      }
      workgroupBarrier();
      let items = min(tile.count - d * MATRIX_M, MATRIX_M) * RESULTS;
      for (var item = thread; item < items; item += THREADS) {
        let s = d * MATRIX_M + item / RESULTS;
        let at = item / RESULTS * ROWS + item % RESULTS;
        let both = vec2f(finished[at], finished[at + ROWS - RESULTS]) / weight_gain() / x_gains[s];
        store(tile, slot_at(tile.first + s), top + item % RESULTS, both.x, both.y);
      }
    }
  }
}
