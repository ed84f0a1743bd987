"""Where a graph's time goes."""

from __future__ import annotations

import dataclasses
import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median
from typing import TYPE_CHECKING, Any

from .. import _display
from .._compute import values
from .._display import format_percent, format_seconds
from .._files import replacing
from . import options
from .sampling import Run

if TYPE_CHECKING:
    from rich.table import Table

_HOST, _GPU = 1, 2  # the trace's two processes


@dataclass(frozen=True)
class DispatchTime:
    """The time of one dispatch in a `Profile`. The times are None on a device without timestamps.

    Attributes:
        index: Its position in recorded order.
        label: Its label.
        start_s: When it started, counted from the start of the first dispatch.
        gpu_s: How long it took.
    """

    index: int
    label: str
    start_s: float | None
    gpu_s: float | None


@dataclass(frozen=True)
class LabelTime:
    """The time of all the dispatches that have one label.

    Attributes:
        label: The label.
        count: How many dispatches have it.
        gpu_s: Their total time, or None on a device without timestamps.
    """

    label: str
    count: int
    gpu_s: float | None


@dataclass(frozen=True)
class Profile:
    """The GPU time of each dispatch of a graph. Every figure is a median over `samples` runs.

    To be timed alone, each dispatch runs after the one before has finished. So the parts add up to about
    `serial_s`, and may exceed `total_s`. The GPU figures are None if the device has no timestamps.

    Attributes:
        dispatches: In recorded order.
        labels: The dispatches summed by label, the slowest first.
        sum_s: The sum of the parts.
        serial_s: The graph with a barrier between each two dispatches, and no timer between them.
        total_s: The graph with its own barriers, and no timer between its dispatches.
        submit_s: The host's time to submit the run in which each dispatch is timed.
        wait_s: The host's wait for that run.
        device: The adapter's name.
        samples: How many runs were timed.
    """

    dispatches: tuple[DispatchTime, ...] = dataclasses.field(repr=False)
    labels: tuple[LabelTime, ...] = dataclasses.field(repr=False)
    sum_s: float | None
    serial_s: float | None
    total_s: float | None
    submit_s: float
    wait_s: float
    samples: int
    device: str

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as plain values, for JSON."""
        return dataclasses.asdict(self)

    def table(self, *, by: str = "label") -> Table:
        """Return a Rich table with a row for each "label" or each "dispatch", and the totals.

        Raises:
            ArgumentError: `by` is neither of those.
        """

        def row(name: str, number: int | str, gpu_s: float | None) -> tuple[object, ...]:
            share = gpu_s / self.sum_s if gpu_s is not None and self.sum_s else None
            return name, number, format_seconds(gpu_s), format_percent(share)

        if values.choice("by", by, ("label", "dispatch")) == "label":
            number, rows = "dispatches", [row(one.label, one.count, one.gpu_s) for one in self.labels]
        else:
            number, rows = "index", [row(one.label, one.index, one.gpu_s) for one in self.dispatches]
        headers = ("label", number, "GPU time", "share")
        result = _display.table(headers, [*rows, ("",) * 4], right=headers[1:])
        for name, gpu_s in (
            ("sum of the parts", self.sum_s),
            ("serial, uninstrumented", self.serial_s),
            ("as built, uninstrumented", self.total_s),
        ):
            result.add_row(*(_display.text(cell) for cell in row(name, "", gpu_s)), style="bold")
        return result

    def __rich__(self) -> Table:
        return self.table()

    def __str__(self) -> str:
        """The table by label, with all but the slowest labels summed in one row."""
        shown, rest = self.labels[: _display.PRINTED_ROWS], self.labels[_display.PRINTED_ROWS :]
        if rest:
            gpu_s = None if self.sum_s is None else sum(one.gpu_s or 0.0 for one in rest)
            shown += (LabelTime(f"({len(rest)} more in table())", sum(one.count for one in rest), gpu_s),)
        return _display.plain(dataclasses.replace(self, labels=shown).table())

    def write_trace(self, path: str | os.PathLike[str]) -> None:
        """Write a Chrome trace with a host track and a GPU track. Perfetto opens it.

        The two clocks are not tied together: the GPU's track is placed so that it ends with the host's wait.

        Raises:
            Error: The file cannot be written.
        """
        with replacing(options.path("path", path)) as file:
            file.write(json.dumps({"displayTimeUnit": "ns", "traceEvents": self._events()}).encode())

    def _events(self) -> list[dict[str, Any]]:
        def event(track: int, name: str, start_ns: int, end_ns: int, **args: object) -> dict[str, Any]:
            times = {"ts": start_ns / 1000, "dur": (end_ns - start_ns) / 1000}
            category = "gpu" if track == _GPU else "host"
            return {
                "ph": "X",
                "pid": track,
                "tid": track,
                "cat": category,
                "name": name,
                **times,
                "args": args,
            }

        # Whole nanoseconds: Perfetto drops a slice that overlaps its neighbour by even a rounding error.
        spans = [
            (one, round(one.start_s * 1e9), round((one.start_s + one.gpu_s) * 1e9))
            for one in self.dispatches
            if one.start_s is not None and one.gpu_s is not None
        ]
        gpu_ns = spans[-1][2] if spans else 0
        submitted_ns = round(self.submit_s * 1e9)
        done_ns = max(round((self.submit_s + self.wait_s) * 1e9), gpu_ns)
        names = [
            (_HOST, "process_name", "Host"),
            (_HOST, "thread_name", "Host thread"),
            (_GPU, "process_name", f"GPU: {self.device}"),
            (_GPU, "thread_name", "GPU queue"),
        ]
        shift = done_ns - gpu_ns
        return [
            *(
                {"ph": "M", "pid": i, "tid": i, "name": kind, "args": {"name": name}}
                for i, kind, name in names
            ),
            event(_HOST, "submit", 0, submitted_ns),
            event(_HOST, "wait", submitted_ns, done_ns),
            *(
                event(_GPU, one.label, shift + start, shift + end, index=one.index)
                for one, start, end in spans
            ),
        ]


def assemble(
    labels: Sequence[str], device: str, *, parts: Sequence[Run], serial: Sequence[Run], total: Sequence[Run]
) -> Profile:
    """A profile from runs of one repeat each. Those in `parts` have a timer for each dispatch."""
    all_timed = all(run.intervals is not None for run in (*parts, *serial, *total))
    timed = [run.intervals or [] for run in parts if all_timed]
    dispatches, end_s = [], 0.0
    for index, label in enumerate(labels):
        start_s = gpu_s = None
        if timed:
            gap_s = median(run[index][0] - sum(run[index - 1]) for run in timed) if index else 0.0
            start_s, gpu_s = end_s + max(0.0, gap_s), median(run[index][1] for run in timed)
            end_s = start_s + gpu_s
        dispatches.append(DispatchTime(index, label, start_s, gpu_s))

    def add(group: Iterable[DispatchTime]) -> float | None:
        return sum(one.gpu_s or 0.0 for one in group) if timed else None

    def middle(runs: Sequence[Run]) -> float | None:
        return median(run.gpu_s or 0.0 for run in runs) if timed else None

    groups: dict[str, list[DispatchTime]] = {}
    for one in dispatches:
        groups.setdefault(one.label, []).append(one)
    by_label = [LabelTime(label, len(group), add(group)) for label, group in groups.items()]
    return Profile(
        dispatches=tuple(dispatches),
        labels=tuple(sorted(by_label, key=lambda one: -(one.gpu_s or 0.0))),
        sum_s=add(dispatches),
        serial_s=middle(serial),
        total_s=middle(total),
        submit_s=median(run.submit_s for run in parts),
        wait_s=median(run.wall_s - run.submit_s for run in parts),
        samples=len(parts),
        device=device,
    )
