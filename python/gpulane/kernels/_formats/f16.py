"""F16: IEEE half floats. Reading them needs no shader-f16."""

import numpy as np

from ._format import Format

_DECODER = """
fn one_weight(row: Row, index: u32) -> f32 {
  return half_of(load_word(row, index / 2u), index);
}

fn four_weights(row: Row, first: u32, i: u32) -> vec4f {
  return four_halves(pair_of(load_vector(row, 4u * first + i / 2u), i));
}
"""

FORMAT = Format(
    "F16",
    block_weights=1,
    block_bytes=2,
    decoder=_DECODER,
    values=lambda blocks: blocks.view("<f2"),
    bound=lambda blocks: (blocks.view("<u2") & 0x7FFF).view(np.float16),
)
