"""What may follow the `=` of a kernel's argument: numbers, `zeros`, `random`, or a file of arrays."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._errors import ArgumentError
from . import _array_files
from ._options import parse_number

_MAX_AXES = 16


@dataclass(frozen=True)
class Filled:
    random: bool
    shape: tuple[int, ...] | None


@dataclass(frozen=True)
class Numbers:
    array: NDArray[Any]  # of Python numbers, so that nothing is rounded before it is checked
    is_list: bool


@dataclass(frozen=True)
class File:
    path: str
    array: NDArray[Any]


@dataclass(frozen=True)
class Archive:
    """An .npz file that has an array for each member of a struct."""

    members: dict[str, File]


Value = Filled | Numbers | File


def parse_value(
    word: str, text: str, *, names: Sequence[str], members: Sequence[str] = (), max_bytes: int
) -> Value | Archive:
    """`word` is the whole argument, for messages. `names` and `members` are looked for in an .npz file."""
    kind, colon, shape = text.partition(":")
    if kind in ("zeros", "random"):
        lengths = re.split("[x,]", shape) if colon else []
        if len(lengths) > _MAX_AXES or not all(re.fullmatch("[0-9]{1,18}", n) for n in lengths):
            raise ArgumentError(f"{word}: write a shape as {kind}:1024 or {kind}:32x64.")
        return Filled(kind == "random", tuple(map(int, lengths)) if colon else None)
    numbers = [parse_number(part) for part in text.strip("[]() ").removesuffix(",").split(",")]
    if None not in numbers:
        return Numbers(np.array(numbers, object), "," in text or text.startswith("["))
    path = os.path.expanduser(text)  # a shell leaves the ~ of `p.x=~/x.npy` alone
    key = None
    if not os.path.exists(path) and (chosen := re.fullmatch(r"(.*?\.np[yz]):(.*)", path, re.I | re.S)):
        path, key = chosen.groups()
    if not (path.lower().endswith((".npy", ".npz")) or os.path.exists(path)):
        raise ArgumentError(
            f"{word}: expected a .npy or .npz file, a number, a list such as 1,2,3, "
            "zeros:SHAPE or random:SHAPE."
        )
    arrays = _array_files.load(word, path, key, names=names, fields=members, max_bytes=max_bytes)
    if None in arrays:
        return File(path, arrays[None])
    return Archive({str(name): File(path, array) for name, array in arrays.items()})


def random_numbers(seed: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """The same on every run. Integers are small, since shaders often loop over them."""
    random = np.random.default_rng(list(seed.encode(errors="replace")))
    if dtype.kind == "f":
        return random.random(shape, np.float32).astype(dtype, copy=False)
    return random.integers(0, 256, shape, np.uint8).astype(dtype)
