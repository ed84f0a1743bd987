"""A binding's bytes as NumPy views that skip the padding."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._errors import UnsupportedError

# A type, a binding or a signature, as the core's reflection describes it.
Reflected = Mapping[str, Any]
Shape = tuple[int, ...]
Names = tuple[str, ...]

_MAX_FIELDS = 10_000


@dataclass(frozen=True)
class Field:
    """All the numbers under one path of member names. An array of structs has one in each element."""

    path: Names
    dtype: np.dtype[Any]
    offset: int
    shape: Shape
    strides: Shape
    # The axes that a runtime-sized array gives. They come first.
    runtime_axes: int

    def view(self, memory: NDArray[np.uint8]) -> NDArray[Any]:
        if 0 in self.shape:
            return np.empty(self.shape, self.dtype)
        return np.ndarray(self.shape, self.dtype, memory, self.offset, self.strides)


def _dtype(scalar: str) -> np.dtype[Any]:
    return np.dtype("u4" if scalar == "bool" else f"{scalar[0]}{int(scalar[1:]) // 8}")


def members(type_: Reflected) -> dict[str, Reflected]:
    """A struct's members by name. SPIR-V may repeat a name, so each repeat is called by its place."""
    found: dict[str, Reflected] = {}
    for index, member in enumerate(type_["members"]):
        name = member["name"]
        while not name or name in found:
            name = f"{name}_{index}"
        found[name] = member
    return found


def fields(type_: Reflected, elements: Shape = (1,)) -> list[Field]:
    """The fields of a type whose runtime-sized array, if it has one, has the shape `elements`."""

    def walk(
        node: Reflected, path: Names, offset: int, shape: Shape, strides: Shape, axes: int
    ) -> Iterator[Field]:
        if node["kind"] == "scalar":
            yield Field(path, _dtype(node["scalar"]), offset, shape, strides, axes)
        elif node["kind"] == "structure":
            for name, member in members(node).items():
                yield from walk(
                    member["type"], (*path, name), offset + member["offset"], shape, strides, axes
                )
        else:
            more = (node["count"],) if node["count"] else elements
            steps = tuple(node["stride"] * math.prod(more[i + 1 :]) for i in range(len(more)))
            axes = axes if node["count"] else len(more)
            yield from walk(node["element"], path, offset, shape + more, strides + steps, axes)

    result = list(itertools.islice(walk(type_, (), 0, (), (), 0), _MAX_FIELDS + 1))
    if len(result) > _MAX_FIELDS:
        raise UnsupportedError(
            f"{type_['name']} has more than the {_MAX_FIELDS} fields that gpulane can pack."
        )
    return result


def runtime_array(type_: Reflected) -> tuple[int, int] | None:
    """The offset and the stride of the runtime-sized array that ends a type, if one does."""
    offset = 0
    while type_["members"]:
        offset += type_["members"][-1]["offset"]
        type_ = type_["members"][-1]["type"]
    return (offset, type_["stride"]) if type_["kind"] == "array" and not type_["count"] else None


def size_bytes(type_: Reflected, elements: Shape) -> int:
    tail = runtime_array(type_)
    return tail[0] + tail[1] * math.prod(elements) if tail else int(type_["size"])


def wrapper_path(type_: Reflected) -> Names:
    """The members to go through where a struct only wraps one thing, as every GLSL buffer block does."""
    if len(type_["members"]) != 1:
        return ()
    [(name, member)] = members(type_).items()
    return (name, *wrapper_path(member["type"]))


def below_arrays(type_: Reflected) -> Reflected:
    """The element of an array, or of an array of arrays. Any other type is its own."""
    while type_["kind"] == "array":
        type_ = type_["element"]
    return type_


