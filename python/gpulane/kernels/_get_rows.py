"""Looking up rows of dense weights, such as embeddings."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike, NDArray

import gpulane

from . import _direct, _limits, _operands, _source, _tokens
from ._formats import FORMATS
from ._operands import OnDevice, Operand
from ._weights import Weights, weights_on

_THREADS = 64


def _checked_ids(weights: Weights, ids: object) -> Operand:
    n = _operands.instance("weights", weights, Weights).shape[0]
    return _operands.indices(ids, ("tokens",), range(n), f"the weights have {n} rows")


def record_get_rows(
    rec: gpulane.Recorder,
    weights: Weights,
    ids: ArrayLike | OnDevice,
    *,
    scale: float = 1.0,
    out: OnDevice | None = None,
    tokens: _tokens.Count | None = None,
) -> OnDevice:
    """Record `get_rows`, and return `out`, or else the result in a new scratch buffer.

    `tokens` is as for `record_linear`.

    Raises:
        ArgumentError: An operand or `out` has the wrong shape or dtype, or is on another device.
    """
    dev, scale = _operands.instance("rec", rec, gpulane.Recorder).device, _operands.factor("scale", scale)
    checked = _checked_ids(weights_on(dev, "weights", weights, Weights), ids)
    (n, k), form, count = weights.shape, FORMATS[weights.kind], _tokens.checked(tokens, len(checked))
    if n == 0 and len(checked):
        raise gpulane.ArgumentError("The weights have no rows to look up.")
    out, ids = _operands.result(rec, out, (len(checked), k), "[tokens, K]"), _operands.on_device(rec, checked)
    source = _source.assemble(
        ["get_rows"], {"THREADS": _THREADS} | form.constants, [form.decoder], form.flags(k)
    )
    for run in _tokens.runs(dev, len(ids), count, [4, 4 * k]):
        for shard in weights._shards:
            shape = {
                "k": k,
                "n": n,
                "first_row": shard.rows.start,
                "stored_rows": len(shard.rows),
                "scale": scale,
            }
            rec.dispatch(
                dev.kernel(source),
                {
                    "shape": run.fields | shape,
                    "weights": shard.buffer,
                    "ids": ids[run.rows],
                    "out": out[run.rows],
                },
                workgroups=_limits.grid(dev, _limits.ceil_div(run.count * _limits.ceil_div(k, 4), _THREADS)),
                label=f"get rows: {weights.kind}",
            )
    return out


def get_rows(
    weights: Weights, ids: ArrayLike | gpulane.Buffer, *, scale: float = 1.0, timeout_s: float | None = None
) -> NDArray[np.float32]:
    """Return `scale * W[ids]`, as `float32[tokens, K]`.

    Args:
        ids: Integers `[tokens]`. One out of range is an ArgumentError in a NumPy array, and gives zeros in
            a device buffer.

    Raises:
        ArgumentError: An operand has the wrong shape or dtype, or a value is out of range.
        WaitTimeoutError: The result is not ready within `timeout_s`.
    """
    operands, scale = {"ids": _checked_ids(weights, ids)}, _operands.factor("scale", scale)

    def record(rec: gpulane.Recorder, buffers: Mapping[str, OnDevice]) -> None:
        out = rec.output("out", (len(buffers["ids"]), weights.shape[1]), np.float32, zero=False)
        record_get_rows(rec, weights, buffers["ids"], scale=scale, out=out)

    graph = weights._graphs.get(weights.device, ("get_rows", scale), record, operands)
    return graph.run(_direct.host_inputs(operands), timeout_s=timeout_s)["out"]
