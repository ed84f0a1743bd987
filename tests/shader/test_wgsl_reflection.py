"""What reflection finds in WGSL. The expected layouts are those of the WGSL specification."""

import pytest
from _gpulane_testing import reflect_wgsl

import gpulane

X = "@group(0) @binding(0) var<storage, read_write> x: array<u32>;\n"


def main(body=""):
    return f"\n@compute @workgroup_size(1) fn main() {{ {body} }}\n"


def type_of(spelling, declarations=""):
    source = f"{declarations} @group(0) @binding(0) var<storage, read_write> v: {spelling};{main('_ = &v;')}"
    return reflect_wgsl(source)["bindings"][0]["type"]


def names(bindings):
    return [binding["name"] for binding in bindings]


@pytest.mark.parametrize(
    ("spelling", "align", "size"),
    [
        ("f32", 4, 4),
        ("f16", 2, 2),
        ("atomic<i32>", 4, 4),
        ("vec2u", 8, 8),
        ("vec2h", 4, 4),
        ("vec3<f32>", 16, 12),
        ("vec3h", 8, 6),
        ("vec4i", 16, 16),
        ("mat2x2f", 8, 16),
        ("mat3x2<f16>", 4, 12),
        ("mat2x3f", 16, 32),
        ("mat3x3f", 16, 48),
        ("mat4x3h", 8, 32),
        ("mat4x4<f32,>", 16, 64),
        ("array<vec3f, 3>", 16, 48),
        ("array<array<f16, 3>, 5,>", 2, 30),
        ("array<vec2<u32>,1<<2>", 8, 32),
        ("array < atomic < u32 > , (8 >> 1) >", 4, 16),
    ],
)
def test_alignment_and_size(spelling, align, size):
    found = type_of(spelling)
    assert (found["align"], found["size"]) == (align, size)


def test_nested_structs_with_attributes():
    found = type_of(
        "Outer",
        """
        struct Outer { a: vec2f, b: vec3f, c: f32, d: f32, @align(WIDE) e: Inner, f: Triple,
                       g: array<Inner, 3>, @size(2 * WIDE) h: i32, tail: array<vec2u>, }
        struct Inner { u: f32, v: f32, w: vec2f, @size(16) x: f32 };
        alias Triple = vec3<Real>; alias Real = f32; const WIDE = 16;
        """,
    )
    offsets = {member["name"]: member["offset"] for member in found["members"]}
    assert offsets == {"a": 0, "b": 16, "c": 28, "d": 32, "e": 48, "f": 80, "g": 96, "h": 192, "tail": 224}
    tail = found["members"][-1]["type"]
    assert (tail["name"], tail["count"], tail["stride"]) == ("array<vec2<u32>>", 0, 8)


def test_a_module_may_hide_predeclared_names():
    found = type_of("vec3f", "struct vec3f { f32: u32, min: array<i32, max> } const max = 2;")
    assert (found["kind"], found["size"]) == ("structure", 12)


def test_bindings_are_sorted_with_their_space_and_access():
    found = reflect_wgsl(
        """
        enable f16; requires readonly_and_readwrite_storage_textures; diagnostic(off, derivative_uniformity);
        const_assert 1 < 2; const G = 1u;
        @binding(7u) @group(G + 1) var<storage, read_write,> c: f16;
        @group(0) @binding(0x10,) var<uniform> b: vec4f;
        @group(0) @binding(3) var<storage> a: array<f32>;
        @group(1) @binding(0) var<storage, read> idle: array<f32>;
        var<immediate> now: vec2u; var<private> mine = 3;
        """
        + main("c = f16(a[now.x] + b[mine]);")
    )
    assert [(b["name"], b["group"], b["binding"], b["space"], b["writable"]) for b in found["bindings"]] == [
        ("a", 0, 3, "storage", False),
        ("b", 0, 16, "uniform", False),
        ("c", 2, 7, "storage", True),
    ]
    assert names(found["unused"]) == ["idle"]
    assert found["immediate"]["type"]["size"] == 8


