"""Q4_0: an f16 scale, then 32 codes of 4 bits, less 8."""

from ._fields import half, unpack
from ._format import Format

_DECODER = """
const BIASED = true;

fn load_block(row: Row, header: Header, b: u32) -> Block {
  let at = cell(row, b);
  let scale = vec2f(f16_at(row, SCALES, at));
  return Block(vector_at(row, CODES, at), vec4u(), scale, -8.0 * scale);
}

fn codes(block: Block, i: u32) -> u32 {
  return four_bits(block.low, i);
}
"""

FORMAT = Format(
    "Q4_0",
    block_weights=32,
    block_bytes=18,
    decoder=_DECODER,
    values=lambda blocks: half(blocks, 0) * (unpack(blocks[:, 2:], 4, 16) - 8.0),
    bound=lambda blocks: 8 * abs(half(blocks, 0)),
    split=lambda blocks: {"CODES": blocks[:, 2:], "SCALES": blocks[:, :2]},
)
