"""IQ4_NL: an f16 scale, then 32 indices of 4 bits into a table of uneven levels."""

import numpy as np

from ._fields import half, unpack
from ._format import Format

_LEVELS = np.array([-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113], np.int8)

_DECODER = """
const BIASED = false;

fn load_block(row: Row, header: Header, b: u32) -> Block {
  let at = cell(row, b);
  return Block(vector_at(row, CODES, at), vec4u(), vec2f(f16_at(row, SCALES, at)), vec2f());
}

fn codes(block: Block, i: u32) -> u32 {
  let index = unpack4xU8(four_bits(block.low, i));
  let odd = (index & vec4u(4u)) != vec4u();
  let early = select(LEVELS.xxxx, LEVELS.yyyy, odd);
  let late = select(LEVELS.zzzz, LEVELS.wwww, odd);
  return pack4xU8(select(early, late, index >= vec4u(8u)) >> (index % 4u * 8u));
}
"""

FORMAT = Format(
    "IQ4_NL",
    block_weights=32,
    block_bytes=18,
    decoder=f"const LEVELS = vec4u{tuple(_LEVELS.view('<u4').tolist())};{_DECODER}",
    values=lambda blocks: half(blocks, 0) * _LEVELS[unpack(blocks[:, 2:], 4, 16)],
    bound=lambda blocks: 127 * abs(half(blocks, 0)),
    split=lambda blocks: {"CODES": blocks[:, 2:], "SCALES": blocks[:, :2]},
)
