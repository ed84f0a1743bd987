"""What the commands that look at the machine share: their options, and asking the drivers safely."""

from __future__ import annotations

import argparse
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from .._errors import ArgumentError, UnsupportedError
from ._output import print_problem

if TYPE_CHECKING:
    from .._discovery.results import Discovery
    from .._snapshot import Snapshot

_Result = TypeVar("_Result")

TIMEOUT_S = 30.0
_LONGEST_S = 1e6


def seconds(given: str) -> float:
    """The type of an option that is a duration."""
    try:
        if 0 < (value := float(given)) <= _LONGEST_S:
            return value
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(
        f"{given!r} is not a number of seconds above 0 and up to {_LONGEST_S:.0f}"
    )


def add_timeout(parser: argparse.ArgumentParser, default: object = argparse.SUPPRESS) -> None:
    """Add --timeout. A command has no default of its own, so that the option may also come before it."""
    parser.add_argument(
        "--timeout",
        dest="driver_timeout_s",
        type=seconds,
        default=default,
        metavar="SECONDS",
        help=f"how long a driver may take to answer (default: {TIMEOUT_S:g})",
    )


def look(timeout_s: float, overhead: str | None = None) -> Discovery:
    """Discover the machine."""
    from .._discovery.api import discover

    return _safely(lambda isolate: discover(overhead=overhead, timeout_s=timeout_s, isolate=isolate))


def look_closely(timeout_s: float, overhead: str | None) -> Snapshot:
    """Discover the machine, with its load and its leases."""
    from .._snapshot import take_snapshot

    return _safely(lambda isolate: take_snapshot(timeout_s, overhead=overhead, isolate=isolate))


def _safely(read: Callable[[bool], _Result]) -> _Result:
    """People run these commands on broken machines, so drivers run in child processes where they can."""
    from .._discovery import capture

    if sysroot := os.environ.get("GPULANE_SYSROOT"):
        if not os.path.isdir(sysroot):
            raise ArgumentError(f"GPULANE_SYSROOT is {sysroot!r}; expected a folder.")
        if doubt := capture.doubt_about(sysroot):
            print_problem("warning", doubt)
    try:
        return read(True)
    except UnsupportedError:
        return read(False)