def part(type_: Reflected, path: Names) -> Reflected:
    """The type of what `path` names. A member of an array of structs is an array of that member."""
    if not path:
        return type_
    if type_["kind"] == "structure":
        return part(members(type_)[path[0]]["type"], path[1:])
    element, count = part(type_["element"], path), type_["count"]
    stride = -(-element["size"] // element["align"]) * element["align"]
    name = f"array<{element['name']}{f', {count}' if count else ''}>"
    sizes = {"stride": stride, "size": stride * max(count, 1), "align": element["align"]}
    return {**type_, "name": name, "element": element, **sizes}


def outer_array(type_: Reflected) -> tuple[Reflected, int]:
    """The element and the length (0 if it is runtime-sized) of an array. Any other type is one element."""
    inner = type_
    while len(inner["members"]) == 1:
        inner = inner["members"][0]["type"]
    return (inner["element"], inner["count"]) if inner["kind"] == "array" else (type_, 1)


def _count(type_: Reflected, elements: Shape) -> int:
    return sum(math.prod(field.shape) for field in fields(type_, elements))


def numbers_per_element(type_: Reflected) -> int:
    """How many numbers the element of `outer_array` has."""
    return _count(outer_array(type_)[0], (1,))


def elements_of(type_: Reflected, array: NDArray[Any], *, padded: bool = True) -> Shape:
    """The shape of the runtime-sized array that `array` fills: its own leading axes, where those fit."""
    if not (tail := runtime_array(type_)):
        return ()
    if padded:
        count = -(-(array.nbytes - tail[0]) // tail[1])
    else:
        count = (array.size - _count(type_, (0,))) // (_count(type_, (1,)) - _count(type_, (0,)))
    return (count,) if tail[0] else leading_axes(array.shape, count)


def leading_axes(shape: Shape, count: int) -> Shape:
    """The fewest first axes of `shape` that hold `count` elements, or else one axis of that length."""
    prefixes = (shape[:axes] for axes in range(1, len(shape) + 1))
    return next((prefix for prefix in prefixes if math.prod(prefix) == count), (count,))


def select(array: NDArray[Any], path: Names) -> NDArray[Any]:
    for name in path:
        array = array[name]
    return array


def form(
    type_: Reflected, elements: Shape, scalar: np.dtype[Any] | None = None
) -> tuple[np.dtype[Any], Shape]:
    """The dtype and the shape of a type's numbers with no padding. `scalar` replaces every scalar type."""
    if type_["kind"] == "scalar":
        return _dtype(type_["scalar"]) if scalar is None else scalar, ()
    if type_["kind"] == "structure":
        parts = members(type_).items()
        return np.dtype([(name, *form(member["type"], elements, scalar)) for name, member in parts]), ()
    dtype, shape = form(type_["element"], elements, scalar)
    return dtype, ((type_["count"],) if type_["count"] else elements) + shape


def padded_dtype(type_: Reflected, stride: int) -> np.dtype[Any]:
    """The dtype of a value of fixed size as it lies in memory, with padding up to `stride` bytes."""
    element = type_["element"]
    if type_["kind"] in ("scalar", "vector"):
        scalar = _dtype(type_["scalar"])
        return scalar if stride == scalar.itemsize else np.dtype((scalar, stride // scalar.itemsize))
    if type_["kind"] == "structure":
        parts = members(type_)
        formats = [padded_dtype(member["type"], member["type"]["size"]) for member in parts.values()]
        offsets = [member["offset"] for member in parts.values()]
        return np.dtype({"names": list(parts), "formats": formats, "offsets": offsets, "itemsize": stride})
    if type_["stride"] < element["stride"] and type_["kind"] == "matrix":  # stored by rows
        inner, count = padded_dtype(element["element"], element["stride"]), element["count"]
    else:
        inner, count = padded_dtype(element, type_["stride"]), type_["count"]
    dtype = np.dtype((inner.base, (count, *inner.shape)))
    if stride == dtype.itemsize:
        return dtype
    return np.dtype({"names": ["value"], "formats": [dtype], "itemsize": stride})


def read(type_: Reflected, elements: Shape, memory: NDArray[Any]) -> dict[Names, NDArray[Any]]:
    """A view of each field of `memory`, by its path. As in a dispatch, a last word is filled with zeros."""
    raw = np.ascontiguousarray(memory).reshape(-1).view(np.uint8)
    if len(raw) < (size := size_bytes(type_, elements)):
        raw = np.pad(raw, (0, size - len(raw)))
    return {field.path: field.view(raw) for field in fields(type_, elements)}


def write(type_: Reflected, elements: Shape, numbers: Mapping[Names, NDArray[Any]]) -> NDArray[np.uint8]:
    """The bytes that hold these numbers. Padding, and each field that is left out, is zeros."""
    raw = np.zeros(size_bytes(type_, elements), np.uint8)
    for path, view in read(type_, elements, raw).items():
        if path in numbers:
            view[...] = numbers[path].reshape(view.shape)
    return raw


def typed(type_: Reflected, elements: Shape, raw: NDArray[np.uint8]) -> NDArray[Any]:
    """`raw` with the dtype and the shape that show its layout, padding included."""
    while len(type_["members"]) == 1 and runtime_array(type_) and type_["members"][0]["offset"] == 0:
        type_ = type_["members"][0]["type"]
    if type_["kind"] == "array":
        dtype, shape = padded_dtype(type_["element"], type_["stride"]), elements or (type_["count"],)
    elif runtime_array(type_):
        return raw  # no dtype describes a header and then any number of elements
    else:
        dtype, shape = padded_dtype(type_, type_["size"]), ()
    return raw.view(dtype.base).reshape(shape + dtype.shape)


def to_array(type_: Reflected, elements: Shape, memory: NDArray[Any]) -> NDArray[Any]:
    """The contents of `memory` with no padding: a structured array where the type has structs."""
    dtype, shape = form(type_, elements)
    result = np.zeros(shape, dtype)
    for path, view in read(type_, elements, memory).items():
        select(result, path)[...] = view
    return result


def to_value(array: NDArray[Any]) -> Any:
    """An array as the numbers, lists and dicts that a dispatch takes for a uniform or an immediate."""
    if array.dtype.names is None:
        return array.tolist()
    if array.ndim:
        return [to_value(array[i, ...]) for i in range(len(array))]
    return {name: to_value(array[name]) for name in array.dtype.names}
