"""The text of the shipped kernels: its unrolling, and the key that saved tunings have for it."""

import types

import pytest

import gpulane
from gpulane.kernels import _product, _source, _variants

LOOP = "for (var i = 0u; i < N; i++) {  // unroll\n  sum += i;\n}\n"


def test_a_marked_loop_is_written_out():
    assert _source.unroll(LOOP, {"N": 2}) == "".join(f"{{ const i = {i}u;\n  sum += i;\n}}\n" for i in (0, 1))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("i = 0u", "i = 1u", "must have the form"),
        ("i++", "i += 2u", "must have the form"),
        ("  // unroll", " //Unroll this", "must have the form"),
        ("\n}\n", " }\n", "must have the form"),
        ("\n}\n", " }\nif sum > 0 {\n  sum = 0;\n}\n", "closing brace"),
        ("< N", "< M", "one of: N"),
        ("sum += i;", "if sum > 0 { break; }", "`break` or `continue`"),
    ],
)
def test_a_mark_that_cannot_be_followed_is_an_error(old, new, cause):
    with pytest.raises(gpulane.CompileError, match=cause):
        _source.unroll(LOOP.replace(old, new), {"N": 2})


def adapter(features, sizes, *matrices):
    limits = types.SimpleNamespace(
        max_workgroup_threads=1024, max_workgroup_size=(1024,) * 3, max_workgroup_memory_bytes=49152
    )
    return types.SimpleNamespace(
        features=frozenset(features),
        min_subgroup_size=sizes[0],
        max_subgroup_size=sizes[1],
        subgroup_matrices=tuple(gpulane.SubgroupMatrixConfig(*config) for config in matrices),
        limits=limits,
    )


ADAPTERS = [
    adapter([], (None, None)),
    adapter(["subgroups", "subgroup-matrix", "shader-f16"], (32, 32), ("f16", "f32", 16, 16, 16)),
    adapter(["subgroups", "subgroup-matrix"], (32, 64), ("f32", "f32", 8, 8, 8)),
]
# What version 0.1.0 computes. Together these cover every file of the products.
RELEASED_DIGESTS = [
    (0, "F16", "broadcast", 33, "a68c2a3e2dde6f16ad0aec6c"),
    (0, "Q8_0", "broadcast", 256, "c1107a467c00e8098e7ccd80"),
    (1, "F16", "broadcast", 64, "06c4f40b7654fc79f68a4984"),
    (1, "Q4_K", "geglu", 256, "c381e9615f509f72d98f6480"),
    (2, "Q5_0", "broadcast", 256, "cc3d7e926053d259411fa335"),
]


@pytest.mark.parametrize(("index", "kind", "activations", "k", "digest"), RELEASED_DIGESTS)
def test_tunings_that_a_release_saved_still_apply(index, kind, activations, k, digest):
    """Any change to the kernels' text, even to a comment, makes users' saved tunings stale."""
    dev, problem = (
        types.SimpleNamespace(adapter=ADAPTERS[index]),
        _variants.Problem(kind, activations, 4, 64, k, 4, 2),
    )
    assert _product.sweep(dev, problem)._source_digest().startswith(digest)
