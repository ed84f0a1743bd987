"""What `gpulane` and `gpulane --watch` draw."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence

from rich.console import ConsoleOptions, Group, RenderableType
from rich.padding import Padding
from rich.text import Text

from .._discovery.records import GpuInfo, GpuUsage
from .._discovery.text import concern_about
from .._snapshot import Snapshot
from ._output import format_bytes, table, text
from ._process_names import describe_processes

_BAR_CELLS = 20
_COLUMNS_FOR_LONG_BARS = 100
_NUMBERS = ("Busy", "Temp", "Power", "Leased", "PID", "Held", "Each", "Age")


class Screen:
    """One frame, for a console with these `options`."""

    def __init__(self, snapshot: Snapshot, options: ConsoleOptions) -> None:
        self._snapshot, self._found = snapshot, snapshot.found
        self._ascii_only, self._width = options.ascii_only, options.max_width
        gpus = self._found.gpus
        numbered = len({gpu.index for gpu in gpus} - {None}) == len(gpus)
        # A label that is not the GPU's number in its visibility variable must not look like one.
        self._labels = {gpu.id: str(gpu.index) if numbered else f"#{place}" for place, gpu in enumerate(gpus)}

    def render(self, *, brief: bool) -> Group:
        """With `brief`, most of what never changes is left out, so that eight GPUs fit on a screen."""
        sections = [self._host(), *self._models(brief)]
        if self._found.gpus:
            sections += [self._load(), *self._processes()]
        else:
            sections.append(text("No usable GPU. `gpulane doctor` says why.", "yellow"))
        sections += [*self._leases(), *self._troubles()]
        return Group(*[part for section in sections for part in ("", section)][1:])

    def _host(self) -> RenderableType:
        system = self._found.system
        cpu = system.cpu
        counts = [
            (cpu.packages, "package" if cpu.packages == 1 else "packages"),
            (cpu.physical_cores, "physical"),
            (cpu.performance_cores if cpu.efficiency_cores else None, "performance"),
            (cpu.efficiency_cores or None, "efficiency"),
            (cpu.logical_cores, "logical"),
            (cpu.usable_cores, "usable"),
        ]
        rows = [
            ("CPU", cpu.name),
            ("Cores", ", ".join(f"{count:g} {kind}" for count, kind in counts if count is not None) or None),
            ("Memory", self._bar(system.available_bytes, system.total_bytes, _BAR_CELLS)),
            ("Free swap", format_bytes(system.free_swap_bytes)),
        ]
        return _fields("Host", rows)

    def _models(self, brief: bool) -> Iterator[RenderableType]:
        models: dict[tuple[str, str, str], list[GpuInfo]] = {}
        for gpu in self._found.gpus:
            models.setdefault((gpu.name, _kind(gpu), " ".join(sorted(gpu.capabilities))), []).append(gpu)
        if brief and models:
            rows = [(",".join(self._labels[gpu.id] for gpu in gpus), key[0]) for key, gpus in models.items()]
            yield _fields("GPUs", rows)
            return
        for (name, kind, supports), gpus in models.items():
            places = [(f"GPU {self._labels[gpu.id]}", _place(gpu)) for gpu in gpus]
            title = f"{len(gpus)} x {name}" if len(gpus) > 1 else name
            yield _fields(title, [("Kind", kind), ("Supports", supports or None), *places])

    def _load(self) -> RenderableType:
        leased = self._snapshot.leased_bytes()
        cells = _BAR_CELLS
        if self._width < _COLUMNS_FOR_LONG_BARS and leased:
            cells //= 2
        rows: list[list[object]] = []
        notes = []
        for gpu in self._found.gpus:
            label, bar = self._labels[gpu.id], self._bar(gpu.free_bytes, gpu.total_bytes, cells)
            rows.append([label, bar, *_sensors(self._snapshot.loads[gpu.id])])
            if leased:
                rows[-1].append(format_bytes(leased[gpu.id] or None))
            if concern := concern_about(gpu):
                notes.append(text(f"GPU {label}: {concern}", "red" if gpu.health == "failed" else "yellow"))
        headers = ["GPU", "Memory", "Busy", "Temp", "Power", *(["Leased"] if leased else [])]
        return Group(table(headers, rows, right=_NUMBERS), *notes)

    def _processes(self) -> Iterator[RenderableType]:
        listed = [
            (self._labels[gpu.id], process)
            for gpu in self._found.gpus
            for process in self._snapshot.loads[gpu.id].processes or ()
        ]
        names = describe_processes({process.pid for _, process in listed})
        rows = [
            [label, process.pid, format_bytes(process.used_bytes), *names.get(process.pid, (None, None))]
            for label, process in listed
        ]
        if rows:
            yield _section(
                "Processes", table(["GPU", "PID", "Held", "User", "Command"], rows, right=_NUMBERS)
            )

    def _leases(self) -> Iterator[RenderableType]:
        if self._snapshot.why_no_leases:
            yield text(f"Leases are not shown. {self._snapshot.why_no_leases}", "yellow")
        rows = []
        for lease in self._snapshot.leases or ():
            held = ",".join(self._labels.get(gpu_id, gpu_id) for gpu_id in lease.gpu_ids)
            where = f"waits for {lease.count}" if lease.state == "waiting" else held or lease.state
            age = None if lease.created_s is None else _age(time.time() - lease.created_s)
            rows.append([where, lease.pid, format_bytes(lease.memory_bytes), lease.user, age, lease.label])
        if rows:
            yield _section(
                "Leases", table(["GPU", "PID", "Each", "User", "Age", "Label"], rows, right=_NUMBERS)
            )

    def _troubles(self) -> Iterator[RenderableType]:
        if excluded := self._found.excluded:
            rows = [
                (entry.gpu.name, text(f"{entry.gpu.id}\n{entry.reason}", multiline=True))
                for entry in excluded
            ]
            yield _fields("Excluded", rows)
        if failed := [(driver.name, driver.detail) for driver in self._found.drivers if driver._has_failed()]:
            yield _fields("Drivers that failed", failed)

    def _bar(self, free: int | None, total: int | None, cells: int) -> Text:
        if free is None or not total:
            return text(f"free memory unknown; {format_bytes(total)} in all" if total else "unknown")
        used = 1 - free / total
        filled = round(used * cells)
        full, empty = "#." if self._ascii_only else "█░"
        bar = text("")
        bar.append(full * filled, _colour(used))
        bar.append(empty * (cells - filled), "dim")
        return bar.append(f"  {format_bytes(free)} free of {format_bytes(total)}")


def _kind(gpu: GpuInfo) -> str:
    driver = gpu.driver_version and f"driver {gpu.driver_version}"
    return ", ".join(
        filter(None, [gpu.family, gpu.architecture, "integrated" if gpu.integrated else None, driver])
    )


def _place(gpu: GpuInfo) -> str:
    if gpu.memory_pool_id != gpu.id:
        return f"{gpu.id}, memory pool {gpu.memory_pool_id.rpartition('/')[2]}"
    return gpu.id if gpu.pci_address in (None, gpu.id) else f"{gpu.id}, {gpu.pci_address}"


def _sensors(load: GpuUsage) -> list[object]:
    busy = None if load.utilization is None else text(f"{load.utilization:.0%}", _colour(load.utilization))
    heat = None if load.temperature_c is None else f"{load.temperature_c:.0f} C"
    limit = "" if load.power_limit_w is None else f"/{load.power_limit_w:.0f}"
    return [busy, heat, None if load.power_w is None else f"{load.power_w:.0f}{limit} W"]


def _colour(share: float) -> str:
    return "red" if share > 0.9 else "yellow" if share > 0.7 else "green"


def _age(seconds: float) -> str:
    minutes, rest = divmod(max(0, round(seconds)), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}"


def _fields(title: str, rows: Sequence[tuple[str, object]]) -> Group:
    return _section(title, table(["", ""], [[text(name, "dim"), value] for name, value in rows]))


def _section(title: str, body: RenderableType) -> Group:
    return Group(text(title, "bold"), Padding(body, (0, 0, 0, 2), expand=False))
