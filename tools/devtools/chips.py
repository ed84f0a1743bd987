"""Running Python on a production driver, over a kernel that poses as one chip and executes nothing."""

import os
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

from . import mesa, venv
from .shell import DEV, ROOT, Failure, call, once

TESTS = ROOT / "tests" / "drivers"


@dataclass(frozen=True)
class Driver:
    manifest: str
    shim: str
    variable: str  # tells the shim which chip to pose as
    chips: dict[str, str]  # the variable's value, by our name


def _same(*names: str) -> dict[str, str]:
    return {name: name for name in names}


_DRIVERS = {
    "radv": Driver("radeon", "amdgpu", "AMDGPU_GPU_ID", _same("navi21", "navi31", "gfx1201", "strix1")),
    "nvk": Driver("nouveau", "nouveau", "NOUVEAU_CHIPSET", {"turing": "162", "ampere": "172"}),
    "anv": Driver("intel", "intel", "INTEL_STUB_GPU_PLATFORM", _same("tgl", "mtl", "lnl", "dg2", "bmg")),
    "turnip": Driver("freedreno", "freedreno", "FD_GPU_ID", {"a750": "750"}),
    "asahi": Driver("asahi", "asahi", "", _same("m1")),
}
ALL = [f"{name}:{chip}" for name, driver in _DRIVERS.items() for chip in driver.chips]
ONE_OF_EACH_VENDOR = ["radv:navi31", "nvk:ampere", "anv:dg2"]

# Loaded with the interpreter, or a library with a search path of its own would bring in the machine's.
_FROM_DEBIAN = [
    *("libm.so.6", "libdl.so.2", "libpthread.so.0", "librt.so.1", "libutil.so.1"),
    *("libstdc++.so.6", "libdrm.so.2", "libvulkan.so.1"),
]


def select(words: list[str]) -> list[str]:
    """The chips that these words name. A driver's name stands for all of its chips."""
    chosen = []
    for word in words:
        found = [chip for chip in ALL if word in (chip, chip.partition(":")[0])]
        if not found:
            raise Failure(f"there is no chip or driver {word!r}; there are: {', '.join(ALL)}")
        chosen += found
    return list(dict.fromkeys(chosen))


def environment(chip: str) -> dict[str, str]:
    """The variables for python(chip). They do no harm to other programs that it starts."""
    name, _, model = chip.partition(":")
    driver = _DRIVERS[name]
    return {
        **({driver.variable: driver.chips[model]} if driver.variable else {}),
        "GPULANE_TEST_CHIP": chip,
        "GPULANE_DEBUG": os.environ.get("GPULANE_DEBUG", "unexecuted"),
        "VK_DRIVER_FILES": str(mesa.unpacked() / mesa.MANIFESTS / f"{driver.manifest}_icd.json"),
        "VK_LOADER_LAYERS_DISABLE": "~implicit~",  # those of the machine's own Mesa
        "MESA_SHADER_CACHE_DISABLE": "true",
        "PYTHONPATH": os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(TESTS)])),
    }


def python(chip: str) -> Path:
    """A copy of the environment's Python that starts on the drivers' glibc, with the kernel's stand-ins.

    They are linked to it and not preloaded. So a child that is this Python has them too, and any other
    program, which could not load them, starts as usual.
    """
    name = chip.partition(":")[0]
    path, libraries = venv.BIN / f"python-{name}", mesa.unpacked() / mesa.LIBRARIES
    needed = _needed(name)

    def make() -> None:
        venv.install("patchelf", ["patchelf"])
        own = call(
            venv.PYTHON, "-c", "import sysconfig; print(sysconfig.get_config_var('LIBDIR'))", quiet=True
        )
        path.unlink(missing_ok=True)
        shutil.copy(venv.PYTHON, path)
        patchelf = venv.BIN / "patchelf"
        call(patchelf, "--set-interpreter", libraries / "ld-linux-x86-64.so.2", path)
        call(patchelf, "--force-rpath", "--set-rpath", f"{libraries}:{own.strip()}", path)
        for library in reversed(needed):  # each goes to the front
            call(patchelf, "--add-needed", library, path)

    once(f"python-{name}", [venv.identity(), needed], path, make)
    return path


def launcher(chip: str) -> str:
    """The shell words that start another program as python(chip) starts, given environment(chip)."""
    libraries = mesa.unpacked() / mesa.LIBRARIES
    preloaded = " ".join(str(libraries / one) for one in _needed(chip.partition(":")[0]))
    loader = str(libraries / "ld-linux-x86-64.so.2")
    return shlex.join([loader, "--library-path", str(libraries), "--preload", preloaded])


def _needed(name: str) -> list[Path | str]:
    shim = mesa.unpacked() / mesa.LIBRARIES / f"lib{_DRIVERS[name].shim}_noop_drm_shim.so"
    return [_stand_in(), shim, *_FROM_DEBIAN]


def _stand_in() -> Path:
    library, files = DEV / "drivers" / "libstand_in.so", sorted((TESTS / "stand_in").iterdir())
    headers = mesa.unpacked() / mesa.HEADERS

    def make() -> None:
        library.parent.mkdir(exist_ok=True)
        options = ["-std=c++20", "-O2", "-Wall", "-shared", "-fPIC", "-fvisibility=hidden", "-fno-builtin"]
        sources = [file for file in files if file.suffix == ".cpp"]
        call(os.environ.get("CXX", "c++"), *options, "-isystem", headers, *sources, "-o", library, quiet=True)

    once("stand-in", [headers, [(file, file.stat().st_mtime_ns) for file in files]], library, make)
    return library
