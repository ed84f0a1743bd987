"""Timing a graph dispatch by dispatch."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any

from . import options, replay
from .profile import Profile, assemble
from .sampling import Run, warm_up

_MOST_PROFILE_RUNS = 100


def profile(
    graph: replay.Replayable,
    inputs: Mapping[str, Any] | None,
    *,
    device_name: str,
    budget_s: float,
    timeout_s: float | None,
) -> Profile:
    """Graph.profile. The three kinds of run take turns, so that a slow spell hits all alike."""
    budget_s = options.positive("budget_s", budget_s)
    parts: list[Run] = []
    serial: list[Run] = []
    total: list[Run] = []
    with replay.Replay(graph, inputs, replay.choose(graph, None), (0, []), timeout_s) as timer:
        warm_up(lambda _: timer.run(1, barriers="serial"), most_repeats=1, budget_s=budget_s)
        deadline = time.perf_counter() + budget_s
        while not parts or (len(parts) < _MOST_PROFILE_RUNS and time.perf_counter() < deadline):
            parts.append(timer.run(1, barriers="serial", each=True))
            serial.append(timer.run(1, barriers="serial"))
            total.append(timer.run(1, barriers=graph.barriers))
    return assemble(graph.labels, device_name, parts=parts, serial=serial, total=total)
