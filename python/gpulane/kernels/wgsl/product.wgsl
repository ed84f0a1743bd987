#include "grid.wgsl"

// What every matrix product shares. A kernel is this file and one of each of these:
//
//   weights_*  load_block(row, b) and quad(block, i): a row's 32 weights from 32 * b are
//              block.scale * quad(block, 0..7) + block.bias
//   x_*        load_x(row, q): the activations from 4 * q
//   route_*    find_tile(index), and slot_at(position) where a tile has several slots
//   a variant  the entry point
//
// A slot is one row of the output: token * used + the token's choice.

struct Shape {
  slots: u32,
  slots_per_x: u32,  // how many consecutive slots read one row of x
  k: u32,
  n: u32,
  experts: u32,
  // The part of the weights that is bound.
  first_expert: u32,
  expert_count: u32,
  first_row: u32,
  row_count: u32,
  weight_gain: f32,  // a power of two that brings the weights into the range of f16
}

// Up to SLOTS slots that chose one expert. For skipped slots it is `shape.experts` or more.
struct Tile {
  expert: u32,
  first: u32,
  count: u32,
}

@group(0) @binding(0) var<uniform> shape: Shape;
@group(0) @binding(1) var<storage, read_write> out: array<f32>;

// Quantized rows are interleaved in fours, so that neighbouring threads read neighbouring memory
// whether they spread along a row or across rows.
const PANEL = 4u;

fn block_count() -> u32 {
  return (shape.k + 31u) / 32u;
}

fn cell(row: u32, b: u32) -> u32 {
  return (row / PANEL * block_count() + b) * PANEL + row % PANEL;
}

// The first of the workgroup's ROWS rows.
fn first_row_of(group: Group) -> u32 {
  return group_index(group) % groups_across() * ROWS;
}

fn groups_across() -> u32 {
  return (shape.row_count + ROWS - 1u) / ROWS;
}

// The workgroup's slots. It has none if they are for another dispatch, which binds other experts.
fn tile_of(group: Group) -> Tile {
  let tile = find_tile(group_index(group) / groups_across());
  let elsewhere = tile.expert < shape.experts && tile.expert - shape.first_expert >= shape.expert_count;
  return Tile(tile.expert, tile.first, select(tile.count, 0u, elsewhere));
}

// Skipped slots multiply nothing, and so store zeros.
fn blocks_for(expert: u32) -> u32 {
  return select(0u, block_count(), expert < shape.experts);
}

// Rows past the end repeat the last one, so that only the store needs a guard.
fn weight_row(expert: u32, row: u32) -> u32 {
  let padded = (shape.row_count + PANEL - 1u) / PANEL * PANEL;
  return (expert - shape.first_expert) * padded + min(row, shape.row_count - 1u);
}

fn store(slot: u32, row: u32, value: f32) {
  if row < shape.row_count {
    out[slot * shape.n + shape.first_row + row] = value;
  }
}

// In this order it is four fused multiply-adds; sum + dot(a, b) is five operations.
fn add_dot(sum: f32, a: vec4f, b: vec4f) -> f32 {
  return sum + a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w;
}

// Quads 0 to 3 are the low halves of 16 bytes, and quads 4 to 7 the high halves.
fn nibbles(words: vec4u, i: u32) -> u32 {
  return (words[i % 4u] >> (i / 4u * 4u)) & 0x0f0f0f0fu;
}

fn half_of(word: u32, index: u32) -> f32 {
  return unpack2x16float(word >> (index % 2u * 16u)).x;
}

fn dequantize(block: Block, i: u32) -> vec4f {
  let scaled = block.scale * quad(block, i);
  return select(scaled, scaled + block.bias, BIASED);
}
