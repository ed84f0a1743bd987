"""Building gpulane into the virtual environment, and giving it a driver."""

import os
import shutil
import sys
from pathlib import Path

from . import conda, venv
from .shell import DEV, IN_CI, ROOT, call, once, say

BUILD = DEV / "build"
# Every build of this checkout can share the generated headers: pass -DGPULANE_HEADER_DIR.
HEADERS = DEV / "include"
# Only the core's unit tests need it, and build_core_tests() installs it.
DOCTEST_OPTION = f"-DGPULANE_DOCTEST_DIR={DEV / 'conda/doctest/include'}"
_NATIVE_FOLDERS = ("cmake", "native", "examples/cpp", "tests/native_hooks")


def compiler_cache_options() -> list[str]:
    """CMake options that use ccache, if the machine has it."""
    return ["-DCMAKE_CXX_COMPILER_LAUNCHER=ccache"] if shutil.which("ccache") else []


def build_environment() -> dict[str, str]:
    """The variables for running CMake: the environment's own tools, and a ccache that checkouts share."""
    return {
        **venv.activated(),
        "CCACHE_BASEDIR": str(ROOT),
        "CMAKE_BUILD_PARALLEL_LEVEL": os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL", str(os.cpu_count() or 2)),
    }


def build(*groups: str) -> None:
    """Install gpulane, editable, with these dependency groups. Only what changed is compiled."""
    venv.ensure(*groups)
    options = [
        f"-DGPULANE_WERROR={'ON' if IN_CI else 'OFF'}",
        "-DGPULANE_TESTING=ON",
        f"-DGPULANE_HEADER_DIR={HEADERS}",
        DOCTEST_OPTION,
        *compiler_cache_options(),
    ]

    def make() -> None:
        say("Building gpulane (the first build takes a few minutes)")
        call(
            *(venv.PYTHON, "-m", "pip", "install", "--no-build-isolation", "--no-deps", "--editable", ROOT),
            f"--config-settings=build-dir={BUILD}",
            env={**build_environment(), "SKBUILD_CMAKE_ARGS": ";".join(options)},
            quiet=True,
        )

    once("build", [venv.identity(), options, _source_state()], BUILD, make)


def build_core_tests(folder: Path) -> None:
    """Build the core's unit tests in a build folder that was configured with DOCTEST_OPTION."""
    conda.prefix("doctest", ["doctest >=2.4.11"])
    call("cmake", "--build", folder, "--target", "core_tests", env=build_environment(), quiet=True)


def _source_state() -> list[object]:
    """What an editable install depends on: the native sources, and which Python files exist."""
    native = [ROOT / "CMakeLists.txt", ROOT / "pyproject.toml"]
    native += [path for folder in _NATIVE_FOLDERS for path in (ROOT / folder).rglob("*") if path.is_file()]
    return [
        sorted((path, path.stat().st_mtime_ns) for path in native),
        sorted((ROOT / "python").rglob("*.py")),
    ]


def software_driver_folder() -> Path:
    return Path(os.environ.get("GPULANE_SOFTWARE_DRIVER_DIR") or DEV / "software-driver")


def runtime_environment() -> dict[str, str]:
    """The variables for running gpulane after build(). On Linux this installs the software driver."""
    environment = {
        **venv.activated(),
        "GPULANE_CACHE_DIR": os.environ.get("GPULANE_CACHE_DIR", str(DEV / "cache")),
    }
    if sys.platform == "linux":
        folder = software_driver_folder()
        environment["GPULANE_SOFTWARE_DRIVER_DIR"] = str(folder)
        if not os.path.isdir(folder):
            say("Installing the software driver")
        call(venv.BIN / "gpulane", "software-driver", "install", env=environment, quiet=True)
    return environment


def software_driver() -> tuple[Path, Path]:
    """Build gpulane and install the software driver, and return its Vulkan loader and its manifest."""
    build()
    code = "from gpulane import _software_driver; print(*_software_driver.installed(), sep='\\n')"
    loader, manifest = call(venv.PYTHON, "-c", code, env=runtime_environment(), quiet=True).splitlines()
    return Path(loader), Path(manifest)
