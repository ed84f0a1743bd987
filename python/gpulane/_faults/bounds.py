"""Finding indices that are out of bounds, with kernels that the engine has instrumented."""

from __future__ import annotations

import contextlib
import re
from typing import TYPE_CHECKING

import numpy as np

from .. import _core
from .._errors import CompileError, UnsupportedError
from .report import Fault
from .stepping import Name, Stepper, Turn, name_of, recompile

if TYPE_CHECKING:
    from .._compute.kernel import Kernel


def _with_checks(kernel: Kernel) -> _core.Kernel:
    """Return the kernel compiled to report its first wrong index.

    Tint turns a uniform buffer into one array of 16-byte rows, which hides the ends of the arrays inside it.
    So WGSL's uniforms become storage buffers, if the device can bind that many at the same offsets.
    """
    limits = kernel.device.limits
    if kernel.language == "wgsl" and limits.storage_alignment_bytes <= limits.uniform_alignment_bytes:
        code = re.sub(rb"\b((?:var|ptr)\s*<\s*)uniform\b", rb"\1storage", kernel._code)
        with contextlib.suppress(CompileError):
            return recompile(kernel, code, reports_bounds=True)
    return recompile(kernel, kernel._code, reports_bounds=True)


class BoundsWatch:
    """Runs each dispatch, with its indices checked where that is possible."""

    def __init__(self, stepper: Stepper) -> None:
        self.not_checked: list[str] = []
        self._stepper = stepper
        self._kernels: dict[Kernel, tuple[_core.Kernel, Name, int] | None] = {}
        self._reported: set[int] = set()
        self._possible = stepper.device.engine == "vulkan"
        if not self._possible:
            engine = stepper.device.engine
            self.not_checked.append(f"Bounds were not checked: that needs the vulkan engine, not {engine}.")

    def _instrument(self, kernel: Kernel) -> tuple[_core.Kernel, Name, int] | None:
        """Return the checked kernel, and the key and the size of the buffer that it reports to."""
        if self._possible and kernel not in self._kernels:
            try:
                checked = _with_checks(kernel)
                report = checked._signature()["bindings"][-1]
                self._kernels[kernel] = checked, name_of(report), report["type"]["size"]
            except (CompileError, UnsupportedError) as error:
                self._kernels[kernel] = None
                self.not_checked.append(f"Bounds were not checked in one kernel. With checks added: {error}")
        return self._kernels.get(kernel)

    def run(self, turn: Turn) -> Fault | None:
        """Run the dispatch. Return its first access out of bounds, unless an earlier round had one."""
        instrumented = self._instrument(turn.dispatch.kernel)
        if instrumented is None or turn.number in self._reported:
            self._stepper.run(turn)
            return None
        checked, key, size = instrumented
        report = self._stepper.device.zeros(size // 4, np.uint32)
        self._stepper.run(turn, checked, {key: report})
        if (found := checked._out_of_bounds(self._stepper.read(report).tobytes())) is None:
            return None
        self._reported.add(turn.number)
        return Fault(
            "out_of_bounds",
            turn.number,
            turn.dispatch.label,
            _name(turn.dispatch.kernel, found["variable"], found["binding"], found["space"]),
            found["index"],
            found["length"],
            "write" if found["write"] else "read",
            tuple(found["thread"]),
            turn.round,
        )


def _name(kernel: Kernel, variable: str, place: int | None, space: str) -> Name:
    """Return what the shader calls a variable. `place` counts the kernel's buffers."""
    if place is not None:
        binding = kernel._reflection["bindings"][place]
        is_alias = variable and any(alias["name"] == variable for alias in binding["aliases"])
        return variable if is_alias else name_of(binding)
    if space == "immediate":
        return kernel._reflection["immediate"]["name"] or "push_constants"
    return variable or f"(a {space} variable)"
