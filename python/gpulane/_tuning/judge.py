"""Trying one candidate: does it run, is it right, and how long does it take?"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .._errors import ArgumentError, CompileError, OutOfMemoryError, UnsupportedError
from .._measure.benchmark import benchmark
from .answers import Outputs, mismatch
from .results import Trial
from .store import report
from .subjects import Attempt, Subject
from .sweep import Candidate

Expected = Mapping[str, Any] | Callable[[Outputs], Any] | None

# A limit that a candidate exceeds is one of these too.
_DOES_NOT_FIT = (CompileError, UnsupportedError, ArgumentError, OutOfMemoryError)


class Judge:
    """Without `expected`, the first of `references` that runs gives the right answer."""

    def __init__(
        self,
        subject: Subject,
        expected: Expected,
        *,
        references: Sequence[Candidate],
        tolerance: float,
        timing: Mapping[str, Any],
        clock: str,
    ) -> None:
        if isinstance(expected, Mapping) and expected:
            expected = {name: _array(name, value) for name, value in expected.items()}
        elif not (expected is None or callable(expected)):
            raise ArgumentError(
                f"expected is {expected!r:.80}; give a mapping from outputs' names to arrays, or a function."
            )
        self._expected: Expected = expected
        self._subject, self._references = subject, references
        self._tolerance, self._timing, self._clock = tolerance, timing, clock
        self._origin = ""
        self._first = True

    def trial(self, candidate: Candidate, *, timed: bool = True) -> Trial:
        try:
            attempt = self._subject(candidate)
        except _DOES_NOT_FIT as error:
            return Trial(candidate, "skipped", str(error))
        resources = attempt.resources()
        if fault := self._fault(candidate, attempt):
            return Trial(candidate, "wrong", fault, resources=resources)
        if not timed:
            return Trial(candidate, "ok", resources=resources)
        try:
            result = benchmark(attempt.graph, attempt.inputs, **self._timing)
        except OutOfMemoryError as error:
            return Trial(candidate, "skipped", str(error), resources=resources)
        times = result.gpu if result.gpu and self._clock == "gpu" else result.wall
        return Trial(candidate, "ok", None, times.median_s, result.noise, resources)

    def _fault(self, candidate: Candidate, attempt: Attempt) -> str | None:
        if self._expected is None:
            self._expected = self._reference(candidate, attempt)
        if callable(self._expected):
            try:
                verdict = self._expected(attempt.outputs)
            except AssertionError as error:
                return str(error).strip() or "an assertion of the check failed"
            # A check written with assertions returns nothing.
            return None if verdict is None or np.all(verdict) else "the check refused its outputs"
        if self._first and attempt.before and not mismatch(attempt.before, self._expected, self._tolerance):
            report(
                f"The right answer is in {', '.join(self._expected)} before the kernel runs, so a candidate "
                "that does nothing would pass. Tune on real inputs, with outputs that start as zeros."
            )
        self._first = False
        problem = mismatch(attempt.outputs, self._expected, self._tolerance)
        return problem and problem + self._origin

    def _reference(self, candidate: Candidate, attempt: Attempt) -> Outputs:
        if not attempt.outputs:
            raise ArgumentError(
                f"{candidate} has no output to check. Give it one, or a function as expected=."
            )
        for reference in (*self._references, candidate):
            try:
                outputs = (attempt if reference == candidate else self._subject(reference)).outputs
                break
            except _DOES_NOT_FIT:
                continue
        self._origin = f" from those of {reference}{'' if reference.constants else ' as written'}"
        return outputs


def _array(name: object, value: Any) -> Any:
    try:
        return np.asarray(value)
    except (TypeError, ValueError) as error:
        raise ArgumentError(f"expected[{name!r:.80}] is not an array: {error}") from None
