"""Which tokens `sample` draws, and how often."""

import numpy as np
import pytest

import gpulane
from gpulane import kernels
from support import transformer
from support.experts import normal


def probabilities(logits, temperature=1.0, top_k=0, top_p=1.0):
    logits = np.float64(logits) / temperature
    if top_k:
        logits[logits < np.sort(logits)[-min(top_k, len(logits))]] = -np.inf
    if top_p < 1:
        falling = np.sort(logits)[::-1]
        logits[logits < falling[np.searchsorted(transformer.softmax(falling).cumsum(), top_p)]] = -np.inf
    return transformer.softmax(logits)


@pytest.mark.parametrize("vocabulary", [1, 255, 49155])
def test_greedy_takes_the_first_of_the_highest(dev, vocabulary):
    logits = normal(4, vocabulary)
    logits[1] -= 100
    logits[2, [-1, vocabulary // 2]] = 9
    logits[3, -1] = np.inf
    for options in ({"temperature": 0}, {"top_k": 1}):
        assert kernels.sample(dev, logits, **options).tolist() == logits.argmax(axis=1).tolist()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"temperature": 0.4, "top_k": 5000},
        {"top_k": 5},
        {"top_k": 3},  # the third has an equal
        {"top_p": 0.7},
        {"top_p": 0},
        {"temperature": 3, "top_k": 7, "top_p": 0.6},
    ],
    ids=str,
)
def test_draws_follow_the_distribution(dev, options):
    draws, logits = 400, normal(1301) - 12
    # The fifth and the sixth differ only in their last bit. Tokens 3 and 259 are one thread's.
    sixth = np.nextafter(np.float32(-0.3), np.float32(-1))
    logits[[1300, 3, 259, 700, 0, 1024, 77, 78]] = 1, 0.5, 0, -0.0, -0.3, sixth, -0.8, -np.inf
    wanted = probabilities(logits, **options)
    counts = np.bincount(kernels.sample(dev, np.tile(logits, (draws, 1)), **options), minlength=len(logits))
    assert not counts[wanted == 0].any()
    likely = wanted > 0.02
    spread = np.sqrt(draws * wanted * (1 - wanted))
    assert (abs(counts - draws * wanted) <= 3.5 * spread)[likely].all()
    assert counts[~likely].sum() <= 4 + 2 * draws * wanted[~likely].sum()


def test_each_request_gives_its_settings(dev):
    logits = np.tile(normal(1000), (8, 1))
    rec = dev.recorder()
    kinds = {"temperature": "f4", "top_k": "u4", "top_p": "f4", "seed": "u4", "position": "u4"}
    scalars = {name: rec.scalar(name, kind) for name, kind in kinds.items()}
    kernels.record_sample(rec, logits, **scalars, out=rec.output("out", 8, np.int32))
    graph, usual = rec.build(), {"temperature": 2, "top_k": 900, "top_p": 0.9, "seed": 5, "position": 0}

    def draw(**changes):
        return graph.run(usual | changes)["out"].tolist()

    assert draw() == kernels.sample(dev, logits, **usual).tolist()
    assert draw(position=3)[:5] == draw()[3:]
    assert not set(draw(seed=6)) & set(draw())
    assert draw(temperature=-1) == draw(top_p=-1) == draw(temperature=1e-9) == [logits[0].argmax()] * 8


@pytest.mark.parametrize("temperature", [0, 1])
def test_a_row_with_nothing_to_draw_gives_minus_one(dev, temperature):
    logits = np.full((5, 300), -np.inf, np.float32)
    logits[1:, 299] = -3e38
    logits[2:, 7] = np.nan, -np.nan, np.inf
    assert kernels.sample(dev, logits, temperature=temperature, top_p=0.9).tolist() == [-1, 299, -1, -1, 7]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"logits": np.ones(4, "f4")}, r"expected \[rows, vocabulary\]"),
        ({"logits": np.ones((4, 0), "f4")}, "at least one token"),
        ({"temperature": -1}, "temperature is -1"),
        ({"top_p": 1.5}, "top_p is 1.5; expected a number from 0 to 1"),
        ({"top_k": 2.0}, "top_k is 2.0"),
        ({"seed": 2**32}, "seed is 4294967296"),
    ],
)
def test_a_wrong_argument_is_named(dev, change, cause):
    with pytest.raises(gpulane.ArgumentError, match=cause):
        kernels.sample(dev, **{"logits": np.ones((1, 4), "f4")} | change)


def test_a_scalar_of_the_wrong_type_is_named(dev):
    rec = dev.recorder()
    with pytest.raises(
        gpulane.ArgumentError, match=r"top_k is a scalar of int32; declare it with np\.uint32"
    ):
        kernels.record_sample(rec, np.ones((1, 4), "f4"), top_k=rec.scalar("k", np.int32))
