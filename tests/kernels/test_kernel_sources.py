"""The text of the shipped kernels: its unrolling, its options, and joining several."""

import pytest

import gpulane
from gpulane.kernels import _source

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


def test_options_nest():
    text = "a\n#if A\nb\n#if !B\nc\n#else\nd\n#endif\n#else\ne\n#endif\nf\n"
    kept = {flags: "".join(_source.keep_chosen(text, flags).split()) for flags in ("", "A", "B", "AB")}
    assert kept == {"": "aef", "A": "abcf", "B": "aef", "AB": "abdf"}


def test_numbering_renames_a_shaders_own_names_and_no_member():
    text = "struct S {\n  x: f32,\n}\n@group(0) @binding(1) var<uniform> x: S;\nfn f() { _ = x.x + max; }\n"
    assert _source.numbered(text, 2) == (
        "struct S_2 {\n  x: f32,\n}\n@group(0) @binding(33) var<uniform> x_2: S_2;\n"
        "fn f_2() { _ = x_2.x + max; }\n"
    )
