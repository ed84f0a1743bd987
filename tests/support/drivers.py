"""The engines, drivers and tools that the tests run on."""

import ctypes.util
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from gpulane import _software_driver

from .processes import run_python

_PLATFORM = "darwin" if "GPULANE_TEST_METAL" in os.environ else sys.platform  # `tools/dev metal` poses as one
ENGINES = {"linux": ("vulkan", "dawn"), "darwin": ("dawn", "metal")}.get(_PLATFORM, ("dawn",))

# A word of each software driver's adapter name.
ADAPTER_NAMES = {"lavapipe": "llvmpipe", "swiftshader": "SwiftShader", "weak": "llvmpipe"}


def missing(what):
    """Skip the test for want of `what`. In CI, where everything must be there, fail it."""
    message = f"{what} is missing; `tools/dev test` sets it up"
    if os.environ.get("CI") and sys.platform == "linux":
        pytest.fail(message, pytrace=False)
    pytest.skip(message)


def tool_prefix():
    """The conda prefix that holds the validation layer, glslang, SPIRV-Tools and ROCm-SMI."""
    return Path(os.environ.get("GPULANE_TEST_PREFIX") or missing("GPULANE_TEST_PREFIX"))


def copy_manifest(source, target, *, section, library):
    """Copy a driver's or a layer's manifest, with the absolute path of its library."""
    manifest = json.loads(source.read_text())
    manifest[section]["library_path"] = str(library)
    target.write_text(json.dumps(manifest))


def driver_environment(driver, scratch):
    """The variables that make gpulane, here and in child processes, compute on `driver`."""
    if driver == "system":
        return {}
    if driver == "swiftshader":
        folder = _as_software_driver(scratch / driver, *_swiftshader())
    elif driver == "weak":
        folder = _as_software_driver(scratch / driver, *_weak_driver(scratch))
    else:
        folder = _software_driver.folder()
    environment = {"GPULANE_SOFTWARE_DRIVER_DIR": str(folder)}
    if _system_has_an_adapter(scratch):  # which would be chosen; other machines start as their users' do
        environment["VK_DRIVER_FILES"] = str(folder / _software_driver.PREFIX / _software_driver.MANIFEST)
    return environment


def _system_has_an_adapter(scratch):
    if not ctypes.util.find_library("vulkan"):
        return False
    code = "import gpulane; print(len(gpulane.adapters()))"
    return int(run_python(code, env={"GPULANE_SOFTWARE_DRIVER_DIR": scratch}).stdout) > 0


def _swiftshader():
    """Its manifest and its library."""
    if not (source := os.environ.get("GPULANE_TEST_SWIFTSHADER")):
        raise pytest.UsageError("--driver swiftshader needs what `tools/dev test` sets up")
    manifest = Path(source)
    return manifest, manifest.parent / json.loads(manifest.read_text())["ICD"]["library_path"]


def _weak_driver(scratch):
    """Build weak_driver.c, and return a manifest to copy and the library."""
    if not (headers := os.environ.get("GPULANE_HEADER_DIR")):
        raise pytest.UsageError("--driver weak needs what `tools/dev test` sets up")
    lavapipe, library = _software_driver.folder() / _software_driver.PREFIX, scratch / "libweak_driver.so"
    wrapped = json.dumps(str(lavapipe / _software_driver.LIBRARY))
    options = ["-shared", "-fPIC", "-Wall", "-isystem", headers, f"-DLAVAPIPE={wrapped}", "-o", library]
    subprocess.run(["cc", Path(__file__).with_name("weak_driver.c"), *options], check=True)
    return lavapipe / _software_driver.MANIFEST, library


def _as_software_driver(folder, manifest, library):
    """A software driver's folder with lavapipe's loader, and `library` in lavapipe's place."""
    if not (lavapipe := _software_driver.installed()):
        raise pytest.UsageError("--driver needs the software driver, which `tools/dev test` sets up")
    prefix = folder / _software_driver.PREFIX
    (prefix / _software_driver.LOADER).parent.mkdir(parents=True)
    (prefix / _software_driver.LOADER).symlink_to(lavapipe[0])
    (prefix / _software_driver.LIBRARY).symlink_to(library)
    copy_manifest(manifest, prefix / _software_driver.MANIFEST, section="ICD", library=library)
    return folder
