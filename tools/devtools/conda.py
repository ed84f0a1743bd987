"""Programs and libraries from conda-forge, without conda."""

import os
import shutil
from pathlib import Path

from . import venv
from .shell import DEV, ROOT, call, once, say

_CREATE = """
import pathlib, sys
from gpulane import Error, _conda
prefix = pathlib.Path(sys.argv[1])
try:
    _conda.create_prefix(sys.argv[2:], prefix, prefix, channel="conda-forge")
except Error as error:
    sys.exit(str(error))
"""


def prefix(name: str, specs: list[str]) -> Path:
    """.dev/conda/`name`, holding these packages and their dependencies. It needs no built gpulane."""
    folder = DEV / "conda" / name

    def make() -> None:
        say(f"Installing from conda-forge: {', '.join(specs)}")
        shutil.rmtree(folder, ignore_errors=True)
        call(venv.PYTHON, "-c", _CREATE, folder, *specs, env={"PYTHONPATH": str(ROOT / "python")}, quiet=True)

    venv.ensure()
    once(f"conda-{name}", specs, folder, make)
    return folder


def tools() -> Path:
    """The prefix that tests and benchmarks share; GPULANE_TEST_PREFIX names one that is ready."""
    if ready := os.environ.get("GPULANE_TEST_PREFIX"):
        return Path(ready)
    specs = ["vulkan-validation-layers >=1.4", "glslang", "spirv-tools"]
    return prefix("tools", specs + (["rocm-smi"] if os.uname().machine == "x86_64" else []))


def ggml() -> Path:
    """The prefix with llama.cpp. This build has ggml's Vulkan backend too."""
    if ready := os.environ.get("GPULANE_GGML_PREFIX"):
        return Path(ready)
    return prefix("ggml", ["llama.cpp ==9222 cpu_mkl*"])
