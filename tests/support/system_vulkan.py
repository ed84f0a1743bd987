"""Machines with and without Vulkan drivers of their own.

The loader finds these drivers by its usual search, as it does once the packages are installed.
"""

import json
import os
import sysconfig
from pathlib import Path

from .drivers import copy_manifest, missing

_MANIFESTS = {"icd.d": "ICD", "implicit_layer.d": "layer"}
AS_INSTALLED = {"VK_DRIVER_FILES": None, "VK_ICD_FILENAMES": None, "VK_ADD_DRIVER_FILES": None}


def with_only_a_loader(scratch):
    """The variables of a process that finds Debian 12's Vulkan loader, and no driver."""
    root, triplet = _unpacked(), sysconfig.get_config_var("MULTIARCH")
    folders = [root / "usr/lib" / triplet, root / "lib" / triplet]
    return {**AS_INSTALLED, "LD_LIBRARY_PATH": ":".join(map(str, folders)), "XDG_DATA_DIRS": scratch}


def with_old_mesa(scratch):
    """The variables of a process on Debian 12 after `apt install libvulkan1`, which brings Mesa 22.3."""
    root = _unpacked()
    for kind, section in _MANIFESTS.items():
        (scratch / "vulkan" / kind).mkdir(parents=True)
        for source in (root / "usr/share/vulkan" / kind).iterdir():
            name = Path(json.loads(source.read_text())[section]["library_path"]).name
            (library,) = root.glob(f"usr/lib/*/{name}")
            copy_manifest(source, scratch / "vulkan" / kind / source.name, section=section, library=library)
    return with_only_a_loader(scratch)


def _unpacked():
    return Path(os.environ.get("GPULANE_TEST_OLD_MESA") or missing("GPULANE_TEST_OLD_MESA"))
