"""What the command line calls bindings and their fields.

In SPIR-V a name is only a hint: it may be stripped, or hold any text, dots included. So every binding can
also be called by its place, as GROUP:BINDING or `push_constants`.
"""

import math
import re
from collections.abc import Mapping, Sequence

from .._compute import packing
from .._compute import shader_memory as memory
from .._compute.shader_memory import Field, Names, Reflected

_PUSH_CONSTANTS = "push_constants"


def place_of(binding: Reflected) -> str:
    return _PUSH_CONSTANTS if binding["space"] == "immediate" else f"{binding['group']}:{binding['binding']}"


def by_name(bindings: Sequence[Reflected]) -> dict[str, Reflected]:
    """Each binding under its own name, or under its place if it has none that can be typed as NAME=VALUE."""
    places = {place_of(binding) for binding in bindings if not binding["name"]}

    def name_of(binding: Reflected) -> str:
        name: str = binding["name"]
        typeable = name.isprintable() and re.fullmatch(r"(?!-|\d+:\d+$)[^=\s]+", name)
        return name if typeable and name not in places else place_of(binding)

    return {name_of(binding): binding for binding in bindings}


def as_called(signature: Reflected, words: Sequence[str]) -> Reflected:
    """The signature with each binding replaced by the alias, if any, that the NAME=VALUE words call it by."""
    called = {re.split("[.=]", word)[0] for word in words}
    return {**signature, "bindings": [packing.called(binding, called) for binding in signature["bindings"]]}


def used_by(signature: Reflected) -> dict[str, Reflected]:
    return by_name([*signature["bindings"], *filter(None, [signature["immediate"]])])


def resolve(target: str, bindings: Mapping[str, Reflected]) -> list[tuple[str, Names]]:
    """The name of the binding and the path of the field that the text before an `=` means.

    There are several only for a place that entry points give different names.
    """
    for spellings in ({name: name for name in bindings}, {n: place_of(b) for n, b in bindings.items()}):
        found = {name: text for name, text in spellings.items() if f"{target}.".startswith(f"{text}.")}
        if found:
            longest = max(found.values(), key=len)
            rest = target[len(longest) :]
            return [(name, _path(bindings[name]["type"], rest)) for name in found if found[name] == longest]
    return []


def resolve_member(target: str, bindings: Mapping[str, Reflected]) -> list[tuple[str, Names]]:
    """As `resolve`, for a block's member by itself, as GLSL and Slang let a shader write it."""
    found = [
        (name, _path(binding["type"], f".{target}"))
        for name, binding in bindings.items()
        if target.partition(".")[0] in memory.members(binding["type"])
    ]
    return found if len(found) == 1 else []


def _path(type_: Reflected | None, rest: str) -> Names:
    """`rest` is empty, or a dot and the members' names."""
    if not rest or type_ is None:
        return ()
    if rest == ".member0" and not memory.below_arrays(type_)["members"]:
        return ()  # a stripped block of one member, which reflection has replaced by that member
    paths = (field.path[:n] for field in memory.fields(type_) for n in range(1, len(field.path) + 1))
    return next((path for path in paths if ".".join(path) == rest[1:]), tuple(rest[1:].split(".")))


def example(name: str, binding: Reflected, field: Field) -> str:
    """A word that would give `field` a value."""
    wrapped = field.path == memory.wrapper_path(binding["type"]) and field.runtime_axes
    target = name if wrapped else ".".join((name, *field.path))
    if field.runtime_axes:
        return f"{target}=zeros:LENGTH" if binding["writable"] else f"{target}=FILE.npy"
    if binding["writable"]:
        return f"{target}=zeros"
    count = math.prod(field.shape)
    return f"{target}={'NUMBER' if count == 1 else ','.join('XYZW'[:count]) if count <= 4 else 'FILE.npy'}"


def examples(name: str, binding: Reflected, fields: Sequence[Field]) -> str:
    """Words that would give values to all of `fields`."""
    if (
        len(fields) > 1
        and fields == memory.fields(binding["type"])
        and (binding["writable"] or fields[0].runtime_axes)
    ):
        return example(name, binding, Field((), fields[0].dtype, 0, (), (), fields[-1].runtime_axes))
    return " ".join(example(name, binding, field) for field in fields[:20])
