"""Random shader types, and where their numbers lie."""

import itertools

from hypothesis import strategies as st

SCALARS = st.sampled_from(["f32", "u32", "i32"])
LEAVES = st.one_of(
    st.tuples(st.just("scalar"), SCALARS),
    st.tuples(st.just("vector"), SCALARS, st.integers(2, 4)),
    st.tuples(st.just("matrix"), st.integers(2, 4), st.integers(2, 4)),
)
ATTRIBUTES = st.sampled_from(["", "", "@align(64) "])


def structs(members):
    return st.tuples(st.just("struct"), st.lists(st.tuples(ATTRIBUTES, members), min_size=1, max_size=4))


ANY_TYPES = st.recursive(
    LEAVES, lambda t: st.tuples(st.just("array"), t, st.integers(1, 3)) | structs(t), max_leaves=4
)
TYPES = structs(ANY_TYPES)


class Module:
    """Spells a type in WGSL, and gives it a value whose numbers count up from 1."""

    def __init__(self):
        self.structs, self.leaves = [], []

    def spell(self, node):
        match node:
            case ("scalar", scalar):
                return scalar
            case ("vector", scalar, size):
                return f"vec{size}<{scalar}>"
            case ("matrix", columns, rows):
                return f"mat{columns}x{rows}<f32>"
            case ("array", element, count):
                return f"array<{self.spell(element)}, {count}>"
        fields = ", ".join(f"{note}m{i}: {self.spell(member)}" for i, (note, member) in enumerate(node[1]))
        self.structs.append(f"struct S{len(self.structs)} {{ {fields} }}")
        return f"S{len(self.structs) - 1}"

    def value(self, node, path):
        match node:
            case ("scalar", _):
                self.leaves.append(path)
                return len(self.leaves)
            case ("vector", scalar, count):
                element = ("scalar", scalar)
            case ("matrix", count, rows):
                element = ("vector", "f32", rows)
            case ("array", element, count):
                pass
            case ("struct", members):
                return {f"m{i}": self.value(member, f"{path}.m{i}") for i, (_, member) in enumerate(members)}
        return [self.value(element, f"{path}[{i}]") for i in range(count)]


def places(reflected, offset=0):
    """The offset and the type of each number."""
    if reflected.kind == "scalar":
        return [(offset, reflected.scalar)]
    parts = [(member.type, member.offset_bytes) for member in reflected.members]
    parts = parts or [(reflected.element, i * reflected.stride_bytes) for i in range(reflected.count)]
    return list(itertools.chain.from_iterable(places(part, offset + at) for part, at in parts))
