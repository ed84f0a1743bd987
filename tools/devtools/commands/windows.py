"""Cross-compile for Windows, and test under Wine; arguments go to pytest, and --engine brings a driver."""

import os
import shutil
import sys
from pathlib import Path

from .. import apt, cross, project, venv, wine
from ..shell import ROOT, call, left_out, say

_COMPILER = "x86_64-w64-mingw32-gcc-posix"
# These run with no adapter.
_TESTS = [
    "tests/windows",
    "tests/cli/test_terminal_behaviour.py",
    "tests/shader/test_disk_cache_files.py",
    "tests/shader/test_planner_stages.py",
    "tests/shader/test_wgsl_reflection.py",
]
# These run on lavapipe, which Wine reaches through Linux's Vulkan loader.
_ON_VULKAN = ["tests/conformance", "tests/windows/on_vulkan.py", "--engine=vulkan"]
_BUILD_NVML = "import sys, scripted_nvml; scripted_nvml.build(sys.argv[1], compiler=sys.argv[2:])"


def _build_package(python: Path) -> Path:
    """A folder with the whole gpulane package for Windows."""
    return cross.build_package(
        wine.FOLDER,
        f"-DCMAKE_TOOLCHAIN_FILE={ROOT / 'tests/windows/cmake/mingw.cmake'}",
        f"-DPython_ROOT_DIR={python}",
        # -pedantic-errors refuses the extensions of GCC, which MSVC lacks.
        "-DCMAKE_CXX_FLAGS=-O0 -pedantic-errors",
    )


def _build_doubles() -> Path:
    folder = wine.FOLDER / "doubles"
    folder.mkdir(exist_ok=True)
    support = {"PYTHONPATH": str(ROOT / "tests/support")}
    call(venv.PYTHON, "-c", _BUILD_NVML, folder / "nvml.dll", _COMPILER, env=support)
    for version in (5, 6):
        options = ["-shared", "-Wall", "-Werror", f"-DHIP_{version}", "-o", folder / f"hip{version}.dll"]
        call(_COMPILER, *options, "tests/windows/scripted_hip.c")
    return folder


def _pytest(python: Path, arguments: list[str], env: dict[str, str]) -> None:
    pytest = ["wine", python / "python.exe", "-m", "pytest", "-p", "no:cacheprovider"]
    with wine.running() as own:
        # Wine gives Python no usable standard streams unless they are pipes or a terminal.
        call("bash", "-c", 'set -o pipefail; true | "$@" 2>&1 | cat', "-", *pytest, *arguments, env=own | env)


def run(arguments: list[str]) -> None:
    if sys.platform != "linux" or os.uname().machine != "x86_64":
        left_out("the Windows checks", "they run on x86-64 Linux")
        return
    if not all(map(shutil.which, (_COMPILER, "wine", "Xvfb"))):
        apt.install(["g++-mingw-w64-x86-64-posix", "wine64", "wine", "xvfb"])
    venv.ensure("test")
    # pip judges markers by this machine, so it misses colorama. NumPy 2 calls what Wine 8 lacks.
    packages = ["pytest", "pytest-timeout", "hypothesis", "psutil", "colorama", "numpy<2"]
    packages += ["win32more-microsoft-windows-wdk-win32metadata"]  # MinGW has no d3dkmthk.h
    python = wine.python([*venv.PROJECT["project"]["dependencies"], *packages])
    paths = {"PYTHONPATH": _build_package(python), "GPULANE_TEST_DOUBLES": _build_doubles()}
    env = {name: wine.path(folder) for name, folder in paths.items()}
    if not any(word.startswith("--engine") for word in arguments):
        say("Testing under Wine")
        _pytest(python, arguments or _TESTS, env)
        if arguments:
            return
    say("Testing under Wine, on lavapipe")
    # Linux's glslang is of no use, so the tests of GLSL's SPIR-V are left out.
    env["GPULANE_TEST_PREFIX"] = ""
    with wine.with_vulkan(*project.software_driver()) as vulkan:
        _pytest(python, arguments or _ON_VULKAN, env | vulkan)