@pytest.mark.parametrize(
    ("code", "used"),
    [
        (main("_ = &x;"), True),
        (main("if false { x[0] = 1; }"), True),
        (main("f();") + "fn f() { g(); } fn g() { x[0]++; }", True),
        (main("let x = x[0];"), True),
        (main("{ let x = 1; } x[0] = 1;"), True),
        (main("for (var x = 0; x < 1; x++) { { } } x[0] = 1;"), True),
        (main("loop { continuing { break if x[0] > 1; } }"), True),
        (main("switch 1 { case 1: { let x = 1; } default: { x[0] = 1; } }"), True),
        (main("f(1); x[0] = 1;") + "fn f(x: u32) {}", True),
        (main("let a = 1.+f32(x[0]);"), True),
        (main() + "fn f() { x[0] = 1; }", False),
        (main("/* x[0] /* nested */ x[0] */ // x[0]\n"), False),
        (main("var v = vec2u(); v.x = v. x;"), False),
        (main("var<function> x: array<u32, 2>; x[0] = 1;"), False),
        (main("const x = 1; let y = x;"), False),
        (main("for (var x = 0; x < 1; x++) { { } let y = x; }"), False),
        (main("loop { let x = 1; continuing { break if x > 0; } }"), False),
        (main("_ = f(1);") + "@must_use fn f(x: u32) -> u32 { return x; }", False),
        (main("let s = S(1); _ = s.x;") + "struct S { x: u32 }", False),
        (main("let f = 1; _ = f;") + "fn f() { x[0] = 1; }", False),
        (main("let x1 = 1; let _x = 0x1; let xé = 2;"), False),
    ],
)
def test_static_use_follows_scopes(code, used):
    found = reflect_wgsl(X + code)
    assert (names(found["bindings"]), names(found["unused"])) == ((["x"], []) if used else ([], ["x"]))


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r", "\v", "\f", "\x85", "\u2028", "\u2029"])
def test_every_line_break_ends_a_comment_and_counts_a_line(ending):
    start = f"\ufeff// é{ending}"
    assert names(reflect_wgsl(start + X + main("x[0] = 1;"))["bindings"]) == ["x"]
    with pytest.raises(gpulane.CompileError, match="Line 2, column 9"):
        reflect_wgsl(start + "/* é */ oops")


def test_names_may_be_in_any_script():
    source = "@group(0) @binding(0) var<uniform> 入力: f32; @compute @workgroup_size(1) fn Δ() { _ = 入力; }"
    found = reflect_wgsl(source)
    assert (found["entry"], names(found["bindings"])) == ("Δ", ["入力"])


SEVERAL = """
@group(0) @binding(0) var<storage, read_write> floats: array<f32>;
@group(0) @binding(0) var<storage, read_write> words: array<u32>;
@group(0) @binding(1) var picture: Picture; alias Picture = texture_2d<f32>;
var<workgroup> tile: array<vec3f, 2 * width>; var<workgroup> flag: bool;
override width: u32;
@compute @workgroup_size(width, 2) fn first() { floats[0] = tile[0].x; flag = true; }
@workgroup_size(2, 3, 4,) @compute fn second(@builtin(global_invocation_id) id: vec3u) { words[id.x] = 1; }
@compute @workgroup_size(1) fn third() { _ = picture; }
@fragment fn shade() -> @location(0) vec4f { return textureLoad(picture, vec2(0), 0); }
"""


def test_each_entry_point_has_its_own_interface():
    first, second = reflect_wgsl(SEVERAL, "first", {"width": 5}), reflect_wgsl(SEVERAL, "second")
    assert first["entries"] == ["first", "second", "third"]
    assert (names(first["bindings"]), names(second["bindings"])) == (["floats"], ["words"])
    assert (first["workgroup_size"], second["workgroup_size"]) == ((5, 2, 1), (2, 3, 4))
    assert (first["workgroup_memory_bytes"], second["workgroup_memory_bytes"]) == (176, 0)


