"""Finding the fastest variant for a shape on this device."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

import gpulane

from . import _choice, _dense, _direct, _experts, _layer, _linear, _operands
from ._feed_forward import Steps
from ._layer import AnyWeights, GateUp, Layer
from ._operands import OnDevice, Operand
from ._variants import Problem
from ._weights import ExpertWeights, Weights

# f16 tiles differ from f32 sums by a few parts in a thousand of a typical result.
_TOLERANCE = 1e-2


def _tune(
    dev: gpulane.Device,
    problem: Problem,
    record: Callable[..., None],
    operands: Mapping[str, Operand],
    budget_s: float,
    progress: bool,
    force: bool,
    expected: Callable[[Mapping[str, Any]], bool] | None = None,
) -> gpulane.Tuning:
    if problem.tokens * problem.used * problem.n == 0:
        raise gpulane.ArgumentError(f"There is nothing to tune: the result is empty for {problem}.")
    return gpulane.autotune(
        dev,
        _choice.sweep(dev, problem),
        _direct.host_inputs(operands),
        build=lambda candidate: _direct.build(dev, functools.partial(record, candidate.variant), operands),
        expected=expected,
        tolerance=_TOLERANCE,
        # A model's weights do not stay in a GPU's cache from one token to the next.
        cache="warm" if dev.adapter.kind == "software" else "cold",
        budget_s=budget_s,
        progress=progress,
        force=force,
    )


def tune_expert_matmul(
    weights: ExpertWeights,
    x: ArrayLike | gpulane.Buffer,
    ids: ArrayLike | gpulane.Buffer,
    *,
    geglu: bool = False,
    budget_s: float = 0.5,
    progress: bool = False,
    force: bool = False,
) -> gpulane.Tuning:
    """Check and time every variant on typical operands, save the winner, and return the trials.

    Graphs that are recorded later use the winner, in any process, for weights of this kind and shape and for
    token counts that round up to the same power of two. The options are those of `gpulane.autotune`.

    Raises:
        ArgumentError: An operand or an option is wrong, or the result would be empty.
    """
    problem, operands = _experts.checked(weights, x, ids, geglu=geglu)
    record = functools.partial(_experts.record_as_output, weights, geglu)
    result = _tune(weights.device, problem, record, operands, budget_s, progress, force)
    weights._graphs.clear()
    return result


def tune_linear(
    weights: Weights,
    x: ArrayLike | gpulane.Buffer,
    *,
    budget_s: float = 0.5,
    progress: bool = False,
    force: bool = False,
) -> gpulane.Tuning:
    """Tune `linear` as `tune_expert_matmul` does, and return the trials.

    Raises:
        ArgumentError: An operand or an option is wrong, or the result would be empty.
    """
    problem, operands = _linear.checked(weights, x)
    record = functools.partial(_linear.record_as_output, weights, 1.0)
    result = _tune(weights.device, problem, record, operands, budget_s, progress, force)
    weights._graphs.clear()
    return result


def _record_half(
    layer: Layer, name: str | None, rec: gpulane.Recorder, buffers: Mapping[str, OnDevice]
) -> None:
    """The layer's second half if the buffers have `hidden`, and else its first, as the layer records them."""
    steps, second = Steps(rec, layer, buffers, "swiglu"), layer.second
    variant = _choice.choose(rec.device, layer.first, name)
    shape = (second.tokens, second.n) if "hidden" in buffers else (second.tokens, second.used, second.k)
    out = rec.output("out", shape, np.float32, zero=False)
    for run in steps.runs(None):
        (routing,) = steps.routing(run, variant)
        if "hidden" in buffers:
            steps.down(run, variant, routing, buffers["hidden"][run.rows], out)
        else:
            steps.gate_and_up(run, variant, routing, out[run.rows])


def _is_near(wanted: NDArray[np.float32], outputs: Mapping[str, Any]) -> bool:
    """Judged by row. An activation leaves half of its results near zero, so their median is no yardstick."""
    finite = np.isfinite(wanted)
    got, exact = (np.where(finite, one, 0).astype(np.float64) for one in (outputs["out"], wanted))
    return bool((np.linalg.norm(got - exact, axis=-1) <= _TOLERANCE * np.linalg.norm(exact, axis=-1)).all())


def tune_feed_forward(
    gate_up: GateUp,
    down: AnyWeights,
    x: ArrayLike | gpulane.Buffer,
    ids: ArrayLike | gpulane.Buffer | None = None,
    *,
    budget_s: float = 0.5,
    progress: bool = False,
    force: bool = False,
) -> tuple[gpulane.Tuning, gpulane.Tuning]:
    """Tune both products of the layer as `tune_expert_matmul` does, and return a result for each.

    Raises:
        ArgumentError: An operand or an option is wrong, or the result would be empty.
    """
    layer, operands = _layer.checked(gate_up, down, x, ids)
    record, (tokens, used) = functools.partial(_record_half, layer), (layer.first.tokens, layer.first.used)
    portable = _direct.build(layer.device, functools.partial(record, "portable"), operands)
    is_right = functools.partial(_is_near, portable.run(_direct.host_inputs(operands))["out"])
    first = _tune(layer.device, layer.first, record, operands, budget_s, progress, force, is_right)
    operands["hidden"] = np.random.default_rng(0).standard_normal((tokens, used, layer.second.k), np.float32)
    operands["router_weights"] = np.ones((tokens, used), np.float32)
    second = _tune(layer.device, layer.second, record, operands, budget_s, progress, force)
    layer.sides[0]._graphs.clear()
    return first, second


def tune_matmul_f16(
    dev: gpulane.Device,
    a: ArrayLike | gpulane.Buffer,
    b: ArrayLike | gpulane.Buffer,
    *,
    budget_s: float = 0.5,
    progress: bool = False,
    force: bool = False,
) -> gpulane.Tuning:
    """Tune `matmul_f16` as `tune_expert_matmul` does, and return the trials.

    Raises:
        ArgumentError: An operand or an option is wrong, or the result would be empty.
    """
    _operands.instance("dev", dev, gpulane.Device)
    problem, operands = _dense.checked(a, b)
    return _tune(dev, problem, _dense.record_as_output, operands, budget_s, progress, force)
