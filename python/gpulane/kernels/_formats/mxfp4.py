"""MXFP4: a byte for a power of two, then 32 floats of 4 bits. Doubled, those are whole numbers."""

import numpy as np

from ._fields import unpack
from ._format import Bytes, Floats, Format

_DOUBLED = np.array([0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12], np.int8)

_DECODER = """
const BIASED = false;

fn load_block(row: Row, header: Header, b: u32) -> Block {
  let at = cell(row, b);
  let exponent = byte_at(row, SCALES, at);
  let scale = bitcast<f32>(select((exponent - 1u) << 23u, 0x00200000u << exponent, exponent < 2u));
  return Block(vector_at(row, CODES, at), vec4u(), vec2f(scale), vec2f());
}

fn codes(block: Block, i: u32) -> u32 {
  const ONES = 0x01010101u;
  let bits = four_bits(block.low, i);
  // Past 4, the steps are 2, 2 and 4. `extra` is 0 to 3, and so its low two bits are both set only for 12.
  let extra = bits & (((bits >> 2u) & ONES) * 3u);
  let size = (bits & (7u * ONES)) + extra + (extra & (extra << 1u));
  let negated = ((0x80u * ONES) - size) ^ (0x80u * ONES);
  return size ^ ((size ^ negated) & (((bits >> 3u) & ONES) * 255u));
}
"""


def _scales(blocks: Bytes) -> Floats:
    return np.ldexp(1.0, blocks[:, :1].astype(np.int32) - 128)


FORMAT = Format(
    "MXFP4",
    block_weights=32,
    block_bytes=17,
    decoder=_DECODER,
    values=lambda blocks: _scales(blocks) * _DOUBLED[unpack(blocks[:, 1:], 4, 16)],
    bound=lambda blocks: 12 * _scales(blocks),
    split=lambda blocks: {"CODES": blocks[:, 1:], "SCALES": blocks[:, :1]},
)
