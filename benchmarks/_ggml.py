"""ggml's Vulkan `mul_mat_id`, from conda-forge's llama.cpp.

ggml reads its settings from the environment once, so each has a process of its own, which runs this file.
That process imports no NumPy, which would bring in an older C++ runtime than ggml needs.
"""

import ctypes
import os
import pickle
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

_NO_MATRICES = ("GGML_VK_DISABLE_COOPMAT", "GGML_VK_DISABLE_COOPMAT2")
SETTINGS = {
    "defaults": (),
    "no matrices": _NO_MATRICES,
    "no matrices, no f16": (*_NO_MATRICES, "GGML_VK_DISABLE_F16"),
    "integer matvec": ("GGML_VK_FORCE_MMVQ",),
    "no integer dot": ("GGML_VK_DISABLE_INTEGER_DOT_PRODUCT",),
}
_TYPES = {"f32": 0, "Q5_0": 6, "Q8_0": 8, "Q4_K": 12, "Q6_K": 14, "i32": 26}
_POINTER, _SIZE, _INT = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


class Process:
    """ggml with one setting, on the adapter of this name. `send` starts a method of _Worker there."""

    def __init__(self, prefix: Path, setting: str, adapter_name: str, *, software: bool) -> None:
        env = {name: value for name, value in os.environ.items() if not name.startswith("GGML_VK_")}
        env |= dict.fromkeys(SETTINGS[setting], "1")
        if software:  # it lists no software driver unless told to
            env["GGML_VK_VISIBLE_DEVICES"] = "0"
        self.name = f"ggml ({setting})"
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        command = [sys.executable, __file__, prefix, adapter_name]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._log}
        self._child = subprocess.Popen(command, env=env, bufsize=-1, **pipes)

    def send(self, method: str, *arguments: object) -> None:
        try:
            pickle.dump((method, arguments), self._child.stdin)
            self._child.stdin.flush()
        except BrokenPipeError:
            self.receive()

    def receive(self) -> Any:
        try:
            return pickle.load(self._child.stdout)
        except EOFError:
            self._child.wait()
            self._log.seek(0)
            raise SystemExit(f"{self.name} stopped:\n{self._log.read().decode(errors='replace')}") from None

    def sample(self, count: int) -> list[float]:
        self.send("sample", count)
        return self.receive()

    def close(self) -> None:
        self._child.communicate()
        self._log.close()


class _InitParams(ctypes.Structure):
    _fields_ = (("mem_size", _SIZE), ("mem_buffer", _POINTER), ("no_alloc", ctypes.c_bool))


_FUNCTIONS = {
    "init": (_POINTER, _InitParams),
    "free": (None, _POINTER),
    "new_tensor": (_POINTER, _POINTER, _INT, _INT, _POINTER),
    "mul_mat_id": (_POINTER, *[_POINTER] * 4),
    "new_graph": (_POINTER, _POINTER),
    "build_forward_expand": (None, _POINTER, _POINTER),
    "nbytes": (_SIZE, _POINTER),
    "backend_vk_get_device_count": (_INT,),
    "backend_vk_get_device_description": (None, _INT, _POINTER, _SIZE),
    "backend_vk_init": (_POINTER, _SIZE),
    "backend_alloc_ctx_tensors": (_POINTER, _POINTER, _POINTER),
    "backend_buffer_free": (None, _POINTER),
    "backend_tensor_set": (None, _POINTER, _POINTER, _SIZE, _SIZE),
    "backend_tensor_get": (None, _POINTER, _POINTER, _SIZE, _SIZE),
    "backend_graph_compute": (_INT, _POINTER, _POINTER),
}


class _Worker:
    def __init__(self, prefix: str, adapter_name: str) -> None:
        library = ctypes.CDLL(f"{prefix}/lib/libggml-vulkan.so.0")
        self._ggml = ggml = type("Functions", (), {})()
        for name, (result, *arguments) in _FUNCTIONS.items():
            function = getattr(library, f"ggml_{name}")
            function.restype, function.argtypes = result, arguments
            setattr(ggml, name, function)
        names, text = [], ctypes.create_string_buffer(256)
        for index in range(ggml.backend_vk_get_device_count()):
            ggml.backend_vk_get_device_description(index, text, len(text))
            names.append(text.value.decode())
        if adapter_name not in names:
            raise SystemExit(f"ggml has no adapter {adapter_name!r}: {names}")
        self._backend, self._context = ggml.backend_vk_init(names.index(adapter_name)), None

    def load(self, *operands: tuple[str, tuple[int, ...], bytes]) -> bytes:
        """Take the weights, x and the ids, each as a type, a shape and bytes. Returns their product."""
        ggml = self._ggml
        if self._context:
            ggml.backend_buffer_free(self._memory)
            ggml.free(self._context)
        self._context = context = ggml.init(_InitParams(1 << 22, None, True))
        tensors = [
            ggml.new_tensor(context, _TYPES[kind], len(shape), (ctypes.c_int64 * len(shape))(*shape[::-1]))
            for kind, shape, _ in operands
        ]
        out, self._graph = ggml.mul_mat_id(context, *tensors), ggml.new_graph(context)
        ggml.build_forward_expand(self._graph, out)
        self._memory = ggml.backend_alloc_ctx_tensors(context, self._backend)
        for tensor, (_, _, data) in zip(tensors, operands, strict=True):
            ggml.backend_tensor_set(tensor, data, 0, len(data))
        self.sample(1)
        result = ctypes.create_string_buffer(ggml.nbytes(out))
        ggml.backend_tensor_get(out, result, 0, len(result))
        return result.raw

    def sample(self, count: int) -> list[float]:
        times = []
        for _ in range(count):
            start = time.perf_counter()
            status = self._ggml.backend_graph_compute(self._backend, self._graph)
            times.append(time.perf_counter() - start)
            if status:
                raise SystemExit(f"ggml_backend_graph_compute returned {status}")
        return times


def _serve() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever the libraries print
    worker = _Worker(*sys.argv[1:])
    while sys.stdin.buffer.peek(1):
        method, arguments = pickle.load(sys.stdin.buffer)
        pickle.dump(getattr(worker, method)(*arguments), replies)
        replies.flush()


if __name__ == "__main__":
    _serve()
