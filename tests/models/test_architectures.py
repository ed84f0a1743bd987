"""Each architecture gives NumPy's logits, and NumPy's are llama.cpp's."""

import itertools

import numpy as np
import pytest

from llm.loading import CheckedFile
from llm.model import PREFILL_TOKENS, Sampling, decode, decode_request, prefill_requests
from support import ENGINES, transformer
from support.llama_server import llama_server
from support.tiny_models import ARCHITECTURES

# One whole request of a prefill, and part of another.
PROMPT = np.random.default_rng(1).integers(4, 300, PREFILL_TOKENS + 11).tolist()
# Compiling takes most of the time, so the other engines are left to test_generate.py.
pytestmark = [
    pytest.mark.parametrize("name", ARCHITECTURES),
    pytest.mark.parametrize("engine", ENGINES[:1], indirect=True, scope="session"),
]


@pytest.fixture(scope="module")
def run(dev, tiny):
    def run(name, prompts, count):
        """The first prompt's logits, and each prompt's greedy tokens, drawn in turns."""
        model = CheckedFile(tiny(name)[1]).upload(dev, len(PROMPT) + count)
        scorer, prefill, graph = model.build_scorer(), model.build_prefill(), model.build_decode()
        scored = prefill_requests(model.new_cache(), prompts[0])
        logits = np.concatenate([scorer.run(one)["logits"][: one["tokens"]] for one in scored])
        streams = []
        for prompt in prompts:
            cache = model.new_cache()
            for request in prefill_requests(cache, prompt[:-1]):
                prefill.run(request)
            streams.append(decode(graph, decode_request(cache, prompt, Sampling())))
        return logits, np.transpose(list(itertools.islice(zip(*streams, strict=True), count))).tolist()

    return run


def test_against_numpy(run, tiny, name):
    reference, prompts = tiny(name)[0], [PROMPT, PROMPT[:1], PROMPT[5:9]]
    logits, answers = run(name, prompts, 8)
    np.testing.assert_allclose(logits, reference.logits(PROMPT), atol=0.02)
    for prompt, answer in zip(prompts, answers, strict=True):
        assert reference.logits(prompt + answer)[len(prompt) - 1 : -1].argmax(axis=1).tolist() == answer


def test_against_llama_cpp(run, tiny, name, llama_prefix):
    ours = np.log(transformer.softmax(run(name, [PROMPT], 1)[0]))
    with llama_server(llama_prefix, tiny(name)[1]) as server:
        for length in (1, 7, len(PROMPT)):
            theirs = server.next_token(PROMPT[:length], 40)
            # For quantized weights, llama.cpp also rounds the activations to 8 bits.
            tolerance = 0.2 if ARCHITECTURES[name][0] == "Q8_0" else 0.02
            np.testing.assert_allclose(ours[length - 1, list(theirs)], list(theirs.values()), atol=tolerance)
