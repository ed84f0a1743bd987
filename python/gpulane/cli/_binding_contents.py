"""Filling one binding from the words that give it values."""

import math
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from .._compute import casting, packing
from .._compute import shader_memory as memory
from .._compute.shader_memory import Field, Names, Reflected, Shape
from .._errors import ArgumentError
from . import _binding_names as names
from ._argument_values import File, Filled, Numbers, Value, random_numbers


@dataclass(frozen=True)
class Given:
    """A word of the command line, which sets every field under `path`."""

    word: str
    path: Names
    value: Value

    def covers(self, field: Field) -> bool:
        return field.path[: len(self.path)] == self.path


def contents(
    name: str, binding: Reflected, given: Sequence[Given], *, cast: bool, max_bytes: int
) -> tuple[NDArray[Any], Shape | None]:
    """The array to upload, and the shape of its runtime-sized array: None for a file that keeps its form."""
    type_ = binding["type"]
    _check_coverage(name, binding, given)
    numbers: dict[Names, NDArray[Any]] = {}
    shapes: list[Shape] = []
    for one in given:
        part = memory.part(type_, one.path)
        if isinstance(one.value, File):
            packer = packing.Packer(f"{one.word}: the file", cast, "--cast", warnings.warn)
            is_buffer = not one.path and binding["space"] != "immediate"
            read = (packer.whole if is_buffer else packer.numbers)(part, one.value.array)
            if not isinstance(read, packing.Numbers):
                return read, None
        elif isinstance(one.value, Numbers):
            read = _typed_numbers(name, binding, one, one.value)
        else:
            read = packing.Numbers(_filled_shape(type_, one, one.value), {})
        numbers |= {one.path + path: values for path, values in read.fields.items()}
        shapes += [read.elements] if memory.runtime_array(part) else []

    elements = shapes[0] if shapes else ()
    if len({math.prod(shape) for shape in shapes}) > 1:
        raise ArgumentError(f"The fields of {name} must be of one length, and have the shapes {shapes}.")
    size = memory.size_bytes(type_, elements)
    if size > max_bytes or any(length > max_bytes for length in elements):
        raise ArgumentError(
            f"{name} of shape {elements} needs {size} bytes, and the device binds {max_bytes}."
        )
    fields = memory.fields(type_, elements)
    for one in given:
        if isinstance(one.value, Filled) and one.value.random:
            for field in filter(one.covers, fields):
                numbers[field.path] = random_numbers(f"{name}.{field.path}", field.shape, field.dtype)
    raw = memory.write(type_, elements, numbers)
    # A buffer with structs may be given as bytes; any other must have the type of its scalars.
    return raw if fields[0].path else raw.view(fields[0].dtype), elements


def _check_coverage(name: str, binding: Reflected, given: Sequence[Given]) -> None:
    """Each field must get exactly one value."""
    fields = memory.fields(binding["type"])
    for one in given:
        if not any(map(one.covers, fields)):
            raise ArgumentError(
                f"{one.word}: {binding['type']['name']} has no field {'.'.join(one.path)}. "
                f"Give: {' '.join(names.example(name, binding, field) for field in fields[:20])}"
            )
    for field in fields:
        if len(words := [one.word for one in given if one.covers(field)]) > 1:
            raise ArgumentError(f"{words[0]} and {words[1]} set the same thing.")
    if missing := [field for field in fields if not any(one.covers(field) for one in given)]:
        raise ArgumentError(f"Part of {name} is missing. Add: {names.examples(name, binding, missing)}")


def _typed_numbers(name: str, binding: Reflected, one: Given, typed: Numbers) -> packing.Numbers:
    """Numbers that were typed never include padding, and must be exactly as many as are needed."""
    field, *others = filter(one.covers, memory.fields(binding["type"]))
    if others:
        each = " ".join(names.example(name, binding, other) for other in [field, *others][:20])
        raise ArgumentError(f"{one.word}: this is a struct. Give each field: {each}")
    try:
        values = casting.convert(typed.array, field.dtype)
    except ArgumentError as error:
        raise ArgumentError(f"{one.word}: {error}") from None
    count, left = divmod(values.size, each_count := math.prod(field.shape))
    if not field.runtime_axes:
        if values.size != each_count:
            raise ArgumentError(f"{one.word}: expected {each_count} number(s), and got {values.size}.")
    elif not typed.is_list:
        target, _, text = one.word.partition("=")
        zeros = f"{target}=zeros:{text} for that many zeros, or " if re.fullmatch("[0-9]+", text) else ""
        raise ArgumentError(f"{one.word}: this is an array. Write {zeros}{one.word}, for that one element.")
    elif left:
        raise ArgumentError(
            f"{one.word}: expected a multiple of {each_count} numbers, and got {values.size}."
        )
    return packing.Numbers((count,) if field.runtime_axes else (), {field.path[len(one.path) :]: values})


def _filled_shape(type_: Reflected, one: Given, filled: Filled) -> Shape:
    """The shape that `zeros` or `random` gives to the runtime-sized array, if it fills one."""
    target = one.word.partition("=")[0]
    if memory.runtime_array(memory.part(type_, one.path)):
        if filled.shape is None:
            raise ArgumentError(f"{one.word}: {type_['name']} needs a length, as in {target}=zeros:1024")
        return filled.shape
    if filled.shape is not None and not memory.runtime_array(type_):
        for field in filter(one.covers, memory.fields(type_)):
            if math.prod(filled.shape) not in (math.prod(field.shape), *field.shape[:1]):
                raise ArgumentError(f"{one.word}: the size of {type_['name']} is fixed. Write {target}=zeros")
    return ()
