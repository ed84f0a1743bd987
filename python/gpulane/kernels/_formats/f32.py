"""F32: plain floats."""

from ._format import Format

_DECODER = """
fn one_weight(row: Row, index: u32) -> f32 {
  return bitcast<f32>(load_word(row, index));
}

fn four_weights(row: Row, first: u32, i: u32) -> vec4f {
  return bitcast<vec4f>(load_vector(row, 8u * first + i));
}
"""

FORMAT = Format(
    "F32",
    block_weights=1,
    block_bytes=4,
    decoder=_DECODER,
    values=lambda blocks: blocks.view("<f4"),
    bound=lambda blocks: abs(blocks.view("<f4")),
)
