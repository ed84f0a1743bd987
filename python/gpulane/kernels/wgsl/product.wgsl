#include "grid.wgsl"
#include "tokens.wgsl"
#include "weights.wgsl"
#include "x.wgsl"
#include "routes.wgsl"
#include "result.wgsl"

// What every matrix product shares. A kernel is this file, a format's decoder, a variant, which has
// run(index, thread, subgroups), and an entry point.
//
// A slot is token * used + the token's choice. It is one row of the result, unless the product is SUMMED:
// then a token's slots are weighted and added.
//
// A GATED product has two SIDES, the gate and the up projection, and its result is their activation. A
// workgroup's ROWS rows of weights then give half as many results.

struct Shape {
  tokens: u32,
  first_token: u32,
  capacity: u32,
  used: u32,
  slots_per_x: u32,  // how many consecutive slots read one row of x
  k: u32,
  n: u32,
  experts: u32,
  // The part of the weights that is bound.
  first_expert: u32,
  expert_count: u32,
  first_row: u32,
  row_count: u32,
  stored_rows: u32,
  up_offset: u32,  // where the up projection starts, if it follows the gate in each expert
  weight_gain: f32,  // a power of two that brings the weights into the range of f16
  scale: f32,
}

// Up to SLOTS slots that chose one expert. For skipped slots it is `shape.experts` or more.
struct Tile {
  expert: u32,
  first: u32,
  count: u32,
}

@group(0) @binding(0) var<uniform> shape: Shape;

const RESULTS = ROWS / SIDES;

fn slot_count() -> u32 {
  return live_tokens() * shape.used;
}

fn groups_across() -> u32 {
  return (shape.row_count + RESULTS - 1u) / RESULTS;
}

// The workgroup's slots. It has none if they are for another dispatch, which binds other experts.
fn tile_of(index: u32) -> Tile {
  let tile = find_tile(index / groups_across());
  let elsewhere = tile.expert < shape.experts && tile.expert - shape.first_expert >= shape.expert_count;
  return Tile(tile.expert, tile.first, select(tile.count, 0u, elsewhere));
}

// Skipped slots multiply nothing, and so store zeros.
fn blocks_for(expert: u32) -> u32 {
  return select(0u, block_count(), expert < shape.experts);
}

// Rows past the end repeat the last one, so that only the store needs a guard.
fn weight_row(expert: u32, row: u32, side: u32) -> Row {
  let first = (expert - shape.first_expert) * (shape.row_count + shape.up_offset);
  return Row(first + side * shape.up_offset + min(row, shape.row_count - 1u), side == 1u);
}

// Block b of the workgroup's row r, where each side's rows are together.
fn tile_block(tile: Tile, top: u32, r: u32, b: u32) -> Block {
  return block_at(weight_row(tile.expert, top + r % RESULTS, r / RESULTS), b);
}

#if GATED
#include "activation.wgsl"
#endif
#if BIAS
@group(0) @binding(8) var<storage, read> bias: array<f32>;
#if GATED
@group(0) @binding(9) var<storage, read> up_bias: array<f32>;
#endif
#endif

// `up` is the sum of the last side, which matters only if there are two.
fn store(tile: Tile, slot: u32, row: u32, sum: f32, up: f32) {
  if row >= shape.row_count {
    return;
  }
  let column = shape.first_row + row;
  var sums = vec2f(sum, up);
#if BIAS
  for (var t = 0u; t < term_count(); t++) {
    let term = term_of(tile, t);
    if term.expert < shape.experts {
      let at = term.expert * (shape.n + shape.up_offset) + column;
      sums.x += term.share * bias[at];
#if GATED
      sums.y += up_bias[at + shape.up_offset];
#endif
    }
  }
#endif
#if GATED
  sums.x = activate(sums.x, sums.y);
#endif
  write_result(slot * shape.n + column, sums.x);
}
