"""Where the software driver is. Every Device asks, so the installer is apart, in _software_install."""

import os
from pathlib import Path

from ._folders import user_cache_dir

# The name carries the version of the layout. The folder appears by one rename, complete or not at all.
PREFIX = "lavapipe-v1"
LOADER = "lib/libvulkan.so.1"
LIBRARY = "lib/libvulkan_lvp.so"
MANIFEST = "lavapipe_icd.json"


def folder() -> Path:
    """GPULANE_SOFTWARE_DRIVER_DIR, or else a folder in the user's cache."""
    chosen = os.environ.get("GPULANE_SOFTWARE_DRIVER_DIR")
    return (
        Path(os.path.abspath(os.path.expanduser(chosen))) if chosen else user_cache_dir() / "software-driver"
    )


def installed() -> tuple[str, str] | None:
    """The paths of the Vulkan loader and of lavapipe's manifest, or None if they are not installed."""
    prefix = folder() / PREFIX
    if all(os.path.isfile(prefix / name) for name in (MANIFEST, LOADER, LIBRARY)):
        return str(prefix / LOADER), str(prefix / MANIFEST)
    return None


def announce() -> bool:
    """Return whether the driver is installed, and tell the core, which loads it if no GPU is usable."""
    from . import _core

    if not installed():
        return False
    prefix = folder() / PREFIX
    _core.use_software_driver(os.fsencode(prefix / LOADER), os.fsencode(prefix / LIBRARY))
    return True
