"""Cross-compile for Linux on Arm, and run the conformance suite under qemu; arguments go to pytest."""

import platform
import shlex
import shutil
import tempfile
from pathlib import Path

from .. import apt, cross, venv
from ..passes import Pass, run_two_at_a_time
from ..shell import DEV, call, left_out, once, say
from .test import SWIFTSHADER

_FOLDER = DEV / "arm"
_SYSTEM = _FOLDER / "system"
# Programs start Python again by this name, and the kernel cannot run an Arm program without qemu.
_PYTHON = _SYSTEM / "usr/bin/python-under-qemu"
_PYTHON_VERSION = "3.11"  # that of Debian 12
_DEBIAN_PACKAGES = ["python3", "libpython3-dev", "libstdc++6", "libvulkan1", "chromium-common"]
_COMPILER = "aarch64-linux-gnu-g++"
_QEMU = ["qemu-aarch64", "-cpu", "cortex-a72", "-L", _SYSTEM]
_TEST_PACKAGES = ["pytest", "pytest-timeout", "hypothesis", "psutil"]


def _unpack_system(requirements: list[str]) -> None:
    """Fill _SYSTEM with Debian's Python and SwiftShader for Arm, and these packages from PyPI."""

    def make() -> None:
        say("Unpacking Python and SwiftShader for Arm")
        shutil.rmtree(_SYSTEM, ignore_errors=True)
        _SYSTEM.mkdir(parents=True)
        with tempfile.TemporaryDirectory(dir=_FOLDER) as scratch:
            release = apt.Release("bookworm", "arm64", Path(scratch), prefer_backports=False)
            release.unpack_with_dependencies(_DEBIAN_PACKAGES, _SYSTEM)
        platforms = [f"manylinux_2_{minor}_aarch64" for minor in range(17, 37)] + ["manylinux2014_aarch64"]
        site = _SYSTEM / "usr/lib/python3/dist-packages"
        cross.install_wheels(requirements, site, platforms, _PYTHON_VERSION)
        command = [*_QEMU, "-0", _PYTHON, _SYSTEM / "usr/bin/python3"]
        _PYTHON.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
        _PYTHON.chmod(0o755)

    once("arm-system", [_DEBIAN_PACKAGES, requirements], _SYSTEM, make)


def _build_package() -> Path:
    headers = _SYSTEM / "usr/include"
    site = cross.build_package(
        _FOLDER,
        *("-DCMAKE_SYSTEM_NAME=Linux", "-DCMAKE_SYSTEM_PROCESSOR=aarch64"),
        *("-DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc", f"-DCMAKE_CXX_COMPILER={_COMPILER}"),
        "-DCMAKE_CROSSCOMPILING_EMULATOR=env",  # the Python that writes the headers is this machine's
        f"-DPython_INCLUDE_DIR={headers / f'python{_PYTHON_VERSION}'}",
        f"-DCMAKE_CXX_FLAGS=-O2 -idirafter {shlex.quote(str(headers))}",  # for Debian's pyconfig.h
    )
    for module in site.rglob("*.cpython-*.so"):  # CMake names them for this machine's Python
        module.rename(module.with_name(module.name.partition(".")[0] + ".so"))
    return site


def run(arguments: list[str]) -> None:
    if platform.system() != "Linux" or not apt.debian_mirror():
        left_out("the checks for Arm", "they take their programs from Debian's mirror")
        return
    if not all(map(shutil.which, (_COMPILER, "qemu-aarch64"))):
        apt.install(["g++-aarch64-linux-gnu", "qemu-user"])
    venv.ensure()
    _unpack_system([*venv.PROJECT["project"]["dependencies"], *_TEST_PACKAGES])
    env = {
        "PYTHONPATH": str(_build_package()),
        "VK_DRIVER_FILES": str(_SYSTEM / SWIFTSHADER),
        "CI": "",  # there is no glslang here, so the tests of GLSL's SPIR-V are skipped
    }
    if arguments:
        call(_PYTHON, "-m", "pytest", "-p", "no:cacheprovider", "--driver=system", *arguments, env=env)
        return
    suite = ["tests/conformance", "--driver=system"]
    passes = [
        Pass(f"conformance on Arm, {engine} engine", [*suite, f"--engine={engine}"], python=_PYTHON)
        for engine in ("vulkan", "dawn")
    ]
    run_two_at_a_time(passes, env, _FOLDER / "logs")
