"""rms_norm and rope, against float64."""

import numpy as np
import pytest

import gpulane
from gpulane import kernels
from support import transformer
from support.experts import normal


@pytest.mark.parametrize("shape", [(1, 1024), (5, 1), (3, 37), (7, 3, 20), (0, 8), (2, 0)])
def test_rms_norm(dev, shape):
    x, weight = 50 * normal(*shape), normal(shape[-1]) + 2
    x[:1] *= 1e-4  # so that eps matters
    got = kernels.rms_norm(dev, x, weight, eps=1e-5)
    assert got.shape == shape
    if got.size:
        np.testing.assert_allclose(got, transformer.rms_norm(x, weight, 1e-5), rtol=1e-5)


@pytest.mark.parametrize("layout", ["interleaved", "halves"])
@pytest.mark.parametrize(("shape", "rotated"), [((5, 3, 64), 64), ((3, 2, 21), 10)])
def test_rope_is_as_exact_far_into_a_sequence_as_at_its_start(dev, driver, layout, shape, rotated):
    x, frequencies = normal(*shape), transformer.frequencies(rotated)
    for position in (0, 1_000_003):
        got = kernels.rope(dev, x, frequencies, position=position, layout=layout)
        wanted = transformer.rope(x, frequencies, position, layout)
        # WGSL lets a sine be off by 2**-11.
        np.testing.assert_allclose(got, wanted, atol=5e-6 if driver == "lavapipe" else 4e-3)


def test_each_request_gives_its_tokens_and_position(dev):
    x, weight, frequencies = normal(6, 3, 20), normal(20), transformer.frequencies(20)
    rec = dev.recorder()
    tokens, position = rec.scalar("tokens", np.uint32), rec.scalar("position", np.uint32)
    normed, turned = (rec.output(name, x.shape, np.float32) for name in ("normed", "turned"))
    kernels.record_rms_norm(rec, rec.input("x", x.shape, np.float32), weight, out=normed, tokens=tokens)
    kernels.record_rope(rec, x, frequencies, position=position, out=turned, tokens=tokens)
    graph = rec.build()
    for count, first in ((4, 9), (0, 0), (6, 2), (7, 1)):
        got = graph.run({"x": x, "tokens": count, "position": first})
        wanted = transformer.rms_norm(x, weight, 1e-6), transformer.rope(x, frequencies, first, "interleaved")
        for one, right in zip((got["normed"], got["turned"]), wanted, strict=True):
            np.testing.assert_allclose(one[:count], right[:count], atol=4e-3)
            assert not one[count:].any()


X = np.ones((2, 3, 8), np.float32)


@pytest.mark.parametrize(
    ("name", "arguments", "options", "cause"),
    [
        ("rms_norm", (X, X[0, 0, :7]), {}, r"weight has the shape \(7,\)"),
        ("rms_norm", (X[0, 0], X[0, 0]), {}, r"expected \[tokens, K\]"),
        ("rms_norm", (X.astype("f8"), X[0, 0]), {}, "x holds float64"),
        ("rms_norm", (X, X[0, 0]), {"eps": 0}, "eps is 0"),
        ("rms_norm", (X, X[0, 0]), {"tokens": 3}, "tokens is 3; expected a whole number from 0 to 2"),
        ("rope", (X[0], [1.0]), {}, r"expected \[tokens, heads, head_size\]"),
        ("rope", (X, [1.0] * 5), {}, "at most 4 numbers"),
        ("rope", (X, [np.nan]), {}, "frequencies holds nan"),
        ("rope", (X, [1.0]), {"layout": "neox"}, "'interleaved', 'halves'"),
        ("rope", (X, [1.0]), {"position": -1}, "position is -1"),
    ],
)
def test_a_wrong_argument_is_named(dev, name, arguments, options, cause):
    with pytest.raises(gpulane.ArgumentError, match=cause):
        getattr(kernels, f"record_{name}")(dev.recorder(), *arguments, **options)
