"""What is to be tuned: the candidates, and the key under which the winner is kept."""

from __future__ import annotations

import hashlib
import itertools
import json
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, InitVar, dataclass, field
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

from .._errors import ArgumentError

if TYPE_CHECKING:
    import gpulane

MAX_CANDIDATES = 10_000
_MAX_SHAPE_DEPTH = 8

Number = bool | int | float
# Each constant's values, of which every combination is tried. Several such mappings are tried in turn.
Grid = Mapping[str, Number | Iterable[Number]]
Grids = Grid | Sequence[Grid] | None
Folders = Iterable[str | os.PathLike[str]] | None
_Axes = dict[str, tuple[Number, ...]]


@dataclass(frozen=True)
class Candidate:
    """One combination that a sweep tries.

    Attributes:
        variant: The name of its variant.
        constants: The values of its override constants.
    """

    variant: str
    constants: dict[str, Number] = field(default_factory=dict)

    def __hash__(self) -> int:
        return hash((self.variant, frozenset(self.constants.items())))

    def __str__(self) -> str:
        return " ".join([self.variant, *(f"{name}={value}" for name, value in self.constants.items())])


@dataclass(frozen=True)
class Variant:
    """One shader that can do a sweep's job.

    Attributes:
        name: A name that no other variant of the sweep has.
        source: The shader. A Path, or text with `include_dirs`, is read at once, and this then holds the
            whole shader. To tune a graph, give all the text on which its speed depends, which is only hashed.
        constants: The constants that only this variant has, as for `Sweep`.
        entry: The entry point, or None if the shader has only one.
        language: The shader's language, as for `Device.kernel`.
        include_dirs: Where to look for included files, as for `Device.kernel`.

    Raises:
        ArgumentError: An argument is wrong.
    """

    name: str
    source: str | bytes | os.PathLike[str] = field(repr=False)
    _: KW_ONLY
    constants: Grids = None
    entry: str | None = None
    language: str = "wgsl"
    include_dirs: InitVar[Folders] = None

    def __post_init__(self, include_dirs: Folders) -> None:
        _check_name("A variant's name", self.name)
        if isinstance(self.source, os.PathLike) or include_dirs is not None:
            from .._compute import sources

            loaded = sources.load(self.source, self.language, include_dirs)
            object.__setattr__(self, "source", loaded.code)
            object.__setattr__(self, "language", loaded.language)
            object.__setattr__(self, "_loaded", loaded)  # so that errors name its files
        if not isinstance(self.source, str | bytes):
            raise ArgumentError(
                f"The source of {self.name!r} is {self.source!r:.80}; expected text or bytes."
            )
        if not isinstance(self.entry, str | None) or not isinstance(self.language, str):
            raise ArgumentError(f"The entry and the language of {self.name!r} must be strings.")
        object.__setattr__(self, "constants", _grids(self.constants))


class Sweep:
    """The candidates for one job at one size. It needs no device, and making one measures nothing.

    Args:
        name: Tells this job from others in the store.
        source: A shader or its Path, or a list of Variants. A lone shader is a variant of this name.
        constants: The values of each override constant, for every variant: `{"size": [64, 128], "n": 4}`.
            Every combination is a candidate. A list of such mappings gives the candidates of each.
        shape: Whatever else decides the winner, such as the arrays' sizes: numbers, strings and dtypes, in
            tuples and dicts.
        entry, language, include_dirs: Of a lone shader.

    Attributes:
        name: The name that was given.
        variants: A Variant for each shader.
        shape: The shape that was given, in JSON's types.

    Raises:
        ArgumentError: An argument is wrong, or there are more than 10,000 candidates.
    """

    def __init__(
        self,
        name: str,
        source: str | bytes | os.PathLike[str] | Sequence[Variant],
        *,
        constants: Grids = None,
        shape: object = (),
        entry: str | None = None,
        language: str = "wgsl",
        include_dirs: Folders = None,
    ) -> None:
        _check_name("A sweep's name", name)
        self.name = name
        self.variants = _variants(name, source, entry, language, include_dirs)
        self.shape = _plain(shape, _MAX_SHAPE_DEPTH)
        shared = _grids(constants)
        self._grids = {v.name: [a | b for a in shared for b in _grids(v.constants)] for v in self.variants}
        if len(self._grids) < len(self.variants):
            raise ArgumentError(f"Two variants of {name!r} have one name: {[v.name for v in self.variants]}.")
        count = sum(math.prod(map(len, grid.values())) for grids in self._grids.values() for grid in grids)
        if count > MAX_CANDIDATES:
            raise ArgumentError(f"The sweep {name!r} has {count} candidates, and may have {MAX_CANDIDATES}.")

    def __repr__(self) -> str:
        return f"<Sweep {self.name!r} of {len(self.candidates)} candidates, shape {self.shape}>"

    @property
    def candidates(self) -> tuple[Candidate, ...]:
        """Each candidate once, in the order given."""
        every = (
            Candidate(variant, dict(zip(grid, values, strict=True)))
            for variant, grids in self._grids.items()
            for grid in grids
            for values in itertools.product(*grid.values())
        )
        return tuple(dict.fromkeys(every))

    def kernel(self, dev: gpulane.Device, candidate: Candidate) -> gpulane.Kernel:
        """Return the compiled kernel of a candidate.

        Raises:
            ArgumentError: The candidate does not belong to this sweep.
            CompileError: It does not compile.
        """
        for one in self.variants:
            if isinstance(candidate, Candidate) and one.name == candidate.variant:
                source = getattr(one, "_loaded", one.source)
                return dev.kernel(
                    source, entry=one.entry, language=one.language, constants=candidate.constants
                )
        raise ArgumentError(f"{candidate!r:.200} is not a candidate of the sweep {self.name!r}.")

    def _allows(self, candidate: Candidate) -> bool:
        """Whether the constants that this sweep lists, if any, include the candidate's."""
        return any(
            all(candidate.constants.get(name) in values for name, values in grid.items())
            for grid in self._grids.get(candidate.variant, ())
        )

    def _as_written(self) -> Candidate:
        """The first variant with its swept constants left at the shader's defaults."""
        variant, grids = next(iter(self._grids.items()))
        fixed = [(n, v) for n, v in grids[0].items() if len(v) == 1 and all(g.get(n) == v for g in grids)]
        return Candidate(variant, {name: values[0] for name, values in fixed})

    def _source_digest(self) -> str:
        """Part of a stored format. Line endings are left out, since a checkout may change them."""
        digest = hashlib.sha256()
        for one in sorted(self.variants, key=lambda one: one.name):
            code: Any = one.source
            if isinstance(code, str):
                code = code.lstrip("\ufeff").replace("\r\n", "\n").encode(errors="surrogatepass")
            digest.update(json.dumps([one.name, one.entry, one.language, len(code)]).encode() + code)
        return digest.hexdigest()


