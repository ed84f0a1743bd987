"""Mesa's production GPU drivers, and the drm-shim libraries that let them run with no GPU."""

import os
import platform
import shutil
import tempfile
from pathlib import Path

from . import apt, conda
from .shell import DEV, call, once, say

_RELEASE = "trixie"
_PACKAGES = ["mesa-vulkan-drivers", "mesa-drm-shim", "libvulkan1"]
_BUILD_TOOLS = [
    "meson",
    "mako",
    "pyyaml",
    "packaging",
    "bison",
    "flex",
    "pkg-config",
    "libdrm",
    "expat",
    "zlib",
]
_INTEL_SHIM = "src/intel/tools/libintel_noop_drm_shim.so"
_MESON_OPTIONS = [
    "--wrap-mode=nodownload",
    "-Dbuildtype=plain",
    "-Dtools=drm-shim,intel",
    "-Dopengl=false",
    *(f"-D{name}=" for name in ("gallium-drivers", "vulkan-drivers", "platforms")),
    *(f"-D{name}=disabled" for name in ("glx", "egl", "gbm", "llvm", "zstd", "xmlconfig", "valgrind")),
]

# Within the folder that unpacked() returns.
LIBRARIES = "usr/lib/x86_64-linux-gnu"
MANIFESTS = "usr/share/vulkan/icd.d"
HEADERS = "include"  # the kernel's interface, as drm-uapi/*.h


def obstacle() -> str | None:
    """Why this machine cannot have the drivers, if it cannot."""
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        return "they are set up only for Linux on x86-64"
    if not os.environ.get("GPULANE_TEST_DRIVERS") and not apt.debian_mirror():
        return "they come from Debian's mirror, and this machine's apt has none"
    return None


def unpacked() -> Path:
    """The drivers, with every library down to their glibc. GPULANE_TEST_DRIVERS names a ready folder."""
    if ready := os.environ.get("GPULANE_TEST_DRIVERS"):
        return Path(ready)
    folder = DEV / "drivers" / "mesa"

    def make() -> None:
        say(f"Unpacking Mesa's drivers from {_RELEASE}-backports")
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            backports = apt.Release(_RELEASE, "amd64", Path(scratch), prefer_backports=True)
            backports.unpack_with_dependencies(_PACKAGES, folder)
            source = backports.source("mesa")
            shutil.copytree(source / "include/drm-uapi", folder / HEADERS / "drm-uapi")
            _build_intel_shim(source, folder / LIBRARIES)

    once("mesa", [_RELEASE, _PACKAGES, _MESON_OPTIONS], folder, make)
    return folder


def _build_intel_shim(source: Path, target: Path) -> None:
    tools = conda.prefix("mesa-build", _BUILD_TOOLS)
    say("Building Intel's shim, which Debian does not package")
    # Mesa tries each version of Python by name, the newest first, and a version manager may answer to any.
    names = "".join(f"python3.{minor} = '{tools}/bin/python'\n" for minor in range(10, 30))
    (source / "native.ini").write_text(f"[binaries]\n{names}")
    env = {"PATH": f"{tools}/bin{os.pathsep}{os.environ['PATH']}", "CC": "cc", "CXX": "c++"}
    setup = ["setup", "--native-file=native.ini", "build", *_MESON_OPTIONS]
    call(tools / "bin/meson", *setup, env=env, cwd=source, quiet=True)
    call(tools / "bin/ninja", "-C", "build", _INTEL_SHIM, env=env, cwd=source, quiet=True)
    shutil.copy(source / "build" / _INTEL_SHIM, target)
