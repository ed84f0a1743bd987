"""A gated layer's activation, where it cannot be part of the product before it."""

from __future__ import annotations

from collections.abc import Sequence

import gpulane

from . import _limits, _source, _tokens
from ._operands import OnDevice

# In capitals, each is an option of wgsl/activation.wgsl.
NAMES = ("geglu", "swiglu", "clamped_swiglu")

_THREADS = 128


def record(
    rec: gpulane.Recorder, name: str, run: _tokens.Run, sides: Sequence[OnDevice], out: OnDevice
) -> None:
    """`out` is `[tokens, used, N]`. `sides` are the gate and the up projection, or one buffer with both."""
    _, used, n = out.shape
    shape = {**run.fields, "used": used, "n": n, "up_offset": n if len(sides) == 1 else 0}
    rec.dispatch(
        rec.device.kernel(_source.assemble(["activate"], {"THREADS": _THREADS}, flags=[name.upper()])),
        {"shape": shape, "gate": sides[0], "up": sides[-1], "out": out},
        workgroups=_limits.grid(rec.device, _limits.ceil_div(out.size, _THREADS)),
        label=name,
    )
