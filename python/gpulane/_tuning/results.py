"""What a sweep finds."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .. import _display
from .._display import format_bytes, format_percent, format_seconds
from .sweep import Candidate

if TYPE_CHECKING:
    from rich.console import Group
    from rich.table import Table


class TuningWarning(UserWarning):
    """A tuning file is stale, damaged or cannot be saved. The text names the file and the cause."""


@dataclass(frozen=True)
class Trial:
    """How one candidate did.

    Attributes:
        status: "ok"; "wrong" for a wrong answer; "skipped" if it does not compile or fit.
        reason: Why it is not "ok".
        time_s: Its median time, if it is "ok".
        resources: The fields of `Kernel.resources()` that the driver reports; of a graph, the worst of each.
        candidate: The candidate that was tried.
        noise: The `Times.noise` of its samples, or None.
    """

    candidate: Candidate
    status: str
    reason: str | None = None
    time_s: float | None = None
    noise: float | None = None
    resources: dict[str, int] = dataclasses.field(default_factory=dict, hash=False)

    def __str__(self) -> str:
        outcome = format_seconds(self.time_s) if self.status == "ok" else self.status
        reason = f" ({self.reason.splitlines()[0]})" if self.reason else ""
        return _display.safe(f"{self.candidate}: {outcome}{reason}")


@dataclass(frozen=True)
class Tuning:
    """The outcome of `autotune`.

    Attributes:
        best: The fastest candidate that gave the right answer.
        trials: One for each candidate, in the sweep's order.
        clock: "gpu", or "wall" on a device that has no timestamps.
        resumed: How many of the trials came from the store, and were not run again.
        path: The file that holds the result. None if it was not saved.
    """

    best: Candidate
    trials: tuple[Trial, ...] = dataclasses.field(repr=False)
    clock: str
    resumed: int
    path: Path | None

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as plain values, for JSON."""
        return {**dataclasses.asdict(self), "path": self.path and str(self.path)}

    def table(self) -> Table:
        """Return a Rich table of every trial, with the fastest first."""
        trials = self._fastest_first()
        names = list(dict.fromkeys(name for trial in trials for name in trial.resources))
        several = len({trial.candidate.variant for trial in trials}) > 1
        best_s = trials[0].time_s
        rows = []
        for trial in trials:
            candidate, used = trial.candidate, trial.resources
            rows.append(
                (
                    candidate if several else str(candidate)[len(candidate.variant) + 1 :] or candidate,
                    format_seconds(trial.time_s),
                    f"{trial.time_s / best_s:.2f}x" if trial.time_s and best_s else None,
                    format_percent(trial.noise),
                    *(format_bytes(used.get(n)) if n.endswith("_bytes") else used.get(n) for n in names),
                    "best" if candidate == self.best else "" if trial.status == "ok" else trial.status,
                )
            )
        numeric = [f"{self.clock} time", "vs best", "noise"]
        numeric += [name.removesuffix("_bytes").replace("_", " ") for name in names]
        return _display.table(("candidate", *numeric, ""), rows, right=numeric)

    def __rich__(self) -> Group:
        """The table, and under it the first line of each reason."""
        from rich.console import Group

        notes = [f"{t.candidate}: {t.reason.splitlines()[0]}" for t in self.trials if t.reason]
        return Group(self.table(), *(_display.text(line, "dim") for line in (["", *notes] if notes else ())))

    def __str__(self) -> str:
        """The table and the reasons, of the fastest trials if there are many."""
        shown = tuple(self._fastest_first()[: _display.PRINTED_ROWS])
        more = f"\n({len(self.trials) - len(shown)} more in table())" if len(shown) < len(self.trials) else ""
        return _display.plain(dataclasses.replace(self, trials=shown)) + more

    def _fastest_first(self) -> list[Trial]:
        return sorted(self.trials, key=lambda trial: (trial.time_s is None, trial.time_s or 0.0))
