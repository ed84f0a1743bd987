"""Q4_K: a header of scales and minima for 8 sub-blocks, then 256 codes of 4 bits."""

from ._fields import SCALES_AND_MINIMA, by_sub_block, half, scaled_with_minima, unpack
from ._format import Format

_DECODER = """
fn load_block(row: Row, header: Header, b: u32) -> Block {
  return with_factors(vector_at(row, CODES, cell(row, b)), vec4u(), header, b);
}

fn codes(block: Block, i: u32) -> u32 {
  return four_bits(block.low, i);
}
"""

FORMAT = Format(
    "Q4_K",
    block_weights=256,
    block_bytes=144,
    decoder=SCALES_AND_MINIMA + _DECODER,
    values=lambda blocks: scaled_with_minima(blocks, unpack(blocks[:, 16:], 4, 32)),
    bound=lambda blocks: 63 * (15 * abs(half(blocks, 0)) + abs(half(blocks, 2))),
    split=lambda blocks: {"CODES": by_sub_block(blocks[:, 16:], 4), "HEADERS": blocks[:, :16]},
)