@pytest.mark.parametrize(
    ("entry", "constants", "error", "message"),
    [
        (None, {}, gpulane.ArgumentError, "'first', 'second', 'third'"),
        ("shade", {}, gpulane.ArgumentError, "no compute entry point 'shade'"),
        ("third", {}, gpulane.UnsupportedError, "Textures and samplers are out of scope"),
        ("first", {}, gpulane.ArgumentError, "'width' has no default"),
        ("first", {"height": 1}, gpulane.ArgumentError, "'height'. It has: 'width'"),
        ("first", {"width": -1}, gpulane.ArgumentError, "whole numbers from 0 to 4294967295"),
        ("first", {"width": 1.5}, gpulane.ArgumentError, "whole numbers"),
        ("first", {"width": float("nan")}, gpulane.ArgumentError, "whole numbers"),
        ("first", {"width": 0}, gpulane.CompileError, "must be from 1"),
    ],
)
def test_a_wrong_choice_is_named(entry, constants, error, message):
    with pytest.raises(error, match=message):
        reflect_wgsl(SEVERAL, entry, constants)


def test_overrides_take_their_types_ids_and_values():
    source = """
        @id(ID) override a = 2; const ID = 40 + 2; override b = a * 3; override c = 1.5; override d = a > 1;
        override e: f16; override f = 1u << 3; override g = sqrt(c); override h = 6 / (a - 2);
        @compute @workgroup_size(a, b, select(1, 7, d)) fn main() {}
    """
    found = reflect_wgsl(source)
    assert [o["type"] for o in found["overrides"]] == [
        "i32",
        "i32",
        "f32",
        "bool",
        "f16",
        "u32",
        "f32",
        "i32",
    ]
    assert (found["overrides"][0]["id"], found["workgroup_size"]) == (42, (2, 6, 7))
    assert reflect_wgsl(source, None, {"42": 1})["workgroup_size"] == (1, 3, 1)
    assert reflect_wgsl(source, None, {"a": 1, "b": 9, "d": 1})["workgroup_size"] == (1, 9, 7)
    with pytest.raises(gpulane.ArgumentError, match="given twice"):
        reflect_wgsl(source, None, {"42": 1, "a": 1})


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("", "no compute entry point"),
        ("/* /* */" + main(), "never ends"),
        ("fn f() {" + main(), "never closed"),
        ("@compute fn main() {}", "needs @workgroup_size"),
        (X + X + main(), "declared twice"),
        (X + X.replace(" x:", " y:") + main("x[0] = y[0];"), "both 'x' and 'y'"),
        (X.replace("@group(0)", "") + main(), "needs @group"),
        (X.replace("<storage, read_write>", "") + main("x[0] = 1;"), "needs an address space"),
        (X.replace("u32", "S") + "struct S { s: S }" + main("_ = &x;"), "depends on itself"),
        (X.replace("u32", "u32, N") + "const N = M; const M = N;" + main("_ = &x;"), "depends on itself"),
        (X.replace("u32", "u32, " + "(" * 100_000) + main("_ = &x;"), "nested too deeply"),
        (X.replace("u32", "array<u32, 1 << 30>, 1 << 30") + main("_ = &x;"), "too large"),
    ],
    ids=lambda value: value[:30],
)
def test_text_that_cannot_be_followed(source, message):
    with pytest.raises(gpulane.CompileError, match=message):
        reflect_wgsl(source)


def test_source_above_16_mib_is_refused():
    with pytest.raises(gpulane.ArgumentError, match="16 MiB"):
        reflect_wgsl(main().ljust((16 << 20) + 1))


def test_a_long_chain_of_constants_needs_no_stack():
    chain = "".join(f"const c{i} = c{i + 1} + 1;" for i in range(20_000)) + "const c20000 = 0;"
    assert type_of("array<u32, c0>", chain)["count"] == 20_000
