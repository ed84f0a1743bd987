"""Grouping slots by expert, on the device."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

import gpulane

from . import _direct, _operands, _source, _tokens
from ._limits import MAX_EXPERTS, ceil_div, grid
from ._operands import OnDevice

_Array = TypeVar("_Array")

_THREADS = 128


@dataclass(frozen=True, eq=False)
class ExpertMap(Generic[_Array]):
    """Which slots chose each expert, as uint32 arrays. A slot is `token * used + choice`.

    Attributes:
        counts: `[experts]`: how many slots chose each.
        offsets: `[experts + 1]`: expert e has `slots[offsets[e] : offsets[e + 1]]`, in no fixed order.
        slots: `[tokens * used]`. The skipped slots come last, from `offsets[experts]`.
    """

    counts: _Array
    offsets: _Array
    slots: _Array


def _lengths(experts: int, slots: int) -> dict[str, int]:
    return {"counts": experts, "offsets": experts + 1, "slots": slots}


def _expert_count(experts: object) -> int:
    if not isinstance(experts, Integral) or isinstance(experts, bool) or not 1 <= int(experts) <= MAX_EXPERTS:
        raise gpulane.ArgumentError(
            f"experts is {experts!r:.80}; expected an integer from 1 to {MAX_EXPERTS}."
        )
    return int(experts)


def record_expert_map(
    rec: gpulane.Recorder, ids: ArrayLike | OnDevice, *, experts: int, out: ExpertMap[OnDevice] | None = None
) -> ExpertMap[OnDevice]:
    """Record `expert_map`, and return `out`, or else a map in new scratch buffers.

    Raises:
        ArgumentError: An operand or `out` has the wrong shape or dtype, or is on another device.
    """
    _operands.instance("rec", rec, gpulane.Recorder)
    experts = _expert_count(experts)
    checked = _operands.expert_ids(ids, experts)
    given = {} if out is None else vars(_operands.instance("out", out, ExpertMap))
    results = {
        name: _operands.result(rec, given.get(name), (n,), "its length", name=f"out.{name}", dtype=np.uint32)
        for name, n in _lengths(experts, checked.size).items()
    }
    return record_map(rec, _operands.on_device(rec, checked), experts, _tokens.whole(len(checked)), results)


def record_map(
    rec: gpulane.Recorder,
    ids: OnDevice,
    experts: int,
    run: _tokens.Run,
    results: Mapping[str, OnDevice] | None = None,
) -> ExpertMap[OnDevice]:
    """The map of one run's live tokens, whose ids these are."""
    dev, slots = rec.device, ids.size
    results = results or {
        name: rec.scratch((n,), np.uint32, zero=False) for name, n in _lengths(experts, slots).items()
    }
    arguments = {
        "shape": {**run.fields, "used": ids.shape[1], "experts": experts},
        "ids": ids,
        "tally": rec.scratch((experts + 1,), np.uint32),
        "ranks": rec.scratch((slots,), np.uint32, zero=False),
        **results,
    }
    source = _source.assemble(["expert_map"], {"THREADS": _THREADS})
    each_slot = grid(dev, max(ceil_div(slots, _THREADS), 1))
    for entry, workgroups in (("count", each_slot), ("scan", (1, 1)), ("scatter", each_slot)):
        if entry != "count":
            rec.barrier()
        rec.dispatch(dev.kernel(source, entry=entry), arguments, workgroups=workgroups, label=f"map: {entry}")
    return ExpertMap(**results)


def expert_map(
    dev: gpulane.Device, ids: ArrayLike | gpulane.Buffer, *, experts: int, timeout_s: float | None = None
) -> ExpertMap[NDArray[np.uint32]]:
    """Return each expert's count and list of slots, from `ids[tokens, used]`.

    Its time is linear in the number of slots.

    Raises:
        ArgumentError: `ids` has the wrong shape or dtype, or an id or `experts` is out of range.
        WaitTimeoutError: The result is not ready within `timeout_s`.
    """
    _operands.instance("dev", dev, gpulane.Device)
    experts = _expert_count(experts)
    operands = {"ids": _operands.expert_ids(ids, experts)}

    def record(rec: gpulane.Recorder, buffers: Mapping[str, OnDevice]) -> None:
        lengths = _lengths(experts, buffers["ids"].size)
        out: dict[str, OnDevice] = {name: rec.output(name, (n,), np.uint32) for name, n in lengths.items()}
        record_expert_map(rec, buffers["ids"], experts=experts, out=ExpertMap(**out))

    graph = _direct.build(dev, record, operands)
    return ExpertMap(**graph.run(_direct.host_inputs(operands), timeout_s=timeout_s))
