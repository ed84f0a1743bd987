"""The bit fields that several formats have."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._format import Bytes, Floats


def half(blocks: Bytes, offset: int) -> Floats:
    """The f16 at this offset of each block, as a column."""
    return blocks[:, offset : offset + 2].view("<f2").astype(np.float32)


def unpack(packed: Bytes, bits: int, run: int) -> Bytes:
    """One byte for each field. Each `run` bytes give all their lowest fields, then the next, and so on."""
    shifts = np.arange(0, 8, bits, dtype=np.uint8)[:, None]
    fields = packed.reshape(len(packed), -1, 1, run) >> shifts & np.uint8((1 << bits) - 1)
    return fields.reshape(len(packed), -1)


def by_sub_block(packed: Bytes, bits: int) -> Bytes:
    """Give each sub-block of 32 weights its own `4 * bits` bytes, as `[blocks, sub-blocks, bytes]`.

    In the K formats, 32 bytes hold `8 // bits` sub-blocks, one in each field. Cut those bytes into as many
    chunks, and this is a transpose of chunks and fields. So the result unpacks with a run of `4 * bits`.
    """
    count, chunk = 8 // bits, np.dtype((np.void, 4 * bits))
    words = packed.view(chunk).reshape(-1, count).T.copy().view(np.uint32)
    while count := count // 2:
        shift = np.uint32(count * bits)
        pairs = words.reshape(-1, 2, count, words.shape[1])
        swapped = (pairs[:, 0] >> shift ^ pairs[:, 1]) & np.uint32(0xFFFF_FFFF // ((1 << count * bits) + 1))
        pairs[:, 0] ^= swapped << shift
        pairs[:, 1] ^= swapped
    return words.view(chunk).T.copy().view(np.uint8).reshape(len(packed), -1, 4 * bits)


def scaled_with_minima(blocks: Bytes, codes: NDArray[np.integer[Any]]) -> Floats:
    """The weights of Q4_K and Q5_K, whose 16-byte header has a 6-bit scale and minimum for each sub-block."""
    scales, minima, rest = blocks[:, 4:8], blocks[:, 8:12], blocks[:, 12:16]
    scale = half(blocks, 0) * np.hstack([scales & 63, rest & 15 | scales >> 6 << 4])
    minimum = half(blocks, 2) * np.hstack([minima & 63, rest >> 4 | minima >> 6 << 4])
    return (scale[..., None] * codes.reshape(-1, 8, 32) - minimum[..., None]).reshape(-1, 256)


# The same in WGSL, for a plane named HEADERS.
SCALES_AND_MINIMA = """
alias Header = vec4u;
const BIASED = true;

fn load_header(row: Row, b: u32) -> Header {
  return vector_at(row, HEADERS, header_cell(row, b));
}

fn with_factors(low: vec4u, high: vec4u, header: Header, b: u32) -> Block {
  // The last four sub-blocks borrow the top bits of the first four.
  let bytes = header.yzw >> vec3u(b % 4u * 8u);
  let late = (vec2u(bytes.z, bytes.z >> 4u) & vec2u(15u)) | ((bytes.xy >> vec2u(2u)) & vec2u(48u));
  let sixes = vec2i(select(bytes.xy & vec2u(63u), late, b % 8u >= 4u));
  let factors = unpack2x16float(header.x) * vec2f(sixes);
  return Block(low, high, factors.xx, -factors.yy);
}
"""
