"""What `Graph.check` found."""

from __future__ import annotations

from dataclasses import dataclass

from .._display import PRINTED_ROWS, safe


@dataclass(frozen=True)
class Fault:
    """One thing that a dispatch did wrong.

    Attributes:
        kind: "out_of_bounds", "nan" or "inf".
        dispatch: The dispatch's place in recorded order, as in `Graph.labels`.
        label: The dispatch's label.
        binding: The shader's name for the buffer, or for the workgroup or local array. A SPIR-V buffer with
            no name has its (group, binding).
        index: The element, as the shader counts them. None for a NaN or an infinity outside any array.
        length: How many elements that array has.
        access: "read" or "write". An atomic update is a write.
        thread: The global invocation id of the thread that went out of bounds.
        round: The round of the loop that the dispatch is in, from 0.
        inherited_from: The dispatch's bindings that held a NaN, or an infinity, before it wrote one. If there
            are any, it probably passed on what it was given.
    """

    kind: str
    dispatch: int
    label: str
    binding: str | tuple[int, int]
    index: int | None
    length: int | None
    access: str = "write"
    thread: tuple[int, int, int] | None = None
    round: int | None = None
    inherited_from: tuple[str | tuple[int, int], ...] = ()

    def __str__(self) -> str:
        who = f"Dispatch {self.dispatch} ({self.label})"
        if self.round is not None:
            who += f", in round {self.round},"
        where = f"{self.binding}" if self.index is None else f"{self.binding}[{self.index}]"
        if self.kind == "out_of_bounds":
            return safe(
                f"{who} {self.access}s {where} in thread {self.thread}, but its length is {self.length}."
            )
        sentence = f"{who} writes {'a NaN' if self.kind == 'nan' else 'an infinity'} to {where}."
        if self.inherited_from:
            sentence += f" There was already one in {' and '.join(map(str, self.inherited_from))}."
        return safe(sentence)


@dataclass(frozen=True)
class CheckReport:
    """The faults of one request.

    Attributes:
        faults: In the order in which they happened: the first access out of bounds of each dispatch, the
            request's first NaN, and its first infinity.
        not_checked: A sentence for each thing that could not be checked, with the reason.
        bounds_checked: Whether the indices of every dispatch were checked.
        dispatches_run: How many dispatches ran. Each round of a loop counts.
    """

    faults: tuple[Fault, ...]
    not_checked: tuple[str, ...]
    bounds_checked: bool
    dispatches_run: int

    @property
    def ok(self) -> bool:
        """Whether no fault was found."""
        return not self.faults

    def __str__(self) -> str:
        found = {0: "No fault", 1: "1 fault"}.get(len(self.faults), f"{len(self.faults)} faults")
        lines = [f"{found} in {self.dispatches_run} dispatch{'' if self.dispatches_run == 1 else 'es'}."]
        # A NaN may come after any number of wrong indices.
        shown = [one for i, one in enumerate(self.faults) if i < PRINTED_ROWS or one.kind != "out_of_bounds"]
        lines += [f"  {fault}" for fault in shown]
        if len(shown) < len(self.faults):
            lines.append(f"  {len(self.faults) - len(shown)} more dispatches go out of bounds.")
        return "\n".join([*lines, *map(safe, self.not_checked[:PRINTED_ROWS])])
