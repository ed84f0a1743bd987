"""Build the sdist and a wheel from it into dist/, and test them; --git tests `pip install git+file:`."""

import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from .. import conda, project, venv
from ..shell import ROOT, Failure, call, say

DIST = ROOT / "dist"
_VERSIONS = ("3.12", "3.13")  # the first builds the wheel
_REQUIRED_FILES = (
    "gpulane/py.typed",
    "gpulane/_core.pyi",
    "gpulane/_core.abi3.so",
    "gpulane/_vulkan_relay/libvulkan.so.1",
    "licenses/LICENSE",
)


def find_python(version: str) -> Path:
    """The machine's interpreter of that version if it can build extensions, or else conda-forge's."""
    check = "import ensurepip, os, sysconfig; os.stat(sysconfig.get_path('include') + '/Python.h')"
    found = shutil.which(f"python{version}")
    if found and subprocess.run([found, "-c", check], capture_output=True).returncode == 0:
        return Path(found)
    return conda.prefix(f"python{version}", [f"python {version}.*"]) / "bin/python"


def _environment(python: Path, folder: Path) -> Path:
    """The bin folder of a new virtual environment."""
    call(python, "-m", "venv", folder, quiet=True)
    return folder / "bin"


def _build(scratch: Path) -> Path:
    shutil.rmtree(DIST, ignore_errors=True)
    say("Building the sdist")
    call(venv.PYTHON, "-m", "build", "--sdist", "--outdir", DIST, ROOT, quiet=True)
    say(f"Building the wheel from it, on Python {_VERSIONS[0]} (this takes a few minutes)")
    builder = _environment(find_python(_VERSIONS[0]), scratch / "builder")
    options = ["--no-deps", "--no-cache-dir", "--wheel-dir", scratch / "built"]
    call(builder / "pip", "wheel", *options, *DIST.glob("*.tar.gz"), cwd=scratch, quiet=True)
    say("Repairing it with auditwheel")
    repair = ["repair", "--wheel-dir", DIST, *(scratch / "built").glob("*.whl")]
    call(venv.BIN / "auditwheel", *repair, env=venv.activated(), quiet=True)
    (wheel,) = DIST.glob("*.whl")
    return wheel


def _audit(wheel: Path) -> None:
    say(f"Checking {wheel.name}")
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
    if absent := [file for file in _REQUIRED_FILES if not any(name.endswith(file) for name in names)]:
        raise Failure(f"the wheel lacks {', '.join(absent)}")
    if extra := {name.partition("/")[0] for name in names if not re.match(r"gpulane[-/.]", name)}:
        raise Failure(f"the wheel holds {', '.join(sorted(extra))}, which is no part of the package")
    # auditwheel copies in each library that is linked and is not part of every Linux system.
    if bundled := [name for name in names if ".libs/" in name and not name.endswith("/")]:
        raise Failure(f"the wheel links {', '.join(bundled)}")
    call(venv.BIN / "abi3audit", "--strict", wheel)


def _run_demo(python: Path, requirement: str, folder: Path) -> None:
    """As a new user would, outside the checkout."""
    programs = _environment(python, folder)
    env = {
        "PYTHONPATH": "",
        "GPULANE_CACHE_DIR": str(folder / "cache"),
        "GPULANE_SOFTWARE_DRIVER_DIR": str(project.software_driver_folder()),
    }
    for what in (requirement, "gpulane[software]"):  # the second adds only the extra
        call(programs / "pip", "install", what, env=env, cwd=folder, quiet=True)
    call(programs / "gpulane", "software-driver", "install", env=env, cwd=folder, quiet=True)
    call(programs / "gpulane", "demo", env=env, cwd=folder)


def run(arguments: list[str]) -> None:
    if arguments not in ([], ["--git"]):
        raise Failure("wheel takes only --git")
    if sys.platform != "linux":
        raise Failure("wheel runs on Linux; elsewhere, use cibuildwheel")
    with tempfile.TemporaryDirectory(prefix="gpulane-wheel-") as name:
        scratch = Path(name)
        if arguments:
            say("Installing the last commit with pip (this takes a few minutes)")
            _run_demo(Path(sys.executable), f"git+{ROOT.as_uri()}", scratch / "git")
            return
        venv.ensure("wheel")
        wheel = _build(scratch)
        _audit(wheel)
        for version in _VERSIONS:
            say(f"Running the demo from the wheel, on Python {version}")
            _run_demo(find_python(version), wheel.as_uri(), scratch / version)
    say(f"Built {', '.join(sorted(file.name for file in DIST.iterdir()))} in {DIST}")
