"""Which variant computes a product: the one asked for, a saved tuning's winner, or the default."""

from __future__ import annotations

import dataclasses

import gpulane

from .._tuning.autotune import tuned_for_any_source
from . import _source, _variants
from ._formats import FORMATS
from ._variants import Problem, Variant

# The first release saved its tunings under this name. Its variants still work in the same ways.
_FIRST_NAME = "gpulane.kernels"


def sweep(dev: gpulane.Device, problem: Problem, name: str = "gpulane.products") -> gpulane.Sweep:
    """The key of a tuning. Token counts up to the same power of two share one."""
    shape = dataclasses.asdict(problem) | {"tokens": 1 << (max(problem.tokens, 1) - 1).bit_length()}
    # A source is only hashed, so it need not be assembled. It has all that a variant's text is made from.
    candidates = [
        gpulane.Variant(
            one.name, f"{_source.digest(('product', one.file))} {one} {FORMATS[problem.kind].decoder}"
        )
        for one in _variants.usable(dev.adapter).values()
    ]
    return gpulane.Sweep(name, candidates, shape=shape)


def choose(dev: gpulane.Device, problem: Problem, name: str | None) -> Variant:
    if name is None:
        winner = gpulane.tuned(dev, sweep(dev, problem))
        if winner := winner or tuned_for_any_source(dev, sweep(dev, problem, _FIRST_NAME)):
            name = winner.variant
    return _variants.default(dev.adapter, problem) if name is None else _variants.named(dev.adapter, name)
