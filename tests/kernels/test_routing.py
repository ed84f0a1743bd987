"""route, against float64."""

import numpy as np
import pytest

from gpulane import ArgumentError, kernels
from support.experts import normal, on_one_engine


@on_one_engine
@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize("gating", ["softmax", "sigmoid"])
@pytest.mark.parametrize(("experts", "used"), [(1, 1), (37, 5), (300, 300)])
def test_the_best_experts_and_their_weights(dev, experts, used, gating, normalize):
    logits = normal(6, experts) * 3 + np.float32([[0], [0], [0], [0], [200], [-200]])
    logits[1] = logits[1].round()  # ties, among them 0 and -0
    exact = logits.astype(np.float64)
    scores = (
        np.exp(exact) / np.exp(exact).sum(1, keepdims=True)
        if gating == "softmax"
        else 1 / (1 + np.exp(-exact))
    )
    best = np.argsort(-exact, axis=1, kind="stable")[:, :used]
    wanted = np.take_along_axis(scores, best, axis=1)
    ids, weights = kernels.route(dev, logits, used=used, gating=gating, normalize=normalize)
    assert (ids.dtype, weights.dtype) == (np.int32, np.float32)
    np.testing.assert_array_equal(ids, best)
    np.testing.assert_allclose(weights, wanted / wanted.sum(1, keepdims=True) ** normalize, 1e-4, 1e-30)


def test_logits_that_are_not_finite_still_give_distinct_experts(dev):
    logits = np.float32([[np.nan, -np.inf, 1, 1], [np.nan] * 4, [-np.inf, 0, -np.inf, -np.inf]])
    found = kernels.route(dev, logits, used=3)
    assert found.ids.tolist() == [[2, 3, 1], [0, 1, 2], [1, 0, 2]]
    np.testing.assert_allclose(found.weights[::2], [[0.5, 0.5, 0], [1, 0, 0]], atol=1e-6)


def test_the_most_experts_and_no_tokens(dev):
    assert kernels.route(dev, np.arange(2048, dtype=np.float32)[None], used=2).ids.tolist() == [[2047, 2046]]
    assert kernels.route(dev, normal(0, 4), used=3).weights.shape == (0, 3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"used": 0}, "used is 0"),
        ({"used": 5}, "used is 5"),
        ({"gating": "tanh"}, "gating is 'tanh'.*sigmoid"),
        ({"normalize": "no"}, "normalize is 'no'"),
        ({"logits": normal(4)}, r"\[tokens, experts\]"),
        ({"logits": normal(1, 2049)}, "1 to 2048 experts"),
    ],
)
def test_bad_operands(dev, change, message):
    with pytest.raises(ArgumentError, match=message):
        kernels.route(dev, **{"logits": normal(2, 4), "used": 2} | change)
