"""The core's replay, with its options checked."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Protocol

from .. import _core
from .._compute import values
from .._errors import ArgumentError
from .._log import logger
from .sampling import Run

# No GPU API gives the size of the last-level cache. This is twice that of the largest consumer GPUs.
_ROTATE_BYTES = 256 << 20
_MOST_ROTATE_BYTES = 16 << 30
# A GPU's clock may be reset once in a while, which spoils one run. A broken one spoils them all.
_CLOCK_TRIES = 3


class Replayable(Protocol):
    """What a replay needs of a Graph, which in turn needs replays for its `profile`."""

    _core: _core.Graph

    @property
    def barriers(self) -> str: ...

    @property
    def labels(self) -> tuple[str, ...]: ...


def mode(graph: Replayable, barriers: object) -> str:
    """The replay mode that `barriers=` asks for. A graph's own always runs, just as its requests do."""
    if barriers is None:
        return graph.barriers
    name = values.choice("barriers", barriers, _core.Barriers.__members__)
    _core.Replay.check_mode(graph._core, _core.Barriers[name])
    return name


def _several(given: object) -> list[Any]:
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str | bytes) else [given]


def choose(graph: Replayable, only: object) -> list[int]:
    """The indices of the dispatches that `only=` names."""
    labels = graph.labels
    if not labels:
        raise ArgumentError("The graph has no dispatch to time.")
    if only is None:
        return list(range(len(labels)))
    by_label: dict[str, list[int]] = {}
    for index, label in enumerate(labels):
        by_label.setdefault(label, []).append(index)
    chosen: set[int] = set()
    for item in _several(only):
        if not isinstance(item, str):
            chosen.add(values.whole("An index in only", item, -len(labels), len(labels) - 1) % len(labels))
        elif item in by_label:
            chosen.update(by_label[item])
        else:
            raise ArgumentError(f"only names the label {item!r:.80}. The graph has: {list(by_label)!r:.400}.")
    if not chosen:
        raise ArgumentError("only is empty; expected indices or labels of dispatches.")
    return sorted(chosen)


def rotation(cache: object, rotate: object, rotate_bytes: object) -> tuple[int, list[str]]:
    """The least size of the copies, which is 0 for a warm run, and the names of what to copy."""
    if values.choice("cache", cache, ("warm", "cold")) == "warm":
        if rotate is not None or rotate_bytes is not None:
            raise ArgumentError('rotate= and rotate_bytes= need cache="cold".')
        return 0, []
    names = [] if rotate is None else [values.text("A name in rotate", name) for name in _several(rotate)]
    if rotate is not None and not names:
        raise ArgumentError("rotate is empty; expected the names of bindings or inputs.")
    least = _ROTATE_BYTES if rotate_bytes is None else rotate_bytes
    return values.whole("rotate_bytes", least, 1, _MOST_ROTATE_BYTES), names


class Replay:
    """A context manager, so that an error's traceback does not keep the copies alive."""

    def __init__(
        self,
        graph: Replayable,
        inputs: Mapping[str, Any] | None,
        chosen: list[int],
        rotated: tuple[int, list[str]],
        timeout_s: float | None,
    ) -> None:
        self._timeout_s = None if timeout_s is None else values.seconds(timeout_s)
        self.core = _core.Replay(graph._core, inputs, chosen, *rotated)
        self._clock_is_broken = False

    def run(self, repeats: int, *, barriers: str, each: bool = False) -> Run:
        """One submission. Impossible timestamps count as missing, as do all that come after them."""
        for _ in range(_CLOCK_TRIES):
            run = Run(*self.core.run(_core.Barriers[barriers], repeats, each, self._timeout_s))
            if self._clock_is_broken:
                break
            if not run.has_impossible_times:
                return run
        else:
            self._clock_is_broken = True
            logger.info(
                "The GPU's clock gave %s s for a run of %s s, so it is not used.", run.gpu_s, run.wall_s
            )
        return Run(run.submit_s, run.wall_s, None)

    def barrier_count(self, barriers: str) -> int:
        return self.core.barrier_count(_core.Barriers[barriers])

    def __enter__(self) -> Replay:
        return self

    def __exit__(self, *_: object) -> None:
        del self.core
