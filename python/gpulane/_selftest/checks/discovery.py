"""Discovery against NVIDIA's own tool."""

from __future__ import annotations

import csv
import re
import shutil
import subprocess
from collections.abc import Iterator

import gpulane

from ..answers import expect
from ..registry import Skipped, machine_check

_MIB = 1 << 20
# Old drivers do not know the last.
_FIELDS = ("uuid", "name", "pci.bus_id", "driver_version", "memory.total", "memory.free", "compute_cap")
# Other processes allocate between two readings.
_FREE_MEMORY_SLACK_MIB = 64
_ATTEMPTS = 3

# A GPU's fields, without those that nvidia-smi does not know.
Row = dict[str, str]


def _ask(*options: str) -> str:
    done = subprocess.run(
        ["nvidia-smi", *options], stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
    )
    if done.returncode != 0:
        said = " ".join((done.stdout + done.stderr).split())[:300]
        raise Skipped(f"nvidia-smi gave exit status {done.returncode}: {said}")
    return done.stdout


def _rows() -> dict[str, Row]:
    def query(fields: tuple[str, ...]) -> list[Row]:
        lines = _ask(f"--query-gpu={','.join(fields)}", "--format=csv,noheader,nounits").splitlines()
        rows = [row for row in csv.reader(lines, skipinitialspace=True) if len(row) == len(fields)]
        # A value that is missing reads "[N/A]", "[Not Supported]" or "[Insufficient Permissions]".
        return [
            {name: cell for name, cell in zip(fields, row, strict=True) if not cell.startswith(("[", "N/A"))}
            for row in rows
        ]

    try:
        rows = query(_FIELDS)
    except Skipped:
        rows = query(_FIELDS[:-1])
    return {row["uuid"]: row for row in rows if "uuid" in row}


def _differences(gpu: gpulane.GpuInfo, row: Row, *, usable: bool) -> Iterator[str]:
    """A GPU that is excluded may have no memory figures."""
    pairs = {
        "name": (gpu.name, row.get("name")),
        "pci_address": (gpu.pci_address, re.sub("^0{4}(?=.{4}:)", "", row.get("pci.bus_id", "").lower())),
        "driver_version": (gpu.driver_version, row.get("driver_version")),
        "architecture": (gpu.architecture, re.sub(r"(\d+)\.(\d+)", r"sm_\1\2", row.get("compute_cap", ""))),
    }
    for name, (ours, theirs) in pairs.items():
        if theirs and ours != theirs:
            yield f"{gpu.id} has the {name} {ours!r}; nvidia-smi says {theirs!r}."
    for name, count, slack_mib in (
        ("total", gpu.total_bytes, 1),
        ("free", gpu.free_bytes, _FREE_MEMORY_SLACK_MIB),
    ):
        mib = row.get(f"memory.{name}")
        if mib and (usable if count is None else abs(count / _MIB - float(mib)) > slack_mib):
            yield f"{gpu.id} has the {name}_bytes {count}; nvidia-smi says {mib} MiB."


def _compare() -> tuple[int, list[str]]:
    """Return how many GPUs nvidia-smi lists, and each way in which discovery differs."""
    found = gpulane.discover(overhead=0)
    rows = _rows()
    listed = {*rows, *re.findall(r"UUID: (MIG-[0-9a-f-]{36})\)", _ask("-L"))}
    everything = (*found.gpus, *(entry.gpu for entry in found.excluded))
    ours = {gpu.id: gpu for gpu in everything if re.fullmatch(r"(GPU|MIG)-[0-9a-f-]{36}", gpu.id)}
    problems = [f"nvidia-smi lists {uuid}, and discovery does not." for uuid in sorted(listed - set(ours))]
    for uuid, gpu in ours.items():
        if uuid in rows:
            problems += _differences(gpu, rows[uuid], usable=gpu in found.gpus)
        elif uuid not in listed and gpu.vendor == "nvidia" and gpu in found.gpus:
            problems.append(f"Discovery lists {uuid}, and nvidia-smi does not.")
    return len(rows), problems


@machine_check("nvidia-smi")
def nvidia_smi() -> dict[str, float]:
    if not shutil.which("nvidia-smi"):
        raise Skipped("There is no nvidia-smi.")
    for _ in range(_ATTEMPTS):
        count, problems = _compare()
        if not problems:
            break
    expect(not problems, "\n".join(problems))
    return {"gpus": count}
