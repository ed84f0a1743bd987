"""Installing, checking and removing the software driver: lavapipe and a Vulkan loader from conda-forge."""

import contextlib
import json
import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from . import _conda, _software_libraries
from ._errors import Error, UnsupportedError
from ._software_driver import LIBRARY, LOADER, MANIFEST, PREFIX, folder, installed

# Older lavapipes lack features that Dawn requires, or subgroup matrices.
_PACKAGES = ("mesa-lavapipe >=26.1", "libvulkan-loader")
_MACHINES = ("x86_64", "aarch64")
_VERSIONS = "versions.json"
_STAGING = f".{PREFIX}.new"
_TRASH = f".{PREFIX}.old"

# By the time that a Device opens, NumPy or another Vulkan driver may have loaded the system's library of any
# name that the driver asks for. So the check loads those first.
_LOAD_CHECK = """
import contextlib, ctypes, sys
for name in sys.argv[3:]:
    with contextlib.suppress(OSError):
        ctypes.CDLL(name)
try:
    ctypes.CDLL(sys.argv[1]).vkGetInstanceProcAddr
    ctypes.CDLL(sys.argv[2]).vk_icdGetInstanceProcAddr
except (OSError, AttributeError) as error:
    sys.exit(str(error))
"""


@dataclass(frozen=True)
class Status:
    """What is in the software driver's folder. `problem` says why an installed driver does not load."""

    installed: bool
    folder: str
    version: str | None = None
    loader: str | None = None
    manifest: str | None = None
    problem: str | None = None


def status() -> Status:
    """Look at the folder, and try the driver in a child process."""
    paths = installed()
    if paths is None:
        return Status(False, str(folder()))
    prefix = folder() / PREFIX
    try:
        version = json.loads((prefix / _VERSIONS).read_bytes())["mesa-lavapipe"]
    except (OSError, ValueError, KeyError, TypeError):
        version = None
    return Status(True, str(folder()), version, *paths, _load_problem(prefix))


def install(*, channel: str, force: bool, report: Callable[[str], None]) -> bool:
    """Install the driver unless it is there. Returns whether this call installed it."""
    _require_platform()
    root = folder()
    if installed() and not force:
        _isolate_older_install(root)
        return False
    _conda.require_rattler()
    with _exclusive(root):
        if installed() and not force:  # another process did it while this one waited
            return False
        report(f"Downloading lavapipe and the Vulkan loader from {channel}")
        staging = root / _STAGING
        versions = _conda.create_prefix(_PACKAGES, staging, root / PREFIX, channel=channel)
        _write_manifest(staging)
        _software_libraries.isolate(staging / LIBRARY)
        (staging / _VERSIONS).write_text(json.dumps(versions, indent=2), encoding="utf-8")
        _discard(root)
        staging.rename(root / PREFIX)
    return True


def remove() -> bool:
    """Delete the driver, and nothing else in its folder. Returns whether there was one."""
    root = folder()
    if not any((root / name).exists() for name in (PREFIX, _STAGING, _TRASH)):
        return False
    with _exclusive(root):
        return _discard(root)


def _isolate_older_install(root: Path) -> None:
    """gpulane 0.1 left the driver's libraries under their usual names. Renaming them needs no download."""
    library = root / PREFIX / LIBRARY
    if _software_libraries.shared_names(library) and os.access(library.parent, os.W_OK):
        with _exclusive(root):
            _software_libraries.isolate(library)


def _require_platform() -> None:
    if sys.platform != "linux":
        raise UnsupportedError(
            f"The software driver is for Linux, and this is {platform.system()}. "
            "Every Mac has a Metal GPU, and Windows has its own software adapter."
        )
    machine, libc = platform.machine(), platform.libc_ver()[0]
    if machine not in _MACHINES or libc != "glibc":
        raise UnsupportedError(
            f"The software driver is built for {' and '.join(_MACHINES)} with glibc, and this is "
            f"{machine} with {libc or 'another C library'}. "
            "Install your distribution's lavapipe (Mesa 25 or newer) instead."
        )


@contextlib.contextmanager
def _exclusive(root: Path) -> Iterator[None]:
    """Hold the folder's lock. What a killed holder left is cleared first, and our own leavings last."""
    import fcntl

    def tidy() -> None:
        for name in (_STAGING, _TRASH):
            shutil.rmtree(root / name, ignore_errors=True)

    try:
        root.mkdir(parents=True, exist_ok=True, mode=0o755)
        # The file stays: deleting it would let two processes lock different files of one name.
        with open(root / f".{PREFIX}.lock", "ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            tidy()
            try:
                yield
            finally:
                tidy()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise Error(
            f"Cannot change the software driver's folder {root}: {error.strerror or error}. "
            "Set GPULANE_SOFTWARE_DRIVER_DIR to a folder that you can write."
        ) from None


def _discard(root: Path) -> bool:
    present = (root / PREFIX).exists()
    if present:
        (root / PREFIX).rename(root / _TRASH)
    return present


def _write_manifest(prefix: Path) -> None:
    """Mesa's manifest with a relative path, so that the folder can be moved or copied into an image."""
    original = next(prefix.glob("share/vulkan/icd.d/lvp_icd*.json"), None)
    if original is None or not all((prefix / name).is_file() for name in (LOADER, LIBRARY)):
        raise Error(f"The downloaded packages lack {LOADER}, {LIBRARY} or lavapipe's manifest.")
    manifest = json.loads(original.read_bytes())
    manifest["ICD"]["library_path"] = f"./{LIBRARY}"
    (prefix / MANIFEST).write_text(json.dumps(manifest, indent=2), encoding="utf-8")


def _load_problem(prefix: Path) -> str | None:
    shared = sorted(_software_libraries.shared_names(prefix / LIBRARY))
    command = [sys.executable, "-I", "-c", _LOAD_CHECK, str(prefix / LOADER), str(prefix / LIBRARY), *shared]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if result.returncode == 0:
        return None
    detail = result.stderr.strip() or f"exit status {result.returncode}"
    option = "" if shared else " --force"
    return f"The software driver does not load ({detail}). Run: gpulane software-driver install{option}"
