"""AMD's own declarations of HIP, which the Windows probe's are checked against."""

import platform
import shutil

from . import apt, venv
from .shell import DEV, call, left_out, once, say

# AMD compiles these from the current header, which Debian does not have yet.
_BINDINGS = "rocm-bindings-hip>=10"


def environment() -> dict[str, str]:
    """Set up Debian's HIP headers and AMD's Python bindings, and return the variables that name them."""
    if not (apt.debian_mirror() and platform.machine() == "x86_64"):
        left_out("the check of HIP's declarations", "it needs Debian on x86-64")
        return {}
    folder = DEV / "hip-bindings"

    def make() -> None:
        say(f"Installing {_BINDINGS}")
        shutil.rmtree(folder, ignore_errors=True)
        call(venv.PYTHON, "-m", "pip", "install", "--target", folder, _BINDINGS, quiet=True)

    once("hip-bindings", [venv.identity(), _BINDINGS], folder, make)
    headers = apt.unpack("hip", ["libamdhip64-dev"]) / "usr/include"
    return {"GPULANE_TEST_HIP_HEADERS": str(headers), "GPULANE_TEST_HIP_BINDINGS": str(folder)}
