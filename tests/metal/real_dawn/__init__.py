"""The macOS build of Dawn, from wgpudawn's wheel, running on x86-64 Linux. Its Tint writes the real MSL.

The two systems call functions alike, so its code runs as it is once its imports lead somewhere. The Metal
that it sees only answers questions. `tools/dev metal` prepares the folder with the library and the shim.
"""

import functools
import os
from pathlib import Path

from .image import Image
from .imports import Imports


@functools.cache
def _loaded():
    folder = Path(os.environ["GPULANE_TEST_METAL"])
    imports = Imports(folder / "shim.so", Path(os.environ["GPULANE_TEST_LIBCXX"]))
    return Image(folder / "macos-dawn/wgpudawn/_lib/_wgpu_dawn.abi3.so", imports.find), imports


def entry_points():
    """What gpulane's dawn_package.load() gives on a Mac."""
    image, _ = _loaded()
    return [
        image.symbol("_wgpuGetProcAddress"),
        image.symbol(r"__ZL\d+_cffi_d_wgpu_dawn_enumerate_adapters\w+"),
        0,
    ]
