"""From `name=value` words to a dispatch's arguments and size, by what reflection says of each binding."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from .._compute import packing
from .._compute import shader_memory as memory
from .._compute.shader_memory import Names, Reflected, Shape
from .._errors import ArgumentError
from . import _binding_names as names
from ._argument_values import Archive, File, parse_value
from ._binding_contents import Given, contents


@dataclass(frozen=True)
class Argument:
    """One binding's contents, ready to upload."""

    name: str
    binding: Reflected
    array: NDArray[Any]
    # The shape of the runtime-sized array; None where `array` is the user's file as it stood.
    elements: Shape | None
    files: tuple[str, ...]

    @property
    def key(self) -> str | tuple[int, int]:
        """What a dispatch calls the binding."""
        if self.binding["space"] == "immediate":
            return self.binding["name"] or self.name
        return (
            self.name
            if self.name == self.binding["name"]
            else (self.binding["group"], self.binding["binding"])
        )

    @property
    def length(self) -> int | None:
        """The number of elements, if the binding is a storage array."""
        type_ = self.binding["type"]
        if tail := memory.runtime_array(type_):
            return max(0, (self.array.nbytes - tail[0]) // tail[1])
        while len(type_["members"]) == 1:
            type_ = type_["members"][0]["type"]
        return type_["count"] if type_["kind"] == "array" and self.binding["space"] == "storage" else None

    def result(self, contents: NDArray[Any]) -> NDArray[Any]:
        """What was read back from the buffer, in the form in which the user gave it."""
        if self.elements is None:
            return contents
        type_ = self.binding["type"]
        return memory.select(memory.to_array(type_, self.elements, contents), memory.wrapper_path(type_))

    def value(self) -> Any:
        """The contents as Python values, which is how an immediate is given."""
        return memory.to_value(memory.to_array(self.binding["type"], (), self.array))


def parse_arguments(
    signatures: Sequence[Reflected], words: Sequence[str], *, cast: bool, max_bytes: int
) -> list[Argument]:
    """An Argument for each binding that the entry points use. `cast` lets a file's dtype be converted."""
    bindings = {name: one for signature in signatures for name, one in names.used_by(signature).items()}
    usage = " ".join(names.examples(name, one, memory.fields(one["type"])) for name, one in bindings.items())
    usage = f"The shader takes: {usage or 'no arguments'}"
    unused = names.by_name([binding for signature in signatures for binding in signature["unused"]])
    overrides = {constant["name"] for signature in signatures for constant in signature["overrides"]}
    given: dict[str, list[Given]] = {name: [] for name in bindings}
    for word in words:
        target, equals, _ = word.partition("=")
        if not equals:
            raise ArgumentError(f"The argument {word} must have the form NAME=VALUE. {usage}")
        found = names.resolve(target, bindings)
        if not found and target in overrides:
            raise ArgumentError(f"{target} is an override constant. Set it with: --constant {word}")
        if not (found or names.resolve(target, unused) or (found := names.resolve_member(target, bindings))):
            raise ArgumentError(f"{word}: the shader has no binding named {target.split('.')[0]}. {usage}")
        for name, path in found:
            given[name] += _given(word, name, bindings[name]["type"], path, max_bytes)
    if missing := [name for name in bindings if not given[name]]:
        raise ArgumentError(f"Nothing was given for {', '.join(missing)}. {usage}")
    arguments = []
    for name, binding in bindings.items():
        if isinstance(file := given[name][0].value, File) and not given[name][0].path:
            binding = packing.fitted(binding, file.array, cast=cast)
        array, elements = contents(name, binding, given[name], cast=cast, max_bytes=max_bytes)
        files = tuple(one.value.path for one in given[name] if isinstance(one.value, File))
        arguments.append(Argument(name, binding, array, elements, files))
    return arguments


def _given(word: str, name: str, type_: Reflected, path: Names, max_bytes: int) -> list[Given]:
    """What a word sets. An .npz file may hold each member of a struct as an array of its own."""
    inner, members = path, list[str]()
    if any(field.path[: len(path)] == path for field in memory.fields(type_)):
        inner += memory.wrapper_path(memory.part(type_, path))
        members += memory.members(memory.below_arrays(memory.part(type_, inner)))
    keys = [".".join((name, *path)), *path[-1:]]
    value = parse_value(word, word.partition("=")[2], names=keys, members=members, max_bytes=max_bytes)
    if isinstance(value, Archive):
        return [Given(f"{word}:{member}", (*inner, member), file) for member, file in value.members.items()]
    return [Given(word, path, value)]


def find(target: str, arguments: Sequence[Argument]) -> Argument | None:
    """The one argument that `target` means, by its name or by its place."""
    bindings: Mapping[str, Reflected] = {one.name: one.binding for one in arguments}
    found = [name for name, path in names.resolve(target, bindings) if not path]
    return next(one for one in arguments if one.name == found[0]) if len(found) == 1 else None


def used_by(signature: Reflected, arguments: Sequence[Argument]) -> list[Argument]:
    used = names.used_by(signature)
    return [one for one in arguments if one.name in used]


def default_threads(signature: Reflected, arguments: Sequence[Argument]) -> tuple[int, str]:
    """A thread for each element of the longest array, and where that number came from."""
    x, y, z = signature["workgroup_size"]
    if y * z > 1:
        example = "WIDTH,HEIGHT" + (",DEPTH" if z > 1 else "")
        raise ArgumentError(
            f"The workgroup of {signature['entry']} is {x}x{y}x{z}, and its arrays do not say how "
            f"threads map to them. Add --threads {example} or --workgroups {example}"
        )
    lengths = [(one.length, one.name) for one in arguments if one.length is not None]
    if not lengths:
        return x, "one workgroup"
    length, name = max(lengths, key=lambda pair: pair[0])
    return length, f"the length of {name}"
