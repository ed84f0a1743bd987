"""`gpulane` with no command: the host, its GPUs and their load."""

from __future__ import annotations

import argparse
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from . import _machine
from ._output import console, print_json

if TYPE_CHECKING:
    from .._snapshot import Snapshot


def register_default(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON; with --watch, one document a line")
    parser.add_argument(
        "--usage", action="store_true", help="add each GPU's load, and the leases, to the JSON"
    )
    parser.add_argument(
        "--watch",
        dest="watch_s",
        type=_machine.seconds,
        nargs="?",
        const=1.0,
        metavar="SECONDS",
        help="show fresh figures this often (default: 1) until interrupted",
    )
    parser.add_argument("--overhead", metavar="SIZE", help="memory to hold back on each GPU, such as 512MiB")
    _machine.add_timeout(parser, _machine.TIMEOUT_S)
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> None:
    frames = _frames(args)
    if args.json and args.watch_s is None:
        print_json(_document(next(frames), args))
    elif args.json:
        import json

        for frame in frames:
            print(json.dumps(_document(frame, args)), flush=True)
    else:
        _show(frames, watching=args.watch_s is not None)


def _frames(args: argparse.Namespace) -> Iterator[Snapshot]:
    from .._snapshot import take_snapshot

    yield _machine.look_closely(args.driver_timeout_s, args.overhead)
    while True:
        time.sleep(args.watch_s)
        yield take_snapshot(args.driver_timeout_s, overhead=args.overhead)


def _document(frame: Snapshot, args: argparse.Namespace) -> dict[str, Any]:
    return frame.to_dict() if args.usage else frame.found.to_dict()


def _show(frames: Iterator[Snapshot], *, watching: bool) -> None:
    from rich.live import Live

    from ._screen import Screen

    output = console()
    screens = (Screen(frame, output.options).render(brief=watching) for frame in frames)
    first = next(screens)  # an error or a warning comes before the terminal is taken over
    if watching and output.is_terminal and not output.is_dumb_terminal:
        with Live(first, console=output, auto_refresh=False) as live:
            for screen in screens:
                live.update(screen, refresh=True)
        return
    output.print(first)
    for screen in screens if watching else ():
        output.print("", screen)
