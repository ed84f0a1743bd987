"""Q3_K: the high bit and the low 2 of 256 codes, less 4; a 6-bit scale, less 32, for each 16; an f16."""

from ._fields import by_sub_block, half, unpack
from ._format import Bytes, Floats, Format

_DECODER = """
alias Header = vec4u;
const BIASED = true;

fn load_header(row: Row, b: u32) -> Header {
  let at = header_cell(row, b);
  let scales = vec3u(two_words_at(row, LOW_SCALES, at), word_at(row, HIGH_SCALES, at));
  return vec4u(scales, two_bytes_at(row, FACTORS, at));
}

fn load_block(row: Row, header: Header, b: u32) -> Block {
  let at = cell(row, b);
  let quad = b % 8u / 2u;
  let sixes = ((select(header.x, header.y, quad % 2u == 1u) >> (quad / 2u * 4u)) & 0x0f0f0f0fu)
      | (((header.z >> (2u * quad)) & 0x03030303u) << 4u);
  let scale = unpack2x16float(header.w).x * vec2f(unpack4xI8(sixes >> (b % 2u * 16u)).xy - 32);
  return Block(two_words_at(row, LOW, at).xyxy, vec4u(word_at(row, HIGH, at)), scale, -4.0 * scale);
}

fn codes(block: Block, i: u32) -> u32 {
  return two_bits(block.low.xy, i) | (one_bit(block.high.x, i) << 2u);
}
"""


def _values(blocks: Bytes) -> Floats:
    codes = unpack(blocks[:, 32:96], 2, 32) | unpack(blocks[:, :32], 1, 32) << 2
    scales = unpack(blocks[:, 96:104], 4, 8) | unpack(blocks[:, 104:108], 2, 4) << 4
    return (half(blocks, 108) * (scales - 32.0)).repeat(16, axis=1) * (codes - 4.0)


FORMAT = Format(
    "Q3_K",
    block_weights=256,
    block_bytes=110,
    decoder=_DECODER,
    values=_values,
    bound=lambda blocks: 32 * 4 * abs(half(blocks, 108)),
    split=lambda blocks: {
        "LOW": by_sub_block(blocks[:, 32:96], 2),
        "LOW_SCALES": blocks[:, 96:104],
        "HIGH": by_sub_block(blocks[:, :32], 1),
        "HIGH_SCALES": blocks[:, 104:108],
        "FACTORS": blocks[:, 108:],
    },
)
