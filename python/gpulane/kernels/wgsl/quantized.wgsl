// A quantized tensor is a few planes, one after another, each with one field of every block. In a plane,
// rows are interleaved in panels, so that neighbouring threads read neighbouring memory whether they
// spread along a row or across rows. The last panel may be narrower.
fn interleaved(row: Row, position: u32, per_row: u32) -> u32 {
  let first = row.index - row.index % PANEL;
  return first * per_row + row.index % PANEL + position * min(PANEL, shape.stored_rows - first);
}

// The place of block b in a plane with a cell for each 32 weights.
fn cell(row: Row, b: u32) -> u32 {
  return interleaved(row, b, block_count());
}

// The same, in a plane with a cell for each header.
fn header_cell(row: Row, b: u32) -> u32 {
  return interleaved(row, b / GROUP, block_count() / GROUP);
}

// A plane's constant is how many bytes of each of the format's blocks come before it.
fn plane_start(plane: u32, cell_bytes: u32) -> u32 {
  return shape.stored_rows * (block_count() / GROUP) * (plane / cell_bytes);
}

fn vector_at(row: Row, plane: u32, at: u32) -> vec4u {
  return load_vector(row, plane_start(plane, 16u) + at);
}

fn two_words_at(row: Row, plane: u32, at: u32) -> vec2u {
  let index = 2u * (plane_start(plane, 8u) + at);
  return vec2u(load_word(row, index), load_word(row, index + 1u));
}

fn word_at(row: Row, plane: u32, at: u32) -> u32 {
  return load_word(row, plane_start(plane, 4u) + at);
}

// In the low half of the result. The high half has no meaning.
fn two_bytes_at(row: Row, plane: u32, at: u32) -> u32 {
  let index = plane_start(plane, 2u) + at;
  return load_word(row, index / 2u) >> (index % 2u * 16u);
}

fn f16_at(row: Row, plane: u32, at: u32) -> f32 {
  return unpack2x16float(two_bytes_at(row, plane, at)).x;
}

fn byte_at(row: Row, plane: u32, at: u32) -> u32 {
  let index = plane_start(plane, 1u) + at;
  return (load_word(row, index / 4u) >> (index % 4u * 8u)) & 255u;
}

// Quad i of 32 codes, a code to a byte. The first quads are the lowest fields of every byte, and so on.
fn four_bits(words: vec4u, i: u32) -> u32 {
  return (words[i % 4u] >> (i / 4u * 4u)) & 0x0f0f0f0fu;
}

fn two_bits(words: vec2u, i: u32) -> u32 {
  return (words[i % 2u] >> (i / 2u * 2u)) & 0x03030303u;
}

fn one_bit(word: u32, i: u32) -> u32 {
  return (word >> i) & 0x01010101u;
}

fn quad(block: Block, i: u32) -> vec4f {
  return vec4f(unpack4xI8(codes(block, i)));
}
