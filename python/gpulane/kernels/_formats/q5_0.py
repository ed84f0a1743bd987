"""Q5_0: an f16 scale, the fifth bits of 32 codes, and their low four. A code is less 16."""

from ._fields import half, unpack
from ._format import Bytes, Floats, Format

_DECODER = """
const BIASED = true;

fn load_block(row: Row, header: Header, b: u32) -> Block {
  let at = cell(row, b);
  let scale = vec2f(f16_at(row, SCALES, at));
  return Block(vector_at(row, LOW, at), vec4u(word_at(row, HIGH, at)), scale, -16.0 * scale);
}

fn codes(block: Block, i: u32) -> u32 {
  // The product moves each of four bits to bit 4 of its own byte.
  let fifth = (((block.high.x >> (4u * i)) & 15u) * 0x02040810u) & 0x10101010u;
  return four_bits(block.low, i) | fifth;
}
"""


def _values(blocks: Bytes) -> Floats:
    codes = unpack(blocks[:, 6:], 4, 16) | unpack(blocks[:, 2:6], 1, 1) << 4
    return half(blocks, 0) * (codes - 16.0)


FORMAT = Format(
    "Q5_0",
    block_weights=32,
    block_bytes=22,
    decoder=_DECODER,
    values=_values,
    bound=lambda blocks: 16 * abs(half(blocks, 0)),
    split=lambda blocks: {"LOW": blocks[:, 6:], "HIGH": blocks[:, 2:6], "SCALES": blocks[:, :2]},
)
