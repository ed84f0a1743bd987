"""Q6_K: the low 4 and the high 2 bits of 256 codes, less 32; a signed byte to scale each 16; an f16."""

import numpy as np

from ._fields import by_sub_block, half, unpack
from ._format import Bytes, Floats, Format

_DECODER = """
alias Header = f32;
const BIASED = true;

fn load_header(row: Row, b: u32) -> Header {
  return f16_at(row, FACTORS, header_cell(row, b));
}

fn load_block(row: Row, header: Header, b: u32) -> Block {
  let at = cell(row, b);
  let scale = header * vec2f(unpack4xI8(two_bytes_at(row, SCALES, at)).xy);
  return Block(vector_at(row, LOW, at), two_words_at(row, HIGH, at).xyxy, scale, -32.0 * scale);
}

fn codes(block: Block, i: u32) -> u32 {
  return four_bits(block.low, i) | (two_bits(block.high.xy, i) << 4u);
}
"""


def _values(blocks: Bytes) -> Floats:
    codes = unpack(blocks[:, :128], 4, 64) | unpack(blocks[:, 128:192], 2, 32) << 4
    return (half(blocks, 208) * blocks[:, 192:208].view(np.int8)).repeat(16, axis=1) * (codes - 32.0)


FORMAT = Format(
    "Q6_K",
    block_weights=256,
    block_bytes=210,
    decoder=_DECODER,
    values=_values,
    bound=lambda blocks: 128 * 32 * abs(half(blocks, 208)),
    split=lambda blocks: {
        # The low bits run for 64 bytes, so each 32 hold sub-blocks that are two apart.
        "LOW": by_sub_block(blocks[:, :128], 4).take([0, 2, 1, 3, 4, 6, 5, 7], axis=1),
        "HIGH": by_sub_block(blocks[:, 128:192], 2),
        "SCALES": blocks[:, 192:208].reshape(-1, 8, 2),
        "FACTORS": blocks[:, 208:],
    },
)
