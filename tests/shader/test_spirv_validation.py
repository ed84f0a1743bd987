"""Callers' SPIR-V is validated before a driver sees it, in every version."""

import random
import sys

import numpy as np
import pytest

import gpulane
from support import compile_glsl

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="SPIR-V needs the Vulkan engine"),
    pytest.mark.parametrize("engine", ["vulkan"], indirect=True),
]

TARGETS = ["vulkan1.0", "vulkan1.1", "spirv1.4", "vulkan1.2", "vulkan1.3"]
HEAD = "#version 450\n{}\nlayout(local_size_x = 4) in; layout(binding = 0) buffer Y {{ uint y[]; }};\n"
GENERAL = """#version 450
layout(local_size_x_id = 0, local_size_x = 4) in;
layout(constant_id = 1) const uint COUNT = 3;
struct Pair { uint a; uvec2 b; };
layout(binding = 0) buffer Y { uint y[]; };
layout(binding = 1) buffer Pairs { Pair pairs[]; };
shared uint tile[4];
const uint TABLE[4] = {1, 2, 3, 4};
uint pick(Pair p, bool first) { return first ? p.a : p.b.y; }
void main() {
  uint i = gl_LocalInvocationIndex, local[COUNT];
  Pair p = pairs[0], q = Pair(1, uvec2(2));
  for (uint k = 0; k < COUNT; k++) local[k] = TABLE[i] * k;
  tile[i] = local[2] + pick(i > 9 ? q : p, i == 0);
  barrier();
  switch (i) {
    case 0: atomicAdd(y[0], tile[3]); break;
    default: y[i] = uint(sqrt(float(tile[3 - i] * tile[3 - i])) + .5);
  }
}
"""


def shader(body, declarations="", *extensions):
    return HEAD.format("\n".join(f"#extension GL_{name} : require" for name in extensions)) + (
        f"{declarations}\nvoid main() {{ uint i = gl_LocalInvocationIndex; {body} }}"
    )


def run(dev, code, **arguments):
    y = dev.zeros(4, np.uint32)
    dev.run(dev.kernel(code, language="spirv"), {"y": y, **arguments}, workgroups=1)
    return y.read().tolist()


def instructions(words):
    """The offset and the opcode of each."""
    at = 5
    while at < len(words):
        yield at, words[at] & 0xFFFF
        at += int(words[at] >> 16)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("flags", [(), ("-gVS",), ("-Os",)], ids=["plain", "debug", "optimized"])
def test_each_version_runs(dev, target, flags):
    code = compile_glsl(GENERAL, *flags, target=target)
    assert run(dev, code, pairs=dev.zeros(16, np.uint8)) == [8, 6, 4, 2]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (shader("y[i] = subgroupBroadcast(i, y[0] + 2);", "", "KHR_shader_subgroup_ballot"), [2] * 4),
        (
            shader(
                "atomicStore(y[i], i, gl_ScopeDevice, 0, 0);",
                "#pragma use_vulkan_memory_model",
                "KHR_memory_scope_semantics",
            ),
            [0, 1, 2, 3],
        ),
        (shader("y[i] = dotPacked4x8EXT(0x0102u, i);", "", "EXT_integer_dot_product"), [0, 2, 4, 6]),
        (
            shader(
                "y[nonuniformEXT(i)] = s;",
                "shared uint s = {};",
                "EXT_null_initializer",
                "EXT_nonuniform_qualifier",
            ),
            [0] * 4,
        ),
    ],
    ids=["broadcast from any lane", "memory model", "dot product", "zeroed workgroup memory"],
)
def test_what_later_versions_added(dev, source, expected):
    assert run(dev, compile_glsl(source, target="vulkan1.3")) == expected


def test_scalar_layout_and_bytes(dev):
    block = "layout(binding = 1, scalar) buffer X { uint8_t head; uvec3 v[]; } x;"
    source = shader(
        "y[i] = x.v[i].z + uint(x.head);", block, "EXT_scalar_block_layout", "EXT_shader_8bit_storage"
    )
    x = dev.upload(np.arange(13, dtype=np.uint32).view(np.uint8))
    assert run(dev, compile_glsl(source, target="vulkan1.2"), x=x) == [3, 6, 9, 12]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("opcode", "operand", "value", "message"),
    [
        (132, 3, 1 << 20, "not been defined"),
        (249, 1, 1, "OpBranch"),
        (62, 1, 1, "not valid"),
        (72, 4, 2, "misaligned"),
    ],
    ids=["an unknown id", "a branch to no label", "a store to no pointer", "a member at an odd offset"],
)
def test_an_invalid_module_is_refused(dev, target, opcode, operand, value, message):
    words = np.frombuffer(compile_glsl(GENERAL, target=target), np.uint32).copy()
    words[next(at for at, op in instructions(words) if op == opcode) + operand] = value
    with pytest.raises(gpulane.CompileError, match=message):
        dev.kernel(words.tobytes(), language="spirv")


