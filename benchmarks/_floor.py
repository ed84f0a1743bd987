"""The floor: a bare Vulkan loop in C++ (native/floor.cpp), compiled here and timed on its own side."""

import ctypes
import functools
import os
import shutil
import subprocess
import sys
import tempfile
import weakref
from pathlib import Path

import numpy as np

NAME = "bare Vulkan"

_HERE = Path(__file__).resolve().parent
_POINTER, _U32 = ctypes.c_void_p, ctypes.c_uint32


def _glslang() -> str:
    prefix = os.environ.get("GPULANE_TEST_PREFIX")
    found = shutil.which("glslang", path=f"{prefix}/bin" if prefix else None)
    if found is None:
        raise SystemExit("The bare Vulkan loop needs glslang. `tools/dev bench` sets it up.")
    return found


@functools.cache
def _library() -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        headers = os.environ.get("GPULANE_HEADER_DIR")
        if not headers:
            headers = folder
            subprocess.run([sys.executable, _HERE.parent / "cmake/make_headers.py", folder], check=True)
        path = Path(folder, "floor.so")
        options = ["-std=c++20", "-O2", "-shared", "-fPIC", "-isystem", headers, "-o", path]
        subprocess.run(
            [os.environ.get("CXX", "c++"), *options, _HERE / "native/floor.cpp", "-ldl"], check=True
        )
        library = ctypes.CDLL(str(path))
    for name, result, arguments in (
        ("open", _POINTER, [ctypes.c_char_p, ctypes.c_char_p, _U32, _U32, _U32, _U32]),
        ("close", None, [_POINTER]),
        ("spin", None, [_POINTER, ctypes.c_double]),
        ("memory", _POINTER, [_POINTER, _U32]),
        ("submit", None, [_POINTER, ctypes.c_bool, _U32, ctypes.c_double, _U32, _POINTER]),
        ("request", None, [_POINTER, _POINTER, _POINTER, _U32, _POINTER]),
        ("repeat", None, [_POINTER, _POINTER, _POINTER, _U32]),
    ):
        function = getattr(library, f"floor_{name}")
        function.restype, function.argtypes = result, arguments
    return library


def _compile(glsl: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "k.comp").write_text(glsl)
        subprocess.run([_glslang(), "--quiet", "-V", "k.comp", "-o", "k.spv"], cwd=folder, check=True)
        return Path(folder, "k.spv").read_bytes()


class Floor:
    """A GLSL kernel on two mapped buffers, `x` and `y`, dispatched by a command buffer recorded once."""

    def __init__(
        self,
        adapter_name: str,
        glsl: str,
        like: np.ndarray,
        *,
        workgroups: int,
        dispatches: int,
        spin_s: float,
    ) -> None:
        self._library, code = _library(), _compile(glsl)
        self._loop = self._library.floor_open(
            adapter_name.encode(), code, len(code), like.nbytes, workgroups, dispatches
        )
        weakref.finalize(self, self._library.floor_close, self._loop)
        self._library.floor_spin(self._loop, spin_s)
        memory = ctypes.c_char * like.nbytes
        self.x, self.y = (
            np.frombuffer(memory.from_address(self._library.floor_memory(self._loop, i)), like.dtype)
            for i in (0, 1)
        )

    def submit(self, count: int, *, round_trip: bool, warmups: int = 0, pause_s: float = 0) -> list[float]:
        """The time of each vkQueueSubmit; with `round_trip`, until its fence is signalled."""
        times = np.empty(count)
        self._library.floor_submit(self._loop, round_trip, warmups, pause_s, count, times.ctypes.data)
        return times.tolist()

    def request(self, x: np.ndarray, y: np.ndarray, count: int) -> list[float]:
        """The time of each copy in, submission, wait and copy out."""
        times = np.empty(count)
        self._library.floor_request(self._loop, x.ctypes.data, y.ctypes.data, count, times.ctypes.data)
        return times.tolist()

    def repeat(self, count: int, x: np.ndarray | None = None, y: np.ndarray | None = None) -> None:
        """Make `count` round trips without timing them. With `x` and `y`, each is a whole request."""
        addresses = [None if array is None else array.ctypes.data for array in (x, y)]
        self._library.floor_repeat(self._loop, *addresses, count)
