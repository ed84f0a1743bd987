"""Libraries that users' machines have, and that are older than the software driver's."""

import platform

from . import apt, conda
from .shell import left_out

_MESA = ["mesa-vulkan-drivers", "libvulkan1"]
_MESA_NEEDS = """
    libbsd0 libdrm-amdgpu1 libdrm2 libedit2 libelf1 libexpat1 libffi8 libicu72 libllvm15 libmd0
    libwayland-client0 libx11-xcb1 libxau6 libxcb-dri3-0 libxcb-present0 libxcb-randr0 libxcb-shm0
    libxcb-sync1 libxcb-xfixes0 libxcb1 libxdmcp6 libxml2 libxshmfence1 libz3-4 libzstd1
"""


def environment() -> dict[str, str]:
    """Set up RHEL 8's release of libstdc++ and Debian 12's Mesa, and return the variables that name them."""
    runtime = conda.prefix("old-libstdc++", ["libstdcxx-ng 8.5.*"]) / "lib/libstdc++.so.6"
    result = {"GPULANE_TEST_OLD_LIBSTDCXX": str(runtime)}
    if apt.available() and platform.freedesktop_os_release().get("VERSION_CODENAME") == "bookworm":
        packages = _MESA + [name for name in _MESA_NEEDS.split() if not apt.is_installed(name)]
        result["GPULANE_TEST_OLD_MESA"] = str(apt.unpack("old-mesa", packages))
    else:
        left_out("the tests beside Debian 12's Mesa", "this machine is not Debian 12")
    return result
