"""Choosing each token's experts from the router's logits."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

import gpulane

from .._compute import values
from . import _direct, _limits, _operands, _source, _tokens
from ._operands import OnDevice, Operand

_Array = TypeVar("_Array")

# Their keys and ranks fit the least workgroup memory of any device.
_MOST_EXPERTS = 2048


@dataclass(frozen=True, eq=False)
class Routing(Generic[_Array]):
    """Each token's experts, the best first. It unpacks as `ids, weights`.

    Attributes:
        ids: `int32[tokens, used]`.
        weights: `float32[tokens, used]`.
    """

    ids: _Array
    weights: _Array

    def __iter__(self) -> Iterator[_Array]:
        return iter((self.ids, self.weights))


def _checked(logits: object, used: object) -> tuple[Operand, int]:
    array = _operands.typed("logits", logits, np.float32)
    if array.ndim != 2 or not 1 <= array.shape[1] <= _MOST_EXPERTS:
        raise gpulane.ArgumentError(
            f"logits has the shape {array.shape}; expected [tokens, experts], "
            f"with 1 to {_MOST_EXPERTS} experts."
        )
    return array, values.whole("used", used, 1, array.shape[1])


def record_route(
    rec: gpulane.Recorder,
    logits: ArrayLike | OnDevice,
    *,
    used: int,
    gating: str = "softmax",
    normalize: bool = True,
    out: Routing[OnDevice] | None = None,
    tokens: _tokens.Count | None = None,
) -> Routing[OnDevice]:
    """Record `route`, and return the buffers of `out`, or else new scratch buffers.

    `tokens` is as for `record_linear`.

    Raises:
        ArgumentError: An operand or `out` has the wrong shape or dtype, or is on another device.
    """
    dev = _operands.instance("rec", rec, gpulane.Recorder).device
    checked, used = _checked(logits, used)
    capacity, experts = checked.shape
    flags = [values.choice("gating", gating, ("softmax", "sigmoid")).upper()]
    flags += ["NORMALIZE"] if values.flag("normalize", normalize) else []
    count = _tokens.checked(tokens, capacity)
    given = {} if out is None else vars(_operands.instance("out", out, Routing))
    ids, weights = (
        _operands.result(
            rec, given.get(name), (capacity, used), "[tokens, used]", name=f"out.{name}", dtype=dtype
        )
        for name, dtype in (("ids", np.int32), ("weights", np.float32))
    )
    logits = _operands.on_device(rec, checked)
    threads = min(_limits.ceil_div(experts, 32) * 32, 256, dev.limits.max_workgroup_threads)
    source = _source.assemble(["route"], {"THREADS": threads, "EXPERTS": experts, "USED": used}, flags=flags)
    for run in _tokens.runs(dev, capacity, count, [4 * experts, 4 * used]):
        buffers = {"logits": logits[run.rows], "ids": ids[run.rows], "weights": weights[run.rows]}
        workgroups = _limits.grid(dev, run.count)
        rec.dispatch(
            dev.kernel(source), {"shape": run.fields, **buffers}, workgroups=workgroups, label="route"
        )
    return Routing(ids, weights)


def route(
    dev: gpulane.Device,
    logits: ArrayLike | gpulane.Buffer,
    *,
    used: int,
    gating: str = "softmax",
    normalize: bool = True,
    timeout_s: float | None = None,
) -> Routing[NDArray[Any]]:
    """Return each token's `used` experts with the highest logits, and their weights for `feed_forward`.

    A tie goes to the lower id, and NaN ranks last.

    Args:
        logits: `float32[tokens, experts]`, with at most 2,048 experts.
        gating: An expert's weight is the "softmax" over all experts, or its own "sigmoid".
        normalize: Divide the chosen experts' weights by their sum.

    Raises:
        ArgumentError: An operand has the wrong shape or dtype, or a value is out of range.
        WaitTimeoutError: The result is not ready within `timeout_s`.

    Example:
        ```python
        ids, weights = kernels.route(dev, kernels.linear(router, x), used=8)
        ```
    """
    _operands.instance("dev", dev, gpulane.Device)
    checked, used = _checked(logits, used)

    def record(rec: gpulane.Recorder, buffers: Mapping[str, OnDevice]) -> None:
        shape = (len(checked), used)
        out: Routing[OnDevice] = Routing(
            rec.output("ids", shape, np.int32), rec.output("weights", shape, np.float32)
        )
        record_route(rec, buffers["logits"], used=used, gating=gating, normalize=normalize, out=out)

    graph = _direct.build(dev, record, {"logits": checked})
    return Routing(**graph.run(_direct.host_inputs({"logits": checked}), timeout_s=timeout_s))
