"""Building and scripting scripted_nvml.c. The benchmarks use it too, so it needs nothing of pytest.

    library = build(scratch / "built.so")
    nvml = Nvml(library, folder / "libnvidia-ml.so.1", [Card(free=GIB), Card(faults={"nvmlDevice": LOST})])

A fault maps a function's name, or the start of several names, to an NVML error code or to "hang" (until
`release()`), "sleep MILLISECONDS", "crash", "abort", "exit" or "print". The first that matches counts.
"""

import ctypes
import importlib.metadata
import os
import shlex
import shutil
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

GIB = 1 << 30
SOURCE = Path(__file__).with_suffix(".c")

NOT_SUPPORTED, NO_PERMISSION, NOT_FOUND, NOT_LOADED, FUNCTION_NOT_FOUND = 3, 4, 6, 9, 13
LOST, RESET_REQUIRED, OPERATING_SYSTEM, MISMATCH, WRONG_STRUCT, UNKNOWN = 15, 16, 17, 18, 25, 999


def header_folder():
    """Where the nvidia-nvml-dev package keeps nvml.h."""
    (header,) = (file for file in importlib.metadata.files("nvidia-nvml-dev") if file.name == "nvml.h")
    return Path(header.locate()).parent


def build(target, *, old_driver=False, compiler=None):
    """Compile the library to `target`. `compiler` is a command as a list, such as MinGW's for a DLL.

    It has no soname, so a copy that a process has loaded never answers for another.
    """
    compiler = compiler or shlex.split(os.environ.get("CC", "cc"))
    options = [
        "-shared",
        "-fPIC",
        "-O2",
        "-Wall",
        "-Wno-deprecated-declarations",
        "-isystem",
        header_folder(),
    ]
    options += ["-DOLD_DRIVER"] if old_driver else []
    subprocess.run([*compiler, *options, SOURCE, "-o", target], check=True)
    return Path(target)


def uuid_of(index):
    """The UUID that the card at `index` has unless it is given one."""
    return f"GPU-{index + 0xA0:02x}3f5c1e-7b2d-4e6a-9c80-{index + 1:012x}"


def address_of(index):
    """Likewise its PCI address."""
    return f"0000:{0x1A + index:02x}:00.0"


@dataclass
class Card:
    """A GPU, or a MIG slice. `slices` maps indices to slices, and turns MIG on even when it is empty."""

    name: str = "NVIDIA GeForce RTX 4090"
    capability: tuple[int, int] = (8, 9)
    total: int = 24 * GIB
    free: int = 20 * GIB
    uuid: str | None = None
    address: str | None = None
    device_id: int = 0x2684
    compute_mode: int = 0
    cuda_rank: int | None = None  # its place in CUDA's order
    slices: dict[int, "Card"] | None = None
    faults: dict[str, int | str] = field(default_factory=dict)
    instance: tuple[int, int] | None = None  # a slice's GPU instance and compute instance
    ecc_errors: int = 0  # uncorrectable, since the driver was loaded
    lifetime_ecc_errors: int = 0  # uncorrectable, before that
    corrected_errors: int = 0
    remap_pending: bool = False
    remap_failed: bool = False
    recovery_action: int = 0
    utilization: int = 0
    temperature: int = 35
    power_mw: int = 20_000
    power_limit_mw: int = 450_000
    processes: dict[int, int | None] = field(default_factory=dict)  # the bytes of each; `free` is not changed
    graphics_processes: dict[int, int | None] = field(default_factory=dict)
    mps_server: int = 0  # a process id
    nvlinks: list[int | str] = field(default_factory=list)  # for each, the index of a card, or "switch"
    pcie_switch: int = 0  # 0 if the driver does not tell
    cpus: range = range(0)  # below 64

    def lines(self, kind, index):
        rank = index if self.cuda_rank is None else self.cuda_rank
        yield f"{kind} {index}"
        yield f"name {self.name}"
        yield f"uuid {self.uuid or uuid_of(index)}"
        yield f"pci {self.address or address_of(index)} {self.device_id:x}"
        yield "capability {} {}".format(*self.capability)
        yield f"memory {self.total} {self.free}"
        yield f"modes {int(self.slices is not None)} {self.compute_mode} {rank} {self.mps_server}"
        yield "instance {} {}".format(*self.instance or (index + 1, 0))
        yield f"errors {self.corrected_errors} {self.ecc_errors} {self.lifetime_ecc_errors}"
        yield f"repairs {self.remap_pending:d} {self.remap_failed:d} {self.recovery_action}"
        yield f"load {self.utilization} {self.temperature} {self.power_mw} {self.power_limit_mw}"
        yield f"place {self.pcie_switch} {sum(1 << cpu for cpu in self.cpus)}"
        yield from (f"nvlink {-1 if end == 'switch' else end}" for end in self.nvlinks)
        for verb, processes in (("computes", self.processes), ("draws", self.graphics_processes)):
            yield from (
                f"{verb} {pid} {2**64 - 1 if used is None else used}" for pid, used in processes.items()
            )
        yield from _fault_lines(self.faults)
        for place, part in (self.slices or {}).items():
            yield from part.lines("slice", place)


def _fault_lines(faults):
    return [f"fault {function} {action}" for function, action in faults.items()]


class Nvml:
    """A copy of the built `library` at `path`, with a script of its own.

    With `live`, processes that are already running follow `update()` too, at the cost of a read in each call.
    """

    def __init__(
        self, library, path, cards=(), *, faults=None, driver="580.65.06", cuda=13000, record=True, live=False
    ):
        self.path = Path(path)
        self.cards, self.faults = list(cards), dict(faults or {})
        self._head = [f"driver {driver} {cuda}", f"record {int(record)}"]
        self._live, self._revision = live, 0
        self.path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, self.path)
        self._write()

    def update(self):
        """Apply changes to `cards` and `faults`, in this process and in those started later."""
        self._write()
        ctypes.CDLL(str(self.path)).scripted_reload()

    def release(self):
        """End every "hang", in every process."""
        self._beside(".release").touch()

    def calls(self):
        """The (process id, function) of each call so far."""
        log = self._beside(".calls")
        lines = log.read_text().splitlines() if log.exists() else []
        return [(int(pid), function) for pid, function in map(str.split, lines)]

    def _beside(self, suffix):
        return self.path.with_name(self.path.name + suffix)

    def _write(self):
        self._revision += 1
        lines = [f"revision {self._revision} {self._live:d}", *self._head, *_fault_lines(self.faults)]
        for index, card in enumerate(self.cards):
            lines += card.lines("gpu", index)
        self._beside(".new").write_text("\n".join(lines) + "\n", "utf-8", "surrogateescape")
        self._beside(".new").replace(self._beside(".script"))
