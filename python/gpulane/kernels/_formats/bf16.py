"""BF16: the high halves of floats."""

import numpy as np

from ._format import Bytes, Floats, Format

_DECODER = """
fn one_weight(row: Row, index: u32) -> f32 {
  return bitcast<f32>((load_word(row, index / 2u) >> (index % 2u * 16u)) << 16u);
}

fn four_weights(row: Row, first: u32, i: u32) -> vec4f {
  let words = pair_of(load_vector(row, 4u * first + i / 2u), i);
  return bitcast<vec4f>((words.xxyy << vec4u(16u, 0u, 16u, 0u)) & vec4u(0xffff0000u));
}
"""


def _values(blocks: Bytes) -> Floats:
    return (blocks.view("<u2").astype(np.uint32) << 16).view(np.float32)


FORMAT = Format(
    "BF16",
    block_weights=1,
    block_bytes=2,
    decoder=_DECODER,
    values=_values,
    bound=lambda blocks: abs(_values(blocks)),
)
