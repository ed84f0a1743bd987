"""`gpulane selftest`: prove a GPU and its driver."""

from __future__ import annotations

import argparse
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .. import __version__
from . import _machine
from ._output import Commands, console, format_seconds, print_json, safe, table, text

if TYPE_CHECKING:
    from rich.table import Table

    from .._selftest.results import Report, Result

_TIMEOUT_S = 120.0
_STYLES = {"passed": "green", "skipped": "dim", "failed": "bold red"}


def register(commands: Commands) -> None:
    parser = commands.add_parser(
        "selftest",
        help="check this GPU's results against NumPy on each engine; exit 1 if any is wrong",
        description="Check real results against NumPy on each engine, and discovery against nvidia-smi, and "
        "measure a request's latency. The exit status is 1 if a check gives a wrong answer, fails, crashes "
        "or hangs.",
    )
    parser.add_argument("--json", action="store_true", default=argparse.SUPPRESS, help="print JSON")
    parser.add_argument("--output", type=Path, metavar="FILE", help="also write the JSON there")
    parser.add_argument("--engine", help="vulkan, dawn or metal (default: each that this platform has)")
    parser.add_argument("--adapter", type=int, metavar="INDEX", help="one that `gpulane adapters` lists")
    parser.add_argument(
        "--only",
        action="append",
        default=[],
        metavar="CHECK",
        help="run this check alone, such as barriers or kernels/tiles; may be repeated",
    )
    parser.add_argument(
        "--timeout",
        dest="check_timeout_s",
        type=_machine.seconds,
        default=_TIMEOUT_S,
        metavar="SECONDS",
        help=f"how long one check may take (default: {_TIMEOUT_S:g})",
    )
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> int:
    import json

    from .._files import replacing
    from .._selftest import runner

    with console(stderr=True).status("") as spinner:
        report = runner.run(
            engine=args.engine,
            adapter=args.adapter,
            only=args.only,
            timeout_s=args.check_timeout_s,
            progress=lambda name: spinner.update(text(name)),
        )
    if not args.json:
        _show(report)
    if args.json or args.output:
        document = {**report.to_dict(), **_surroundings(args.driver_timeout_s)}
        if args.json:
            print_json(document)
        if args.output:
            with replacing(args.output) as file:
                file.write(json.dumps(document, indent=2).encode() + b"\n")
    return 0 if report.ok else 1


def _surroundings(timeout_s: float) -> dict[str, Any]:
    """What the reader of a report needs to know about the machine."""
    import platform

    import numpy as np

    versions = {"gpulane": __version__, "python": platform.python_version(), "numpy": np.__version__}
    return {
        "versions": {**versions, "system": platform.platform()},
        "debug": os.environ.get("GPULANE_DEBUG") or None,
        "discovery": _machine.look(timeout_s).to_dict(),
    }


def _show(report: Report) -> None:
    output = console()
    for engine, adapter in report.adapters.items():
        kind = ", a software driver on the CPU" if adapter["kind"] == "software" else ""
        output.print(text(f"{engine} engine: {adapter['name']}{kind} ({adapter['driver']})"))
    output.print(*([""] if report.adapters else []), _table(report), "")
    explained: dict[tuple[str, str | None, str | None], list[str]] = {}
    for result in report.results:
        if result.status != "passed":
            where = f"{result.name} on {result.engine}" if result.engine else result.name
            explained.setdefault((result.status, result.detail, result.output), []).append(where)
    for (status, detail, printed), places in explained.items():
        output.print(text(f"{status.title()}: {', '.join(places)}", _STYLES[status]))
        for line in f"{detail}\n{printed or ''}".strip().splitlines():
            output.print(text(f"  {line}"))
    counts = ", ".join(f"{report.count(status)} {status}" for status in ("passed", "failed", "skipped"))
    duration = format_seconds(sum(result.duration_s for result in report.results))
    output.print(text(f"{counts}, in {duration}.", _STYLES["passed" if report.ok else "failed"]))


def _table(report: Report) -> Table:
    """A row for each check, and a column for the machine and for each engine."""
    engines = list(dict.fromkeys(result.engine for result in report.results))
    rows: dict[str, dict[str | None, object]] = {}
    for result in report.results:
        rows.setdefault(result.name, {})[result.engine] = text(_cell(result), _STYLES[result.status])
    return table(
        ["check", *(engine or "machine" for engine in engines)],
        ([name, *(cells.get(engine, "") for engine in engines)] for name, cells in rows.items()),
    )


def _cell(result: Result) -> str:
    if result.cause:
        return f"FAILED: {result.cause.replace('_', ' ')}"
    figures = [
        f"{name[:-2]} {format_seconds(value)}" if name.endswith("_s") else f"{value:g} {name}"
        for name, value in result.figures.items()
    ]
    return safe(", ".join([result.status, *figures]).replace("_", " "))
