"""Tensors as gguf.GGUFReader gives them, and the example that loads a layer."""

import re
import subprocess
import sys
from pathlib import Path

import gguf
import numpy as np
import pytest

import gpulane
from gpulane import kernels
from support import experts
from support.experts import assert_close, dequantized, normal, random_blocks, random_ids

EXAMPLE = Path(__file__).parents[2] / "examples/gguf_layer.py"
GATE, UP = (random_blocks("Q4_K", 4, 96, 256, scale=2e-4, seed=seed) for seed in (0, 1))
DOWN, ROUTER = random_blocks("Q5_0", 4, 256, 96), normal(4, 256) / 16


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.gguf"
    writer = gguf.GGUFWriter(path, "test")
    writer.add_expert_used_count(4)
    writer.add_tensor("blk.1.ffn_gate_inp.weight", ROUTER)
    for part, raw, kind in (("gate", GATE, "Q4_K"), ("up", UP, "Q4_K"), ("down", DOWN, "Q5_0")):
        writer.add_tensor(f"blk.1.ffn_{part}_exps.weight", raw, raw_dtype=gguf.GGMLQuantizationType[kind])
    for write in (writer.write_header_to_file, writer.write_kv_data_to_file, writer.write_tensors_to_file):
        write()
    writer.close()
    return path


def example(*arguments):
    return subprocess.run([sys.executable, EXAMPLE, *arguments], capture_output=True, text=True)


def test_a_readers_tensor_is_taken_as_it_is(dev, model):
    router, gate, *_ = gguf.GGUFReader(model).tensors
    x, ids = normal(3, 256), random_ids(3, 2, 4)
    for arguments in ((gate,), (gate, "q4_k"), (gate.data, gate.tensor_type), (gate.data, "Q4_K")):
        got = kernels.expert_matmul(kernels.upload_experts(dev, *arguments), x, ids)
        assert_close(got, experts.product(dequantized(GATE, "Q4_K"), x, ids))
    with pytest.raises(gpulane.ArgumentError, match=r"ffn_gate_exps.weight' is Q4_K, but kind is Q8_0"):
        kernels.upload_experts(dev, gate, "Q8_0")
    with pytest.raises(gpulane.ArgumentError, match=r"float32\[4, 256\]; expected uint8\[experts, N"):
        kernels.upload_experts(dev, router)
    assert_close(kernels.linear(kernels.upload_weights(dev, router), x), x.astype(np.float64) @ ROUTER.T)


def test_the_example_computes_the_layer(model):
    done = example(model, "--layer=1", "--tokens=5")
    assert done.returncode == 0, done.stderr
    x = normal(5, 256, seed=0)
    shares = np.exp(x @ ROUTER.T)
    gate_up, ids = dequantized(np.hstack([GATE, UP]), "Q4_K"), np.tile(np.arange(4), (5, 1))
    y = experts.feed_forward(
        gate_up, dequantized(DOWN, "Q5_0"), x, ids, shares / shares.sum(1, keepdims=True)
    )
    assert float(re.search(r"norm (\S+),", done.stdout)[1]) == pytest.approx(np.linalg.norm(y), rel=1e-2)


def test_the_example_needs_no_file():
    done = example()
    assert "output:  (16, 256)" in done.stdout, done.stderr


def test_the_example_names_a_missing_layer(model):
    done = example(model, "--layer=7")
    assert done.returncode == 1
    assert "no tensor blk.7.ffn_gate_exps.weight" in done.stderr
    assert "Traceback" not in done.stderr
