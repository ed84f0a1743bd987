"""A Windows Python that runs under Wine."""

import contextlib
import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from . import cross, venv
from .shell import DEV, ROOT, Failure, call, once, say

FOLDER = DEV / "windows"
_PYTHON_VERSION = "3.12"
_ENVIRONMENT = {
    "WINEPREFIX": str(FOLDER / "prefix"),
    "WINEDEBUG": "-all",
    # No offer to download Mono or Gecko, no desktop menu entries, and no debugger after a crash.
    "WINEDLLOVERRIDES": "mscoree,mshtml,winemenubuilder.exe,winedbg.exe=",
    "LC_ALL": "C.UTF-8",  # file names
    "DISPLAY": "",  # with one, Wine offers the desktop's GPU
}

_INSTALL_PYTHON = """
import asyncio, sys, rattler
from gpulane import _conda
async def main(prefix, version):
    windows = rattler.PackageName("__win"), rattler.Version("10"), rattler.BuildString("0")
    records = await rattler.solve(
        ["conda-forge"], [f"python {version}.*"], platforms=["win-64", "noarch"],
        virtual_packages=[rattler.GenericVirtualPackage(*windows)],
        gateway=rattler.Gateway(cache_dir=f"{prefix}/.downloads/index"),
    )
    await rattler.install(
        records, prefix, cache_dir=f"{prefix}/.downloads/packages", execute_link_scripts=False,
        show_progress=False,
    )
asyncio.run(main(*sys.argv[1:]))
_conda.wait_for_rattlers_threads()
"""


def python(requirements: list[str]) -> Path:
    """The folder of conda-forge's Python for Windows, with these packages from PyPI."""
    folder = FOLDER / "python"

    def make() -> None:
        say("Installing Python for Windows")
        shutil.rmtree(folder, ignore_errors=True)
        source = {"PYTHONPATH": str(ROOT / "python")}
        call(venv.PYTHON, "-c", _INSTALL_PYTHON, folder, _PYTHON_VERSION, env=source, quiet=True)
        shutil.rmtree(folder / ".downloads")
        (folder / "DLLs/_wmi.pyd").unlink()  # it crashes Wine 8, and `platform` does without it
        cross.install_wheels(requirements, folder / "Lib/site-packages", ["win_amd64"], _PYTHON_VERSION)

    venv.ensure()
    once("windows-python", [_PYTHON_VERSION, requirements], folder, make)
    return folder


def path(file: Path) -> str:
    """How a Windows program names this file."""
    return "Z:" + str(file).replace("/", "\\")


@contextlib.contextmanager
def with_vulkan(loader: Path, manifest: Path) -> Iterator[dict[str, str]]:
    """The variables that give Wine this Vulkan driver. Wine reaches Vulkan only through an X server."""
    command = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-noreset", "-screen", "0", "64x64x24"]
    folder = FOLDER / "vulkan"  # the loader alone, without the other libraries that are beside it
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    (folder / loader.name).symlink_to(loader)
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            if not (display := server.stdout.readline().strip()):
                raise Failure("Xvfb did not start")
            libraries = os.pathsep.join(filter(None, [str(folder), os.environ.get("LD_LIBRARY_PATH")]))
            yield {"DISPLAY": f":{display}", "LD_LIBRARY_PATH": libraries, "VK_DRIVER_FILES": str(manifest)}
        finally:
            server.terminate()


@contextlib.contextmanager
def running() -> Iterator[dict[str, str]]:
    """The variables for running `wine` as Windows 10. All of its processes end with the block."""
    prefix = Path(_ENVIRONMENT["WINEPREFIX"])

    def make() -> None:
        say("Setting up Wine")
        shutil.rmtree(prefix, ignore_errors=True)
        prefix.mkdir(parents=True)
        call("wine", "winecfg", "-v", "win10", env=_ENVIRONMENT, quiet=True)

    try:
        once("wine", call("wine", "--version", env=_ENVIRONMENT, quiet=True), prefix, make)
        yield dict(_ENVIRONMENT)
    finally:
        subprocess.run(["wineserver", "--kill"], env={**os.environ, **_ENVIRONMENT}, check=False)
