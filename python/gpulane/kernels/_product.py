"""The kernel and the dispatches of one matrix product."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np

import gpulane

from . import _source
from ._formats import FORMATS
from ._limits import ceil_div, grid
from ._operands import OnDevice
from ._tokens import Run
from ._variants import Problem, Variant
from ._weights import Shard

Buffers = Mapping[str, OnDevice]


def result_flags(buffers: Buffers) -> set[str]:
    """The options of wgsl/result.wgsl. A buffer cannot be bound both to be read and to be written."""
    if "residual" not in buffers:
        return set()
    return {"IN_PLACE" if buffers["residual"] is buffers["out"] else "RESIDUAL"}


def result_buffers(out: OnDevice, residual: OnDevice | None, run: Run) -> dict[str, OnDevice]:
    """A run's part of both. They are still one object if they were."""
    part = out[run.rows]
    if residual is None:
        return {"out": part}
    return {"out": part, "residual": part if residual is out else residual[run.rows]}


def bound(buffers: Buffers) -> dict[str, OnDevice]:
    """Without a residual that is the result itself."""
    in_place = "IN_PLACE" in result_flags(buffers)
    return {name: buffer for name, buffer in buffers.items() if not (in_place and name == "residual")}


@dataclass(frozen=True)
class Product:
    """Weights, and what is done with their product before it is stored; see wgsl/product.wgsl.

    Attributes:
        dense: There are no experts, and so no ids.
        activation: Makes it gated. `problem.n` counts the rows of both sides.
        up_shards: The up projection, cut like `shards`. Without them, it is the second half of each expert.
        summed: A token's slots are weighted and added.
    """

    label: str
    problem: Problem
    variant: Variant
    shards: Sequence[Shard] = ()
    _: KW_ONLY
    dense: bool = False
    x_f16: bool = False
    activation: str | None = None
    up_shards: Sequence[Shard] | None = None
    summed: bool = False
    scale: float = 1.0

    @property
    def _sides(self) -> int:
        return 2 if self.activation else 1

    @property
    def _needs_gains(self) -> bool:
        return self.variant.f16_tiles and not self.x_f16

    def _body(self, buffers: Buffers) -> str:
        """The kernel's text, without its directives and its entry point."""
        form, variant = FORMATS[self.problem.kind], self.variant
        options = {
            "DENSE": self.dense,
            "GROUPED": variant.grouped,
            "SUMMED": self.summed,
            "X_F16": self.x_f16,
            "GAINS": self._needs_gains,
            "INTEGER": variant.integer and form.quantized,
            "BIAS": "bias" in buffers,
        }
        flags = {name for name, holds in options.items() if holds}
        flags |= {*variant.flags, *form.flags(self.problem.k), *result_flags(buffers)}
        flags |= {"GATED", self.activation.upper()} if self.activation else set()
        sizes = variant.sizes_for(self._sides) | form.constants
        return _source.assemble(("product", variant.file), sizes, [form.decoder], flags)

    def source(self, buffers: Buffers) -> str:
        return _module(self.variant, self._body(buffers))

    def _dispatches(self, run: Run, buffers: Buffers) -> Iterator[tuple[dict[str, object], int]]:
        """The arguments and the number of workgroups, for each shard."""
        problem, sizes = self.problem, self.variant.sizes_for(self._sides)
        n, slots = problem.n // self._sides, run.count * problem.used
        up_offset = n if self.activation and self.up_shards is None else 0
        tiles = run.count if self.summed else slots
        if self.variant.grouped:  # as find_tile numbers them
            size = sizes["SLOTS"]
            tiles = ceil_div(slots, size) if self.dense else slots // size + problem.experts + 1
        for shard, up in zip(self.shards, self.up_shards or self.shards, strict=True):
            rows = len(shard.rows) - up_offset
            shape = {
                **run.fields,
                "used": problem.used,
                "slots_per_x": problem.used if problem.activations == "broadcast" else 1,
                "k": problem.k,
                "n": n,
                "experts": problem.experts,
                "first_expert": shard.experts.start,
                "expert_count": len(shard.experts),
                "first_row": shard.rows.start,
                "row_count": rows,
                "stored_rows": len(shard.experts) * len(shard.rows),
                "up_offset": up_offset,
                "weight_gain": min(shard.gain, up.gain),
                "scale": self.scale,
            }
            weights = {"weights": shard.buffer} | ({"up_weights": up.buffer} if self.activation else {})
            yield (
                {"shape": shape, **weights, **bound(buffers)},
                tiles * ceil_div(rows * self._sides, sizes["ROWS"]),
            )

    def record(self, rec: gpulane.Recorder, run: Run, buffers: Buffers) -> None:
        """`buffers` has the run's `x`, `out` and routing, and may have `residual`, `bias` and `up_bias`."""
        dev, source = rec.device, self.source(buffers)
        kernel = dev.kernel(source, entry="main", label=f"{self.problem.kind} {self.variant.name}")
        dispatches, gains = list(self._dispatches(run, buffers)), {}
        if self._needs_gains:
            x_rows = buffers["x"].size // self.problem.k
            gains = {"gains": rec.scratch((x_rows,), np.float32, zero=False)}
            rec.dispatch(
                dev.kernel(source, entry="find_gains"),
                {"shape": dispatches[0][0]["shape"], "x": buffers["x"], **gains},
                workgroups=grid(dev, x_rows),
                label=f"{self.label}: range",
            )
            rec.barrier()
        for arguments, workgroups in dispatches:
            label = f"{self.label}: {kernel.label}"
            rec.dispatch(kernel, arguments | gains, workgroups=grid(dev, workgroups), label=label)


def _module(variant: Variant, body: str) -> str:
    entry = _source.assemble(["entry"], {}, flags=variant.flags)
    return "\n".join([*variant.header, body, entry])


def record_side_by_side(rec: gpulane.Recorder, run: Run, parts: Sequence[tuple[Product, Buffers]]) -> None:
    """Record dense products of one variant, in one dispatch where they fit.

    Its module has each product's text under names of its own, and each workgroup runs one of them.
    """
    dev, first = rec.device, parts[0][0]
    together = (
        len(parts) > 1
        and not first.variant.grouped
        and all(len(product.shards) == 1 for product, _ in parts)
        and sum(1 + len(buffers) for _, buffers in parts) <= dev.limits.max_storage_buffers
    )
    if not together:
        for product, buffers in parts:
            product.record(rec, run, buffers)
        return
    arguments: dict[str, object] = {}
    texts, calls, total = [], [], 0
    for i, (product, buffers) in enumerate(parts):
        ((own, workgroups),) = product._dispatches(run, buffers)
        arguments |= {f"{name}_{i}": value for name, value in own.items()}
        total += workgroups
        texts.append(_source.numbered(product._body(buffers), i))
        count = f"shape_{i}.capacity * groups_across_{i}()"
        calls.append(
            f"  if rest < {count} {{ run_{i}(rest, thread, subgroups); return; }}\n  rest -= {count};\n"
        )
    chooser = f"fn run(index: u32, thread: u32, subgroups: vec2u) {{\n  var rest = index;\n{''.join(calls)}}}"
    source = _module(first.variant, _source.assemble(["grid"], first.variant.sizes, [*texts, chooser]))
    kinds = "+".join(product.problem.kind for product, _ in parts)
    kernel = dev.kernel(source, entry="main", label=f"{kinds} {first.variant.name}")
    rec.dispatch(kernel, arguments, workgroups=grid(dev, total), label=f"{first.label}: {kernel.label}")
