"""Test gpulane.ray on a real cluster that can reach nothing but loopback; arguments go to pytest."""

import subprocess
import sys
import tempfile
from pathlib import Path

from .. import venv
from ..shell import call, left_out, say
from . import test

# Ray looks for its own address by opening a socket toward a public one, and may ask clouds' metadata
# services. So it gets a network of its own, and its own process ids, so that nothing outlives the run.
_UNSHARE = [
    "unshare",
    "--user",
    "--map-root-user",
    "--net",
    "--pid",
    "--fork",
    "--kill-child",
    "--mount-proc",
]
_FIRST_PROCESS = Path(__file__).parents[1] / "loopback.py"


def _can_unshare() -> bool:
    try:
        return subprocess.run([*_UNSHARE, "true"], capture_output=True).returncode == 0
    except OSError:
        return False


def run(arguments: list[str]) -> None:
    if sys.platform != "linux" or not _can_unshare():
        left_out("the tests on Ray", "they need Linux, and permission for `unshare --user --net --pid`")
        return
    env = test.environment()
    venv.install("ray", venv.PROJECT["project"]["optional-dependencies"]["ray"])
    say("Testing on a Ray cluster, in a network namespace")
    # Ray writes a token in the home folder, and the paths of its sockets must be short.
    with tempfile.TemporaryDirectory(prefix="ray", dir="/tmp") as scratch:
        env |= {
            "HOME": scratch,
            "RAY_TMPDIR": scratch,
            "RAY_USAGE_STATS_ENABLED": "0",
            "GPULANE_TEST_RAY": "1",
        }
        pytest = [venv.PYTHON, "-m", "pytest", "-p", "no:cacheprovider", *(arguments or ["tests/cluster"])]
        call(*_UNSHARE, venv.PYTHON, "-P", _FIRST_PROCESS, *pytest, env=env)
