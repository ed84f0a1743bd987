"""The dispatches of one matrix product, quantized or dense."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

import gpulane

from . import _source, _variants
from ._limits import ceil_div, grid
from ._operands import OnDevice
from ._variants import Problem, Variant
from ._weights import Shard


def _needs_gains(problem: Problem, variant: Variant) -> bool:
    return variant.f16_tiles and problem.kind != "F16"


def _files(problem: Problem, variant: Variant) -> tuple[str, ...]:
    if problem.kind == "F16":
        operands = ["dense_ragged" if problem.k % 32 else "dense_aligned", "route_dense"]
    else:
        operands = [
            f"weights_{problem.kind.lower()}",
            "x_geglu" if problem.activations == "geglu" else "x_plain",
            "route_map" if variant.grouped else "route_ids",
        ]
    if variant.file == "matrix":
        operands.append("gain_f16" if _needs_gains(problem, variant) else "gain_none")
    return ("product", *operands, variant.file)


def sweep(dev: gpulane.Device, problem: Problem) -> gpulane.Sweep:
    """The key of a tuning. Token counts up to the same power of two share one."""
    shape = dataclasses.asdict(problem) | {"tokens": 1 << (max(problem.tokens, 1) - 1).bit_length()}
    candidates = [
        gpulane.Variant(name, _source.assemble(_files(problem, one), one.sizes, one.header))
        for name, one in _variants.usable(dev.adapter).items()
    ]
    return gpulane.Sweep("gpulane.kernels", candidates, shape=shape)


def choose(dev: gpulane.Device, problem: Problem, name: str | None) -> Variant:
    """The variant that was asked for, else the winner of a saved tuning, else the default."""
    if name is None and (winner := gpulane.tuned(dev, sweep(dev, problem))):
        name = winner.variant
    return _variants.default(dev.adapter, problem) if name is None else _variants.named(dev.adapter, name)


def record_product(
    rec: gpulane.Recorder,
    problem: Problem,
    variant: Variant,
    shards: Sequence[Shard],
    buffers: Mapping[str, OnDevice],
    label: str,
) -> None:
    """`buffers` has `x`, `out` and the routing, for some or all of the problem's tokens."""
    dev, slots = rec.device, len(buffers["out"]) * problem.used
    source = _source.assemble(_files(problem, variant), variant.sizes, variant.header)
    kernel = dev.kernel(source, entry="main", label=f"{problem.kind} {variant.name}")
    slots_per_x = problem.used if problem.activations == "broadcast" else 1

    def shape(shard: Shard) -> dict[str, float]:
        return {
            "slots": slots,
            "slots_per_x": slots_per_x,
            "k": problem.k,
            "n": problem.n,
            "experts": problem.experts,
            "first_expert": shard.experts.start,
            "expert_count": len(shard.experts),
            "first_row": shard.rows.start,
            "row_count": len(shard.rows),
            "weight_gain": shard.gain,
        }

    if _needs_gains(problem, variant):
        x_rows = slots // slots_per_x
        gains = rec.scratch((x_rows,), np.float32, zero=False)
        rec.dispatch(
            dev.kernel(source, entry="find_gains"),
            {"shape": shape(shards[0]), "x": buffers["x"], "gains": gains},
            workgroups=grid(dev, x_rows),
            label=f"{label}: range",
        )
        rec.barrier()
        buffers = {**buffers, "gains": gains}

    tiles = slots
    if variant.grouped:  # as find_tile numbers them
        size = variant.sizes["SLOTS"]
        tiles = ceil_div(slots, size) if problem.kind == "F16" else slots // size + problem.experts + 1
    for shard in shards:
        rec.dispatch(
            kernel,
            {"shape": shape(shard), **shard.buffers, **buffers},
            workgroups=grid(dev, tiles * ceil_div(len(shard.rows), variant.sizes["ROWS"])),
            label=f"{label}: {kernel.label}",
        )
