"""Summaries of samples, and the rule that says when there are enough. Both see only numbers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean, median

from .._display import fields_text
from .._errors import ArgumentError

MIN_SAMPLES = 10
MAX_SAMPLES = 2000

# Scales a median absolute deviation to the standard deviation of a normal distribution.
_MAD_TO_SIGMA = 1.4826
_Z_95 = 1.96


@dataclass(frozen=True)
class Times:
    """The samples of a benchmark on one clock, and their summary.

    Attributes:
        samples_s: The time of one repeat in each sample, in the order measured.
        min_s: The shortest.
        p25_s: The 25th percentile.
        median_s: The median.
        p75_s: The 75th percentile.
        p95_s: The 95th percentile.
        max_s: The longest.
        mean_s: The mean.
        noise: The standard deviation divided by the median, estimated so that a few interrupted samples do
            not affect it. It is None with fewer than three samples, or a median of 0.
    """

    samples_s: tuple[float, ...] = field(repr=False)
    min_s: float
    p25_s: float
    median_s: float
    p75_s: float
    p95_s: float
    max_s: float
    mean_s: float
    noise: float | None

    __str__ = fields_text

    def quantile_s(self, share: float) -> float:
        """Return the time that a fraction `share` of the samples do not exceed.

        Raises:
            ArgumentError: `share` is not a number from 0 to 1.
        """
        if not (isinstance(share, int | float) and 0 <= share <= 1):
            raise ArgumentError(f"The quantile is {share!r:.80}; expected a number from 0 to 1.")
        return _quantile(sorted(self.samples_s), share)


def _quantile(ordered: Sequence[float], share: float) -> float:
    below, fraction = divmod(share * (len(ordered) - 1), 1)
    low, high = ordered[int(below)], ordered[min(int(below) + 1, len(ordered) - 1)]
    return low + (high - low) * fraction


def summarize(samples: Sequence[float]) -> Times:
    ordered = sorted(samples)
    low, p25, middle, p75, p95, high = (_quantile(ordered, share) for share in (0, 0.25, 0.5, 0.75, 0.95, 1))
    noise = None
    if len(ordered) >= 3 and middle > 0:
        noise = _MAD_TO_SIGMA * median(abs(sample - middle) for sample in ordered) / middle
    return Times(tuple(samples), low, p25, middle, p75, p95, high, fmean(ordered), noise)


def is_settled(samples: Sequence[float], precision: float) -> bool:
    """Whether the median is known to within `precision` of itself, and has stopped moving."""
    count = len(samples)
    if count < MIN_SAMPLES:
        return False
    ordered = sorted(samples)
    allowed = 2 * precision * _quantile(ordered, 0.5)
    # The ranks between which the true median lies 19 times in 20, whatever the distribution.
    rank = max(0, math.floor((count - _Z_95 * math.sqrt(count)) / 2))
    if allowed <= 0 or ordered[count - 1 - rank] - ordered[rank] > allowed:
        return False
    # Those ranks assume independent samples. A clock that is still rising breaks that, and shows here.
    return abs(median(samples[: count // 2]) - median(samples[count // 2 :])) <= allowed


def stop_reason(
    samples: Sequence[float], *, elapsed_s: float, budget_s: float, precision: float
) -> str | None:
    """Why sampling should stop now: "settled", "budget" or "max_samples". None means go on."""
    if is_settled(samples, precision):
        return "settled"
    if len(samples) >= MAX_SAMPLES:
        return "max_samples"
    return "budget" if samples and elapsed_s >= budget_s else None
