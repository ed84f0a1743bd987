"""What a kernel's shader declares."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from .._display import safe


@dataclass(frozen=True)
class ShaderType:
    """A shader's type, and its layout in memory.

    Attributes:
        kind: "scalar", "vector", "matrix", "array" or "structure".
        name: The type's name, as WGSL writes it.
        scalar: The type of its numbers, such as "f32", or None if that does not apply.
        size_bytes: Its size. For an array whose length is set by its buffer, this counts one element.
        align_bytes: A value of this type must start at a multiple of this.
        element: A vector's scalar, a matrix's column or an array's element. Other kinds have None.
        count: How many of `element` it has. It is None for an array whose length is set by its buffer.
        stride_bytes: The distance from one element to the next, including padding.
        members: The fields of a struct.
    """

    kind: str
    name: str
    scalar: str | None
    size_bytes: int
    align_bytes: int
    element: ShaderType | None
    count: int | None
    stride_bytes: int | None
    members: tuple[ShaderMember, ...]

    def __repr__(self) -> str:
        """Only its name and size: the types inside it may be a great many."""
        return f"<gpulane.ShaderType {safe(self.name)}, {self.size_bytes} bytes>"

    def __str__(self) -> str:
        """Its name, and under it each member of the struct that it is or holds."""
        inner = self
        while inner.kind == "array" and inner.element:
            inner = inner.element
        return "\n".join([safe(self.name), *(f"  {member}" for member in inner.members)])


@dataclass(frozen=True)
class ShaderMember:
    """A field of a struct.

    Attributes:
        name: The field's name.
        offset_bytes: Where it starts within the struct.
        type: Its type and layout.
    """

    name: str
    offset_bytes: int
    type: ShaderType

    def __str__(self) -> str:
        return safe(f"{self.name}: {self.type.name}, at byte {self.offset_bytes}")


@dataclass(frozen=True)
class Binding:
    """One argument of a kernel.

    Attributes:
        name: Its name in the shader, or None in SPIR-V that has no names.
        group: Its `@group`, or None for immediate data.
        binding: Its `@binding`, or None for immediate data.
        space: "storage", "uniform" or "immediate".
        access: "read" or "read_write".
        type: Its type and layout, or None if that is unknown.
        used: Whether the entry point uses it. If not, a dispatch may leave it out.
        aliases: The other variables that a SPIR-V module declares on the same binding. You may use the name
            and the layout of any of them.
    """

    name: str | None
    group: int | None
    binding: int | None
    space: str
    access: str
    type: ShaderType | None
    used: bool
    aliases: tuple[Binding, ...] = ()

    def __str__(self) -> str:
        """As WGSL would declare it."""
        place = "" if self.group is None else f"@group({self.group}) @binding({self.binding}) "
        space = f"storage, {self.access}" if self.space == "storage" else self.space
        declared = f"{place}var<{space}> {safe(self.name or '_')}"
        return f"{declared}: {self.type}" if self.type else f"{declared} (unused)"


@dataclass(frozen=True)
class Override:
    """A constant that `Device.kernel` can set.

    Attributes:
        name: Its name in the shader, or None in SPIR-V that has no names.
        id: Its numeric id, or None if the shader gives it none.
        type: Its scalar type, such as "u32".
    """

    name: str | None
    id: int | None
    type: str


def bindings_of(signature: dict[str, Any]) -> tuple[Binding, ...]:
    """Every binding of the core's description, by group and binding, and then the immediate data."""
    known: dict[int, ShaderType] = {}  # structs may share a type exponentially often

    def convert(row: dict[str, Any]) -> ShaderType:
        if id(row) not in known:
            element = row["element"] and convert(row["element"])
            members = tuple(ShaderMember(m["name"], m["offset"], convert(m["type"])) for m in row["members"])
            sizes = row["size"], row["align"], element, row["count"] or None, row["stride"] or None
            known[id(row)] = ShaderType(row["kind"], row["name"], row["scalar"], *sizes, members)
        return known[id(row)]

    def binding(row: dict[str, Any], used: bool) -> Binding:
        group, number = (None, None) if row["space"] == "immediate" else (row["group"], row["binding"])
        access = "read_write" if row["writable"] else "read"
        return Binding(
            row["name"] or None,
            group,
            number,
            row["space"],
            access,
            row["type"] and convert(row["type"]),
            used,
            tuple(binding(alias, used) for alias in row["aliases"]),
        )

    rows = [binding(row, True) for row in [*signature["bindings"], signature["immediate"]] if row]
    rows += [binding(row, False) for row in signature["unused"]]
    return tuple(sorted(rows, key=lambda one: (one.group is None, one.group or 0, one.binding or 0)))
