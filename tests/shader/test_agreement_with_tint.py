"""Reflection against Tint itself, on seeded random types and expressions."""

import random

import pytest
from _gpulane_testing import reflect_spirv, reflect_wgsl

import gpulane

MAIN = "@compute @workgroup_size(1) fn main() {{ {} }}"
CONSTANTS = """
const A = 7; const U = 12u; const F = 2.5; const V = vec3(3, 5, 9); const T = array(4, 8, 16);
struct P { n: i32, v: vec2u } const S = P(6, vec2(1, 2)); const M = mat2x2(1, 2, 3, 4); alias Int = i32;
"""
SIGNED = ["A", "-3", "0x1F", "11i", "V.z", "V.gr[1]", "T[2]", "S.n", "Int()", "i32(M[1].x)", "i32(0x1.8p3)"]
FORMS = [
    *(f"({{}} {op} {{}})" for op in "+-*/%&|^"),
    *("({} + {} * {} - {})", "(-({}))", "(~{})", "({} >> 1)", "({} << 2u)", "abs({})", "sign({})"),
    *("min({}, {})", "max({}, {})", "clamp({}, 2, 20)", "select({}, {}, {} < {} || A == 8)"),
    *("dot(vec2({}, {}), V.xy)", "(V * {} + 1).y", "array({}, {})[S.v.x]", "i32(u32(i32({})) % U)"),
    *("countOneBits({})", "firstLeadingBit({})", "firstTrailingBit({})", "countTrailingZeros({})"),
    *("extractBits({}, 1, 3)", "insertBits({}, {}, 2, 2)", "reverseBits({})", "bitcast<i32>(f32({}))"),
    *("i32(ceil(f32({}) / F))", "i32(round(f32({}) * .5))", "i32(floor(sqrt(abs(f32({})) + 0.5)))"),
    *("i32(pow(2., 3) + 1e1)", "i32(log2(64f))", "i32(all(V > vec3({})))", "i32(!bool({}))"),
]


def expression(rng, depth):
    if not depth:
        return rng.choice(SIGNED)
    form = rng.choice(FORMS)
    return form.format(*(expression(rng, rng.randrange(depth)) for _ in range(form.count("{}"))))


def test_constant_expressions_have_tints_values(dev):
    rng, checks = random.Random(1), []
    while len(checks) < 600:
        # As a size, a value is seen in two halves, each from 1 up.
        text = f"u32(i32({expression(rng, 3)}))"
        source = (
            f"{CONSTANTS} @compute @workgroup_size(({text} >> 16) + 1, ({text} & 0xffff) + 1) fn main() {{}}"
        )
        try:
            high, low, _ = reflect_wgsl(source)["workgroup_size"]
        except gpulane.CompileError as error:
            assert "by zero" in str(error) or "overflows" in str(error), text
            continue
        checks.append(f"const_assert {text} == {(high - 1) << 16 | low - 1}u;")
    dev.kernel("\n".join([CONSTANTS, *checks, MAIN.format("")]))


def random_type(rng, scalars, structs, depth):
    scalar = rng.choice(scalars)
    kind = rng.randrange(5 if depth else 3)
    if kind == 0:
        return scalar
    if kind == 1:
        return f"vec{rng.randint(2, 4)}<{scalar}>"
    if kind == 2:
        return f"mat{rng.randint(2, 4)}x{rng.randint(2, 4)}<{scalar if scalar[0] == 'f' else 'f32'}>"
    if kind == 3:
        return f"array<{random_type(rng, scalars, structs, depth - 1)}, {rng.randint(1, 3)}>"
    members = []
    for i in range(rng.randint(1, 4)):
        inner = random_type(rng, scalars, structs, depth - 1)
        attribute = rng.choice(["", "", "@align(64)", "@size(68)" if inner[0] in "fiuvm" else ""])
        members.append(f"{attribute} m{i}: {inner}")
    structs.append(f"struct S{len(structs)} {{ {', '.join(members)} }}")
    return f"S{len(structs) - 1}"


def layout(of):
    members = [(member["offset"], layout(member["type"])) for member in of["members"]]
    return (
        of["kind"],
        of["scalar"],
        of["count"],
        of["stride"],
        of["element"] and layout(of["element"]),
        members,
    )


def test_layouts_are_those_of_tints_output(dev):
    if dev.adapter.backend != "vulkan" or dev.engine == "metal":
        pytest.skip("it reads Tint's SPIR-V")
    rng, structs = random.Random(2), []
    scalars = ["f32", "i32", "u32", *(["f16"] if "shader-f16" in dev.features else [])]
    members = ", ".join(f"m{i}: {random_type(rng, scalars, structs, 3)}" for i in range(150))
    source = "\n".join(
        [
            "enable f16;" if "f16" in scalars else "",
            *structs,
            f"struct All {{ first: u32, {members}, tail: array<vec3f> }}",
            "@group(0) @binding(0) var<storage, read_write> v: All;",
            MAIN.format("v.first = 1;"),
        ]
    )
    (ours,), (tints,) = (
        reflect_wgsl(source)["bindings"],
        reflect_spirv(dev.kernel(source).native_code())["bindings"],
    )
    assert layout(ours["type"]) == layout(tints["type"])
