"""Q8_0: an f16 scale, then 32 signed bytes."""

import numpy as np

from ._fields import half
from ._format import Format

_DECODER = """
const BIASED = false;

fn load_block(row: Row, header: Header, b: u32) -> Block {
  let at = cell(row, b);
  let scale = f16_at(row, SCALES, at);
  return Block(vector_at(row, CODES, 2u * at), vector_at(row, CODES, 2u * at + 1u), vec2f(scale), vec2f());
}

fn codes(block: Block, i: u32) -> u32 {
  return select(block.low, block.high, i >= 4u)[i % 4u];
}
"""

FORMAT = Format(
    "Q8_0",
    block_weights=32,
    block_bytes=34,
    decoder=_DECODER,
    values=lambda blocks: half(blocks, 0) * blocks[:, 2:].view(np.int8),
    bound=lambda blocks: 128 * abs(half(blocks, 0)),
    split=lambda blocks: {"CODES": blocks[:, 2:], "SCALES": blocks[:, :2]},
)