def _variants(
    name: str, source: Any, entry: str | None, language: str, include_dirs: Folders
) -> tuple[Variant, ...]:
    if isinstance(source, str | bytes | os.PathLike):
        return (Variant(name, source, entry=entry, language=language, include_dirs=include_dirs),)
    if not (isinstance(source, Sequence) and source and all(isinstance(v, Variant) for v in source)):
        raise ArgumentError(f"source is {source!r:.80}; expected a shader, or a list of gpulane.Variant.")
    if entry is not None or language != "wgsl" or include_dirs is not None:
        raise ArgumentError("With variants, give entry=, language= and include_dirs= to each Variant.")
    return tuple(source)


def _check_name(what: str, name: object) -> None:
    if not (isinstance(name, str) and 0 < len(name) <= 1000):
        raise ArgumentError(f"{what} is {name!r:.80}; expected a string of 1 to 1000 characters.")


def _grids(given: object) -> list[_Axes]:
    grids: Sequence[Any] = [{}] if given is None else given if isinstance(given, list | tuple) else [given]
    if not (grids and all(isinstance(grid, Mapping) for grid in grids)):
        raise ArgumentError(f"constants is {given!r:.80}; expected a mapping such as {{'size': [64, 128]}}.")
    return [dict(itertools.starmap(_axis, grid.items())) for grid in grids]


def _axis(name: object, given: object) -> tuple[str, tuple[Number, ...]]:
    many = (
        isinstance(given, Iterable)
        and not isinstance(given, bytes | Mapping)
        and getattr(given, "ndim", 1) != 0
    )
    values = list(itertools.islice(given, MAX_CANDIDATES + 1)) if many else [given]  # type: ignore[call-overload]
    numbers = [number for number in map(_number, values) if number is not None]
    if not isinstance(name, str | int) or not values or len(numbers) < len(values):
        raise ArgumentError(
            f"The constant {name!r:.80} is {given!r:.80}; expected one or more finite numbers."
        )
    return str(name), tuple(dict.fromkeys(numbers))


def _number(value: object) -> Number | None:
    if getattr(value, "ndim", None) == 0 and hasattr(value, "item"):  # one of NumPy's
        value = value.item()
    if isinstance(value, bool):
        return value
    if isinstance(value, Integral):
        return int(value) if int(value).bit_length() <= 64 else None
    return float(value) if isinstance(value, Real) and math.isfinite(value) else None


def _plain(shape: object, depth: int) -> Any:
    """`shape` as JSON gives it back."""
    if shape is None or isinstance(shape, str):
        return shape
    if (number := _number(shape)) is not None:
        return number
    if depth and isinstance(shape, list | tuple):
        return [_plain(part, depth - 1) for part in shape]
    if depth and isinstance(shape, Mapping) and all(isinstance(key, str) for key in shape):
        return {key: _plain(shape[key], depth - 1) for key in sorted(shape)}
    import numpy as np

    if isinstance(shape, np.dtype) or (isinstance(shape, type) and issubclass(shape, np.number)):
        return str(np.dtype(shape))
    raise ArgumentError(f"shape holds {shape!r:.80}; expected numbers and strings, in tuples and dicts.")
