"""Captured machines: the files that the probes read, in a folder that GPULANE_SYSROOT can name."""

from __future__ import annotations

import contextlib
import json
import os
import platform
import shutil
import sys
from pathlib import Path

from .. import __version__, _core
from .._errors import ArgumentError
from .anonymise import anonymise
from .results import Discovery

FORMAT_VERSION = 1
MANIFEST = "gpulane-capture.json"

_VARIABLES = (
    "CUDA_VISIBLE_DEVICES",
    "CUDA_DEVICE_ORDER",
    "ROCR_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "GPULANE_GPU_OVERHEAD",
    "OLLAMA_GPU_OVERHEAD",
)


def check_target(folder: str) -> None:
    """Refuse a folder in which a capture would mix with, or replace, other files."""
    if not folder or (os.path.lexists(folder) and (not os.path.isdir(folder) or os.listdir(folder))):
        raise ArgumentError(f"Cannot capture to {folder!r}: expected a new or empty folder.")


def write(folder: str, found: Discovery) -> int:
    """Fill `folder`, which check_target() has accepted, or leave it empty. Return the number of files."""
    manifest = {
        "format_version": FORMAT_VERSION,
        "gpulane": __version__,
        "platform": f"{sys.platform} {platform.machine()}",
        "environment": {name: os.environ[name] for name in _VARIABLES if name in os.environ},
        "discovery": found.to_dict(),
    }
    # A file that was only looked for is listed as empty, which must not replace what was read from it.
    entries = anonymise(dict(sorted(_core.capture_files(), key=lambda entry: bool(entry[1]))))
    entries[os.fsencode(f"/{MANIFEST}")] = json.dumps(manifest, indent=2).encode() + b"\n"
    root = Path(folder)
    root.mkdir(parents=True, exist_ok=True)
    try:
        for name, content in entries.items():
            path = root / os.path.normpath(os.fsdecode(name)).lstrip("/\\")  # which cannot lead upwards
            (path if content is None else path.parent).mkdir(parents=True, exist_ok=True)
            if content is not None:
                path.write_bytes(content)
    except BaseException:
        for top in {os.fsdecode(name).split("/")[1] for name in entries}:
            shutil.rmtree(root / top, ignore_errors=True)
        with contextlib.suppress(OSError):
            (root / MANIFEST).unlink()
        raise
    return sum(content is not None for content in entries.values())


def doubt_about(folder: str) -> str | None:
    """Return why `folder` may not replay faithfully. One that was made by hand needs no manifest."""
    path = Path(folder, MANIFEST)
    if not path.exists():
        return None
    try:
        version = json.loads(path.read_bytes())["format_version"]
        if version <= FORMAT_VERSION:
            return None
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return f"{path} gives no format_version, so the capture may be damaged."
    return f"{folder} is a capture of format {version}; this release knows formats up to {FORMAT_VERSION}."
