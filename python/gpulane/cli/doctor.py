"""`gpulane doctor`: what works, what does not, and what to do about it."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from typing import TYPE_CHECKING

from .._errors import Error
from . import _machine
from ._findings import Finding
from ._output import Commands, console, format_bytes, print_json, table, text

if TYPE_CHECKING:
    from .._discovery.results import Discovery

_STYLES = {"ok": "green", "note": "dim", "warning": "yellow", "problem": "bold red"}


def register(commands: Commands) -> None:
    parser = commands.add_parser(
        "doctor",
        help="check each driver and GPU; exit 1 if a GPU is present but unusable",
        description="Check each driver and each GPU, and say how to mend what fails. The exit status is 1 "
        "if a GPU is present but unusable. To have no GPU, or to hide one, is not a failure.",
    )
    parser.add_argument("--json", action="store_true", default=argparse.SUPPRESS, help="print JSON")
    _machine.add_timeout(parser)
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> int:
    from . import _compute_check

    found = _machine.look(args.driver_timeout_s, args.overhead)
    sections = {"drivers": list(_drivers(found)), "gpus": list(_gpus(found))}
    sections["compiler"] = [_dawn()]
    sections["compute"] = list(_compute_check.findings(found, args.driver_timeout_s))
    problems = sum(finding.level == "problem" for findings in sections.values() for finding in findings)
    if args.json:
        listed = {name: [one._asdict() for one in findings] for name, findings in sections.items()}
        print_json({**found.to_dict(), "ok": not problems, "findings": listed})
    else:
        _show(sections, problems)
    return 1 if problems else 0


def _drivers(found: Discovery) -> Iterator[Finding]:
    for driver in found.drivers:
        level = "ok" if driver.state == "ok" else "note"
        if driver._has_failed():
            level = "warning" if driver.name == "rocm_smi" else "problem"  # KFD answers without it
        version = f", version {driver.version}" if driver.version else ""
        # The remedy for a driver that no GPU needs would be noise. A GPU that needs it repeats it.
        remedy = driver.remedy if driver.state != "missing" or not (found.gpus or found.excluded) else None
        yield Finding(level, driver.name, f"{driver.state}{version}. {driver.detail or ''}".strip(), remedy)


def _gpus(found: Discovery) -> Iterator[Finding]:
    from .._discovery.text import concern_about, remedy_for

    for gpu in found.gpus:
        if concern := concern_about(gpu):
            level = "problem" if gpu.health == "failed" else "warning"
            yield Finding(level, gpu.name, f"{gpu.id}: {concern}", remedy_for(gpu))
        elif gpu.free_bytes is None:
            yield Finding("warning", gpu.name, f"{gpu.id}: its driver does not say how much memory is free.")
        else:
            memory = f"{format_bytes(gpu.free_bytes)} free of {format_bytes(gpu.total_bytes)}"
            yield Finding("ok", gpu.name, f"{gpu.id}: {gpu.family}, {memory}.")
    for entry in found.excluded:
        level = "note" if entry._is_intended() else "problem"
        yield Finding(level, entry.gpu.name, f"{entry.gpu.id}: {entry.reason}", entry.remedy)
    if not found.gpus and not found.excluded:
        yield Finding("note", "none", "No GPU was found.")


def _dawn() -> Finding:
    from .._compute import dawn

    try:
        chosen = dawn.chosen()
        chosen.load()
    except Error as error:
        return Finding("problem", "dawn", str(error))
    return Finding("ok", "dawn", f"{chosen.description}.")


def _show(sections: dict[str, list[Finding]], problems: int) -> None:
    output = console()
    for name, findings in sections.items():
        rows: list[list[object]] = []
        for finding in findings:
            level = text(f"  {finding.level}", _STYLES[finding.level])
            rows.append([level, finding.subject, text(finding.detail, multiline=True)])
            if finding.remedy:
                rows.append(["", "", text(f"Remedy: {finding.remedy}", "cyan")])
        output.print(text("GPUs" if name == "gpus" else name.title(), "bold"))
        output.print(table(["", "", ""], rows), "")
    if problems:
        output.print(text(f"{problems} {'problem' if problems == 1 else 'problems'} found.", "bold red"))
    elif any(finding.level == "warning" for findings in sections.values() for finding in findings):
        output.print(text("No problem found, but see the warnings.", "yellow"))
    else:
        output.print(text("No problem found.", "green"))
