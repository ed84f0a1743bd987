"""Q5_K: Q4_K's header, the fifth bits of 256 codes, and their low four."""

from ._fields import SCALES_AND_MINIMA, by_sub_block, half, scaled_with_minima, unpack
from ._format import Bytes, Floats, Format

_DECODER = """
fn load_block(row: Row, header: Header, b: u32) -> Block {
  let at = cell(row, b);
  return with_factors(vector_at(row, LOW, at), vec4u(word_at(row, HIGH, at)), header, b);
}

fn codes(block: Block, i: u32) -> u32 {
  return four_bits(block.low, i) | (one_bit(block.high.x, i) << 4u);
}
"""


def _values(blocks: Bytes) -> Floats:
    return scaled_with_minima(blocks, unpack(blocks[:, 48:], 4, 32) | unpack(blocks[:, 16:48], 1, 32) << 4)


FORMAT = Format(
    "Q5_K",
    block_weights=256,
    block_bytes=176,
    decoder=SCALES_AND_MINIMA + _DECODER,
    values=_values,
    bound=lambda blocks: 63 * (31 * abs(half(blocks, 0)) + abs(half(blocks, 2))),
    split=lambda blocks: {
        "LOW": by_sub_block(blocks[:, 48:], 4),
        "HEADERS": blocks[:, :16],
        "HIGH": by_sub_block(blocks[:, 16:48], 1),
    },
)
