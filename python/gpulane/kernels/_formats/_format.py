"""What describes a format, and how its blocks are laid out on the device."""

import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Floats = NDArray[np.floating[Any]]

# Rows are interleaved in fours; see wgsl/weights.wgsl.
PANEL = 4
# Working on this much at a time keeps the temporaries in the cache.
_PIECE_BYTES = 1 << 19


@dataclass(frozen=True)
class Format:
    """One way to store weights. Each function takes `uint8[blocks, block_bytes]`, as GGUF has them.

    Attributes:
        decoder: The WGSL that wgsl/weights.wgsl asks for.
        values: The weights of each block. The selftest checks the decoder against it.
        bound: For each block, a size that none of its weights exceeds.
        split: Deals all of a block's bytes into named planes, so that the decoder's loads are aligned.
            Each is `[blocks, bytes]`, or `[blocks, sub-blocks, bytes]`. The widest loads come first.
            Plain floats have none, and stay as they are.
    """

    name: str
    block_weights: int
    block_bytes: int
    decoder: str
    values: Callable[[Bytes], Floats]
    bound: Callable[[Bytes], Floats]
    split: Callable[[Bytes], dict[str, Bytes]] | None = None

    @property
    def quantized(self) -> bool:
        return self.split is not None

    @functools.cached_property
    def plane_starts(self) -> dict[str, int]:
        """For each plane, how many bytes of each block are in the planes before it."""
        starts, total = {}, 0
        for name, plane in (
            self.split(np.zeros((1, self.block_bytes), np.uint8)) if self.split else {}
        ).items():
            starts[name], total = total, total + plane.size
        return starts

    @property
    def constants(self) -> dict[str, int]:
        """What wgsl/weights.wgsl and the decoder need to know of the layout."""
        return {"PANEL": PANEL, "BLOCK_WEIGHTS": self.block_weights, **self.plane_starts}

    def flags(self, k: int) -> set[str]:
        """The options of wgsl/weights.wgsl, for rows of `k` weights."""
        options = {"QUANTIZED": self.quantized, "HEADED": self.block_weights > 32, "RAGGED": k % 32}
        return {name for name, holds in options.items() if holds}

    def largest_weight(self, rows: Bytes) -> float:
        """A bound on the size of every finite weight in `rows[count, row_bytes]`."""
        largest = 0.0
        with np.errstate(all="ignore"):
            for _, piece in _pieces(rows):
                bounds = self.bound(piece.reshape(-1, self.block_bytes))
                largest = max(largest, float(bounds.max(initial=0, where=np.isfinite(bounds))))
        return largest

    def pack(self, rows: Bytes) -> Bytes:
        """The device's copy of `rows[count, row_bytes]`: the same bits, padded to a whole load."""
        if self.split is None:
            return rows.reshape(-1)
        packed = np.zeros(-(-rows.size // 16) * 16, np.uint8)
        blocks = rows.size // self.block_bytes
        for first, piece in _pieces(rows):
            for name, plane in self.split(piece.reshape(-1, self.block_bytes)).items():
                start = blocks * self.plane_starts[name] + first * (plane.size // len(piece))
                _interleave(plane, len(piece), packed[start : start + plane.size])
        return packed


def _pieces(rows: Bytes) -> Iterator[tuple[int, Bytes]]:
    """Runs of whole panels, each with its first row. The last panel may be narrow, and is then alone."""
    step, whole = PANEL * max(1, _PIECE_BYTES // (PANEL * rows.shape[1])), len(rows) - len(rows) % PANEL
    for start, stop in itertools.pairwise(sorted({*range(0, whole, step), whole, len(rows)})):
        yield start, np.ascontiguousarray(rows[start:stop])


def _interleave(plane: Bytes, rows: int, out: Bytes) -> None:
    """From [panel, row, cell] to [panel, cell, row], where a cell is the plane's last axis."""
    cell, width = np.dtype((np.void, plane.shape[-1])), min(rows, PANEL)
    cells = plane.view(cell).reshape(rows // width, width, -1)
    out.view(cell).reshape(len(cells), -1, width)[...] = cells.swapaxes(1, 2)
