"""`Graph.check` and `Graph.trace`."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from .._compute import journal, values
from .._compute.buffer import Shaped
from .._errors import ArgumentError
from .bounds import BoundsWatch
from .floats import FloatWatch
from .memory import flatten
from .report import CheckReport, Fault
from .stepping import Bound, Name, Stepper, Turn, argument_name

if TYPE_CHECKING:
    from .._compute.device import Device


def _dispatches(entries: Sequence[journal.Entry]) -> list[journal.Dispatch]:
    return [entry for entry in flatten(entries) if isinstance(entry, journal.Dispatch)]


def _allowed_names(allow_inf: object, dispatches: list[journal.Dispatch]) -> Collection[object]:
    """Return the labels and the bindings whose infinities are meant."""
    known: set[object] = {dispatch.label for dispatch in dispatches}
    for dispatch in dispatches:
        buffers = (key for key, value in dispatch.arguments.items() if isinstance(value, Shaped))
        known.update(argument_name(dispatch.kernel, key) for key in buffers)
    with values.Reading("allow_inf", allow_inf):
        if not isinstance(allow_inf, Iterable):
            return known if values.flag("allow_inf", allow_inf) else ()
        names = [allow_inf] if isinstance(allow_inf, str) else list(allow_inf)
        for name in names:
            if name not in known:
                expected = f"a dispatch's label or a binding's name: {_some(sorted(known, key=str))}"
                raise values.refuse("A name in allow_inf", name, expected)
    return set(names)


def _some(names: Sequence[object]) -> str:
    return ", ".join(map(values.describe, names[:40])) + (", ..." if len(names) > 40 else "")


def check(
    device: Device,
    entries: Sequence[journal.Entry],
    inputs: Mapping[str, Any],
    allow_inf: object,
    timeout_s: float | None,
) -> CheckReport:
    allowed = _allowed_names(allow_inf, _dispatches(entries))

    def allows_inf(turn: Turn, bound: Bound) -> bool:
        return turn.dispatch.label in allowed or bound.name in allowed

    stepper = Stepper(device, entries, inputs, timeout_s)
    bounds, floats = BoundsWatch(stepper), FloatWatch(stepper, allows_inf)
    faults: list[Fault] = []
    count = 0
    for turn in stepper.turns():
        with floats.watching(turn, faults):
            if fault := bounds.run(turn):
                faults.append(fault)
        count += 1
    return CheckReport(tuple(faults), tuple(bounds.not_checked), not bounds.not_checked, count)


def _number_of(until: object, labels: list[str]) -> int:
    if not labels:
        raise ArgumentError("The graph has no dispatch to trace.")
    if not isinstance(until, str):
        return values.whole("until", until, -len(labels), len(labels) - 1) % len(labels)
    numbers = [number for number, label in enumerate(labels) if label == until]
    if not numbers:
        raise values.refuse(
            "until", until, f"a dispatch's number, or its label: {_some([*dict.fromkeys(labels)])}"
        )
    if len(numbers) > 1:
        raise values.refuse("until", until, f"one of the numbers that have that label: {_some(numbers)}")
    return numbers[0]


def trace(
    device: Device,
    entries: Sequence[journal.Entry],
    inputs: Mapping[str, Any],
    until: object,
    round: object,
    timeout_s: float | None,
) -> dict[Name, NDArray[Any]]:
    labels = [dispatch.label for dispatch in _dispatches(entries)]
    number = _number_of(until, labels)
    wanted_round = 0 if round is None else values.whole("round", round, 0, 2**32 - 1)
    stepper = Stepper(device, entries, inputs, timeout_s)
    runs = 0
    for turn in stepper.turns():
        if turn.number > number and turn.round is None:
            break
        stepper.run(turn)
        if turn.number == number:
            if runs == wanted_round:
                return {bound.name: stepper.read(bound.buffer) for bound in turn.buffers}
            runs += 1
    raise ArgumentError(
        f"Dispatch {number} ({values.describe(labels[number])}) has no round {wanted_round}: "
        f"with these inputs it runs {runs} time{'' if runs == 1 else 's'}."
    )
