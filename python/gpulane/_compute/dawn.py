"""Which Dawn is in use: GPULANE_DAWN_LIBRARY's, else the one linked in, else the wgpudawn package's."""

import os
import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple

from .. import _core
from .._errors import UnsupportedError
from . import dawn_package

_VARIABLE = "GPULANE_DAWN_LIBRARY"
_RELAY = "_vulkan_relay/libvulkan.so.1"
_TRIAL_TIMEOUT_S = 90
VERDICT = "\ngpulane's verdict:"
_TRIAL = (
    "import sys; sys.path[:] = sys.argv[2:]; "
    "from gpulane._compute import dawn_trial; dawn_trial.run(sys.argv[1])"
)

# The identities of the libraries that this process may load.
_confirmed: set[str] = set()


class Dawn(NamedTuple):
    """One build of Dawn. `identity` goes into cache keys. `load` gives the addresses of its entry points."""

    description: str
    identity: str
    load: Callable[[], Sequence[int]]


def announce() -> None:
    """Tell the core which Dawn to load, should it need one. A process keeps the first that it loads."""
    dawn = chosen()
    _core.use_dawn(dawn.identity, dawn.load)
    if sys.platform == "linux":
        # An editable install keeps the package's built files and its sources in different folders.
        places = [os.path.abspath(os.path.join(place, _RELAY)) for place in sys.modules["gpulane"].__path__]
        _core.use_vulkan_relay(os.fsencode(next(filter(os.path.isfile, places), places[0])))


def chosen() -> Dawn:
    """The Dawn that the settings name. It is not loaded."""
    if given := os.environ.get(_VARIABLE):
        path = os.path.abspath(os.path.expanduser(given))
        if not os.path.isfile(path):
            raise _refusal(path, "It is not a file." if os.path.exists(path) else "There is no such file.")
        identity = _file_identity(path)
        return Dawn(f"{path}, named by {_VARIABLE}", identity, lambda: _load_library(path, identity))
    if linked := _core.linked_dawn():
        path, digest, addresses = linked
        identity = f"{_file_identity(path)} {digest[:16]}"
        return Dawn(f"{path}, linked when gpulane was built", identity, lambda: addresses)
    package = f"wgpudawn {dawn_package.VERSION}"
    return Dawn(f"{dawn_package.DAWN_RELEASE}, from the package {package}", package, dawn_package.load)


def _file_identity(path: str) -> str:
    """A rebuilt library must not be given what the one before it cached."""
    try:
        about = os.stat(path)
    except OSError:
        return ascii(path)
    return f"{path!a}, {about.st_size} bytes, written at {about.st_mtime_ns}"


def _refusal(path: str, reason: str) -> UnsupportedError:
    return UnsupportedError(
        f"{_VARIABLE} is {path!r:.500}, which is not a compatible Dawn. {reason} Name a libwebgpu_dawn "
        f"built from a release near {dawn_package.DAWN_RELEASE}, or unset the variable."
    )


def _load_library(path: str, identity: str) -> Sequence[int]:
    if identity not in _confirmed:
        if objection := _try_in_child(path):
            raise _refusal(path, objection)
        _confirmed.add(identity)
    return _core.open_dawn_library(os.fsencode(path))


def _try_in_child(path: str) -> str:
    """Why the library must not be used, or nothing. Dawn has no stable ABI, and a wrong one crashes."""
    import subprocess

    from .._discovery.child import interpreter

    if not (python := interpreter()):
        return ""
    try:
        child = subprocess.run(
            [python, "-c", _TRIAL, path, *map(str, sys.path)],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_TRIAL_TIMEOUT_S,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    except subprocess.TimeoutExpired:
        return f"Tried in a child process, it did not answer within {_TRIAL_TIMEOUT_S} s."
    except OSError as error:
        return f"No child process could be started to try it: {error}."
    _, answered, objection = child.stdout.decode(errors="replace").rpartition(VERDICT)
    if answered:
        return objection.strip()
    status = child.returncode
    ending = (
        f"signal {-status}"
        if status < 0
        else f"exit status {status:#x}"
        if status > 255
        else f"exit status {status}"
    )
    last_words = child.stderr.decode(errors="replace").strip().splitlines()[-1:]
    return f"It crashed the child process that tried it ({', '.join([ending, *map(repr, last_words)]):.300})."


def trust(path: str) -> None:
    """Use this library in this process without a trial, which is what the trial's own process must do."""
    os.environ[_VARIABLE] = path
    _confirmed.add(_file_identity(path))