def test_an_input_that_is_no_built_in_is_refused(dev):
    """The validator accepts it, and lavapipe crashes."""
    words = np.frombuffer(compile_glsl(shader("y[0] = i;")), np.uint32).copy()
    built_in = next(
        at for at, op in instructions(words) if op == 71 and tuple(words[at + 2 : at + 4]) == (11, 29)
    )
    words[built_in + 2] = 30  # Location
    with pytest.raises(gpulane.CompileError, match="not a built-in"):
        dev.kernel(words.tobytes(), language="spirv")


def test_workgroup_memory_may_have_a_layout_as_naga_gives_it(dev):
    body = "t[i] = i; barrier(); atomicAdd(t[i], 1); barrier(); y[i] = t[3 - i];"
    words = np.frombuffer(compile_glsl(shader(body, "shared uint t[4];")), np.uint32)
    array, decorations = (next(at for at, op in instructions(words) if op == wanted) for wanted in (28, 71))
    words = np.insert(words, decorations, [4 << 16 | 71, words[array + 1], 6, 4])  # ArrayStride
    assert run(dev, words.tobytes()) == [4, 3, 2, 1]

    # The validator comes to built-ins after layouts. LocalInvocationIndex becomes a vector's built-in.
    built_in = next(
        at for at, op in instructions(words) if op == 71 and tuple(words[at + 2 : at + 4]) == (11, 29)
    )
    words[built_in + 3] = 28
    with pytest.raises(gpulane.CompileError, match="GlobalInvocationId"):
        dev.kernel(words.tobytes(), language="spirv")


def test_an_instruction_without_its_operands_is_refused(dev):
    words = np.frombuffer(compile_glsl(shader("y[0] = i;")), np.uint32)
    for opcode in range(83):  # the declarations, all of which gpulane reads before the validator does
        with pytest.raises((gpulane.CompileError, gpulane.UnsupportedError)):
            dev.kernel(np.insert(words, -1, 1 << 16 | opcode).tobytes(), language="spirv")


@pytest.mark.parametrize(("count", "message"), [(0, "length is 0"), (1 << 24, "each thread's variables")])
def test_specialization_cannot_make_it_unsafe(dev, count, message):
    with pytest.raises(gpulane.CompileError, match=message):
        dev.kernel(compile_glsl(GENERAL), language="spirv", constants={"COUNT": count})


def test_a_call_tree_is_refused(dev):
    tree = "uint f0(uint a) { return a * a + 1; }"
    tree += "".join(f"uint f{n + 1}(uint a) {{ return f{n}(f{n}(a)); }}" for n in range(40))
    with pytest.raises(gpulane.CompileError, match="with its calls inlined"):
        dev.kernel(compile_glsl(shader("y[i] = f40(i);", tree)), language="spirv")


def mutant(code, rng):
    """With one to three changes of the kinds that leave the framing of instructions whole."""
    words = np.frombuffer(code, np.uint32).tolist()
    starts = [at for at, _ in instructions(words)]
    parts = [words[at:end] for at, end in zip(starts, [*starts[1:], None], strict=True)]
    for _ in range(rng.choice([1, 1, 1, 1, 2, 3])):
        at, other, kind = rng.randrange(len(parts)), rng.choice(parts), rng.randrange(11)
        part = parts[at]
        if kind == 0:
            del parts[at]
        elif kind == 1:
            parts.insert(rng.randrange(len(parts)), parts.pop(at) if rng.random() < 0.5 else list(part))
        elif kind == 2:
            part[0] = (
                part[0] & ~0xFFFF
                | rng.choice([other[0], part[0] + rng.randint(-6, 6), rng.randrange(400)]) & 0xFFFF
            )
        elif len(part) > 1:
            index = rng.randrange(1, len(part))
            alike = rng.choice([each for each in parts if each[0] == part[0]])[index]
            near, flipped = part[index] + rng.randint(-4, 4), part[index] ^ 1 << rng.randrange(32)
            choices = [rng.randrange(words[3]), rng.choice(other), alike, alike, near, flipped, 0, -1]
            part[index] = choices[kind - 3] % 2**32
    return np.array(words[:5] + [word for part in parts for word in part], np.uint32).tobytes()


def test_random_damage_never_crashes(dev):
    rng, compiled = random.Random(0), 0
    for _ in range(300):
        try:
            dev.kernel(mutant(compile_glsl(GENERAL, target=rng.choice(TARGETS)), rng), language="spirv")
            compiled += 1
        except (gpulane.CompileError, gpulane.UnsupportedError, gpulane.ArgumentError):
            pass
    assert 0 < compiled < 200
