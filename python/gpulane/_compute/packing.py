"""Laying a host array out as a binding needs it, for `Kernel.pack` and for the command line.

What an array means is decided by the core's `layout_problem`, as it is for a dispatch. This module only
carries out what a dispatch cannot: it adds padding, moves fields to their places and, if asked, converts.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.lib import recfunctions
from numpy.typing import NDArray

from .. import _core
from .._errors import ArgumentError
from . import casting
from . import shader_memory as memory
from .item_types import is_padding, item_type
from .shader_memory import Names, Reflected, Shape


class Numbers(NamedTuple):
    """The values of each field, without padding. `elements` is the shape of the runtime-sized array."""

    elements: Shape
    fields: Mapping[Names, NDArray[Any]]


class _Problem(NamedTuple):
    cause: str
    refused: bool
    fault: str
    remedy: str


def called(binding: Reflected, names: Container[object]) -> Reflected:
    """The binding as the first of its variables that has one of these names. The others are its aliases."""
    variables = [binding, *binding["aliases"]]
    chosen = next((one for one in variables if one["name"] in names), binding)
    return {**chosen, "writable": binding["writable"], "aliases": [v for v in variables if v is not chosen]}


def fitted(binding: Reflected, array: NDArray[Any], *, cast: bool) -> Reflected:
    """The binding with the type of a variable whose layout `array` already has, as a dispatch would choose.

    A cast is to the type of the variable that was named. Slang gives several the same name.
    """
    if not binding["aliases"]:
        return binding
    judge = Packer("The array", False, "", lambda _: None)
    variables = [binding, *(one for one in binding["aliases"] if not cast or one["name"] == binding["name"])]
    fitting = next((one for one in variables if not judge._problem(one["type"], array)), binding)
    return {**binding, "type": fitting["type"]}


def pack(type_: Reflected, array: NDArray[Any], packer: Packer) -> NDArray[Any]:
    """An array that a dispatch takes for the type, with the meaning that `array` has."""
    result = packer.whole(type_, array)
    if not isinstance(result, Numbers):
        return result
    return memory.typed(type_, result.elements, memory.write(type_, *result))


@dataclass(frozen=True)
class Packer:
    """Reads one array. Messages call it `subject`, and `how_to_cast` is how its caller turns `cast` on."""

    subject: str
    cast: bool
    how_to_cast: str
    warn: Callable[[str], None]

    def whole(self, type_: Reflected, array: NDArray[Any]) -> NDArray[Any] | Numbers:
        """An array that can be bound as it is, or else the numbers that must be laid out."""
        if array.dtype.names is not None:
            return self._structured(type_, array)
        if self.cast and not self._is_bytes_of_structs(type_, array):
            if len(scalars := {field.dtype for field in memory.fields(type_)}) > 1:
                return self._mixed_table(type_, array)
            array = self._convert(self._without_complex(type_, array), scalars.pop())
        problem = self._problem(type_, array)
        if problem and problem.cause == "unpadded":
            return self._unpadded(type_, array)
        if problem and problem.cause in ("dtype", "bits"):
            raise self._wrong_dtype(type_, array, problem)
        # A buffer has no other choice than to be bound as it is. Here either reading could be meant.
        if problem and (problem.refused or problem.cause == "ambiguous"):
            raise ArgumentError(self._say(problem.fault, problem.remedy))
        if problem:
            self.warn(self._say(problem.fault, problem.remedy))
        elif array.dtype == np.uint8 and [field.dtype for field in memory.fields(type_)] == [np.uint32]:
            # A dispatch takes bytes without a word, but whoever asks for packing may expect values.
            fault = f"holds uint8, which the kernel reads packed, 4 to each word of {type_['name']!r}"
            self.warn(
                self._say(fault, f"If that is meant, use view(np.uint32). If not, use {self.how_to_cast}")
            )
        return array

    def numbers(self, type_: Reflected, array: NDArray[Any]) -> Numbers:
        """As `whole`, for a field or an immediate. These take values, so no bytes are reinterpreted."""
        if array.dtype.names is None and not self.cast:
            scalars = {field.dtype for field in memory.fields(type_)}
            if len(scalars) == 1 and array.dtype.kind in "iu" and array.dtype not in scalars:
                fault = f"holds {array.dtype}, but {type_['name']!r} needs {scalars.pop()}"
                raise self._wrong_dtype(type_, array, _Problem("dtype", True, fault, ""))
        result = dataclasses.replace(self, warn=(warnings := list[str]()).append).whole(type_, array)
        if not isinstance(result, Numbers):
            if (problem := self._problem(type_, result)) and problem.cause == "surplus":
                raise ArgumentError(
                    self._say(f"holds more than {type_['name']!r}, with the shape {array.shape}")
                )
            elements = memory.elements_of(type_, result)
            result = Numbers(elements, memory.read(type_, elements, result))
        for warning in warnings:
            self.warn(warning)
        return result

    def _say(self, fault: str, remedy: str = "") -> str:
        return f"{self.subject} {fault}." + (f" {remedy}." if remedy else "")

    def _problem(self, type_: Reflected, array: NDArray[Any]) -> _Problem | None:
        try:
            item = item_type(array.dtype)
        except ArgumentError as error:
            raise ArgumentError(f"{self.subject} is refused. {error}") from None
        row_bytes = array.shape[-1] * array.itemsize if array.ndim > 1 else 0
        found = _core.layout_problem(dict(type_), item, array.nbytes, row_bytes, self.how_to_cast)
        return found and _Problem(*found)

    def _wrong_dtype(self, type_: Reflected, array: NDArray[Any], problem: _Problem) -> ArgumentError:
        """The values are at hand, so a cast is advised only once it has been seen to work."""
        reinterpret = problem.remedy if problem.cause == "bits" else ""
        try:
            dataclasses.replace(self, subject="It", cast=True, warn=lambda _: None).whole(type_, array)
        except ArgumentError as error:
            return ArgumentError(self._say(problem.fault, reinterpret or str(error).removesuffix(".")))
        return ArgumentError(self._say(problem.fault, f"To convert its values, use {self.how_to_cast}"))

    def _convert(self, array: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
        try:
            if array.dtype.kind == "O":
                raise ArgumentError("it holds objects, not numbers.")
            converted = casting.convert(array, dtype)
        except ArgumentError as error:
            raise ArgumentError(f"{self.subject} cannot be converted: {error}") from None
        if (integer := casting.rounded_integer(array, converted)) is not None:
            self.warn(self._say(f"holds integers such as {integer}, which {dtype} rounds"))
        return converted

    def _without_complex(self, type_: Reflected, array: NDArray[Any]) -> NDArray[Any]:
        """Real and imaginary parts in turn, along the last axis unless each pair is an element."""
        pairs = casting.as_pairs(array)
        if pairs is array or memory.numbers_per_element(type_) == 2:
            return pairs
        return pairs.reshape(*array.shape[:-1], 2 * math.prod(array.shape[-1:]))

    def _is_bytes_of_structs(self, type_: Reflected, array: NDArray[Any]) -> bool:
        """A cast leaves these alone: unless they are a table, their values are not the struct's numbers."""
        if array.dtype != np.uint8 or len(memory.fields(type_)) == 1:
            return False
        problem = self._problem(type_, array)
        return problem is None or (
            problem.cause != "packed" and array.shape[-1:] != (memory.numbers_per_element(type_),)
        )

    def _mixed_table(self, type_: Reflected, table: NDArray[Any]) -> Numbers:
        """Structs of several scalar types, from a row for each struct and a column for each number."""
        element, count = memory.outer_array(type_)
        columns = memory.numbers_per_element(type_)
        rows = math.prod(table.shape[:-1])
        if memory.runtime_array(element):
            raise ArgumentError(self._say(f"is one array, but the fields of {type_['name']!r} need one each"))
        if table.shape[-1:] != (columns,) or rows != (count or rows):
            names = ", ".join(".".join(field.path) for field in memory.fields(element)[:20])
            fault = f"has the shape {table.shape}, but a table for {type_['name']!r} has the shape"
            raise ArgumentError(
                self._say(f"{fault} ({count or 'N'}, {columns})", f"Its columns are: {names}")
            )
        return self._unpadded(type_, table)

    def _unpadded(self, type_: Reflected, array: NDArray[Any]) -> Numbers:
        elements = memory.elements_of(type_, array, padded=False)
        dtype, shape = memory.form(type_, elements, array.dtype)
        parts = np.ndarray(shape, dtype, np.ascontiguousarray(array).reshape(-1).view(np.uint8))
        fields = memory.fields(type_)
        return Numbers(
            elements, {f.path: self._convert(memory.select(parts, f.path), f.dtype) for f in fields}
        )

    def _structured(self, type_: Reflected, array: NDArray[Any]) -> NDArray[Any] | Numbers:
        names = array.dtype.names or ()
        path: Names = ()
        wanted = memory.members(memory.below_arrays(type_))
        while len(wanted) == 1 and wanted.keys().isdisjoint(names):  # a block that only wraps the data
            path += tuple(wanted)
            wanted = memory.members(memory.below_arrays(memory.part(type_, path)))
        if wanted and wanted.keys() <= set(names):
            return self._by_name(type_, path, list(wanted), array)

        problem = self._problem(type_, array)
        if not (problem and problem.refused):
            if problem or wanted:
                by_position = f"has the fields {', '.join(names[:20])}, which are bound by position"
                self.warn(self._say(problem.fault, problem.remedy) if problem else self._say(by_position))
            return array
        if wanted:
            missing = ", ".join(name for name in wanted if name not in names)
            fault = f"has the dtype {array.dtype}, which has no field {missing}"
            raise ArgumentError(self._say(fault, f"The struct has: {', '.join(wanted)}"))
        return self._components(type_, array)

    def _by_name(self, type_: Reflected, path: Names, wanted: list[str], array: NDArray[Any]) -> Numbers:
        fields: dict[Names, NDArray[Any]] = {}
        shapes = set()
        for name in wanted:
            part = memory.part(type_, (*path, name))
            packer = dataclasses.replace(self, subject=f"{self.subject}, in its field {name!r},")
            numbers = packer.numbers(part, array[name])
            fields |= {(*path, name, *rest): values for rest, values in numbers.fields.items()}
            shapes |= {numbers.elements} if memory.runtime_array(part) else set()
        if (structs := memory.part(type_, path))["kind"] == "array" and not structs["count"]:
            # There is one struct for each item, however a field by itself could be read.
            each = math.prod(memory.form(structs, (1,))[1])
            if any(math.prod(shape) * each != array.size for shape in shapes):
                raise ArgumentError(
                    self._say(f"has the dtype {array.dtype}, whose fields are not the struct's size")
                )
            shapes = {memory.leading_axes(array.shape, array.size // each)}
        left = [name for name in array.dtype.names or () if name not in wanted and not is_padding(name)]
        if left := [
            name for name in left if array.dtype[name].base.type != np.void or array.dtype[name].base.names
        ]:
            self.warn(
                self._say(f"has fields that the shader lacks, which are left out: {', '.join(left[:20])}")
            )
        return Numbers(shapes.pop() if shapes else (), fields)

    def _components(self, type_: Reflected, array: NDArray[Any]) -> NDArray[Any] | Numbers:
        """Fields such as x, y and z, as the numbers of a vector."""
        names = [name for name in array.dtype.names or () if not is_padding(name)]
        scalars = {array.dtype[name].base for name in names}
        if len(scalars) != 1 or scalars.pop().kind == "V":
            raise ArgumentError(
                self._say(f"has the dtype {array.dtype}, but {type_['name']!r} has no fields")
            )
        if set(names) <= set("xyzw") and names != list("xyzw"[: len(names)]):
            raise ArgumentError(
                self._say(f"has the fields {', '.join(names)}, but a vector's order is x, y, z, w")
            )
        return self.whole(type_, recfunctions.structured_to_unstructured(array[names], copy=True))
