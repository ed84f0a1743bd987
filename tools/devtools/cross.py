"""Building gpulane, and fetching its dependencies, for another kind of machine."""

import shutil
from pathlib import Path

from . import project, venv
from .shell import ROOT, call, say


def build_package(folder: Path, *options: str) -> Path:
    """`folder`/site, with the whole gpulane package. The CMake `options` choose the toolchain."""
    build, site = folder / "build", folder / "site"
    env = project.build_environment()
    say("Cross-compiling gpulane")
    call(
        *(venv.BIN / "cmake", "-S", ROOT, "-B", build, "-G", "Ninja", "-DCMAKE_BUILD_TYPE=None"),
        *("-DGPULANE_WERROR=ON", "-DGPULANE_TESTING=ON", f"-DGPULANE_HEADER_DIR={project.HEADERS}"),
        *(f"-DPython_EXECUTABLE={venv.PYTHON}", *options),
        env=env,
        quiet=True,
    )
    call(venv.BIN / "cmake", "--build", build, "--", "-k0", "--quiet", env=env, quiet=True)
    shutil.rmtree(site, ignore_errors=True)
    shutil.copytree(ROOT / "python", site, ignore=shutil.ignore_patterns("*.so", "__pycache__"))
    call(venv.BIN / "cmake", "--install", build, "--prefix", site, quiet=True)
    return site


def install_wheels(requirements: list[str], target: Path, platforms: list[str], python_version: str) -> None:
    """Unpack into `target` the wheels that a Python of that version, on those platforms, would take."""
    call(
        *(venv.PYTHON, "-m", "pip", "install", "--target", target, "--no-compile", "--only-binary=:all:"),
        *(f"--platform={platform}" for platform in platforms),
        f"--python-version={python_version}",
        *requirements,
        quiet=True,
    )
