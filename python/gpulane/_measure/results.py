"""What a benchmark returns."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from .. import _display
from .._display import format_bytes, format_percent, format_seconds
from .statistics import Times

if TYPE_CHECKING:
    from rich.table import Table

_BINS = 10
_BAR_COLUMNS = 40


@dataclass(frozen=True)
class Benchmark:
    """The time of one repeat of a kernel or a graph.

    Attributes:
        gpu: From the GPU's timestamps. None if the device has none.
        wall: From submission to completion on the host's clock, over the repeats of a sample.
        noise: That of `gpu`, else of `wall`.
        stop_reason: "settled", "budget" or "max_samples".
        repeats: How many ran back to back in each sample.
        dispatch_count: The dispatches of one repeat.
        barriers: The replay mode.
        barrier_count: The barriers between the dispatches of one repeat.
        cache: "warm" or "cold".
        rotated_bytes: The size of all the copies through which a cold benchmark went; 0 when warm.
        rotated_copies: How many copies of each rotated buffer that was; 0 when warm.
        gb_per_s: `traffic_bytes` over the median GPU time, in 10^9 bytes. None if either is unknown.
        gflop_per_s: Likewise for `flops`.
    """

    gpu: Times | None
    wall: Times
    noise: float | None
    stop_reason: str
    repeats: int
    dispatch_count: int
    barriers: str
    barrier_count: int
    cache: str
    rotated_bytes: int
    rotated_copies: int
    gb_per_s: float | None
    gflop_per_s: float | None

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as plain values, for JSON."""
        return dataclasses.asdict(self)

    def table(self) -> Table:
        """Return the quantiles of both clocks, as a Rich table."""
        headers = ("clock", "min", "p25", "median", "p75", "p95", "max", "noise")
        rows = []
        for name, t in (("gpu", self.gpu), ("wall", self.wall)):
            times = (t.min_s, t.p25_s, t.median_s, t.p75_s, t.p95_s, t.max_s) if t else (None,) * 6
            rows.append((name, *map(format_seconds, times), format_percent(t.noise if t else None)))
        return _display.table(headers, rows, right=headers[1:])

    def histogram(self) -> Table:
        """Return the samples of `gpu`, or else of `wall`, as a Rich table of bars."""
        bins = histogram(self.gpu or self.wall)
        most = max(count for _, count in bins)
        rows = [
            (f"{format_seconds(low)}", count, "#" * -(-count * _BAR_COLUMNS // most)) for low, count in bins
        ]
        headers = (f"{'gpu' if self.gpu else 'wall'} time from", "samples", "")
        return _display.table(headers, rows, right=headers[:2])

    def __str__(self) -> str:
        clock = (
            "on the GPU's clock" if self.gpu else "on the host's clock (the device has no usable timestamps)"
        )
        parts = [f"{format_seconds((self.gpu or self.wall).median_s)} {clock}"]
        parts += [f"noise {format_percent(self.noise)}"] if self.noise is not None else []
        parts += [f"{self.gb_per_s:.4g} GB/s"] if self.gb_per_s is not None else []
        parts += [f"{self.gflop_per_s:.4g} GFLOP/s"] if self.gflop_per_s is not None else []
        parts += [f"cold, through {format_bytes(self.rotated_bytes)}"] if self.cache == "cold" else []
        parts += [f"{len(self.wall.samples_s)} samples of {self.repeats} ({self.stop_reason})"]
        return ", ".join(parts)


def histogram(times: Times) -> list[tuple[float, int]]:
    """The lower edge and the count of each bin. Far outliers share a last bin, so they flatten no other."""
    fence = times.p75_s + 3 * (times.p75_s - times.p25_s)
    top = max(sample for sample in times.samples_s if sample <= fence)
    width = (top - times.min_s) / _BINS
    counts = [0] * (_BINS if width else 1)
    for sample in times.samples_s:
        if sample <= top:
            counts[min(int((sample - times.min_s) / width), _BINS - 1) if width else 0] += 1
    outliers = [sample for sample in times.samples_s if sample > top]
    bins = [(times.min_s + index * width, count) for index, count in enumerate(counts)]
    return [*bins, (min(outliers), len(outliers))] if outliers else bins
