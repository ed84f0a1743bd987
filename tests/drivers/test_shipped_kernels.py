"""Every kernel that ships compiles and is submitted with no message from the validation layer."""

import itertools
import os
from pathlib import Path

import numpy as np
import pytest

import gpulane
from gpulane import kernels
from gpulane._measure import ceiling
from support import experts

pytestmark = pytest.mark.parametrize("engine", ["vulkan"], indirect=True, scope="session")

EXPERTS, ROWS, K = 4, 64, 256
OPERANDS = [*experts.KINDS, "Q6_K", "Q8_0 geglu", "F16", "F16 ragged"]


def record_product(rec, operands, tokens, variant):
    kind, _, form = operands.partition(" ")
    if kind == "F16":
        k = K + 7 * bool(form)
        kernels.record_matmul_f16(rec, np.ones((tokens, k), "f2"), np.ones((ROWS, k), "f2"), variant=variant)
        return
    weights = kernels.upload_experts(rec.device, experts.random_blocks(kind, EXPERTS, ROWS, K), kind)
    x = experts.normal(tokens, 1, 2 * K) if form else experts.normal(tokens, K)
    ids = experts.random_ids(tokens, 1, EXPERTS)
    kernels.record_expert_matmul(rec, weights, x, ids, geglu=bool(form), variant=variant)


def combinations():
    """Each variant with each of the operands. A quick run pairs them off, so that each still appears."""
    if "GPULANE_TEST_QUICK" in os.environ:
        return list(zip(experts.VARIANTS, itertools.cycle(OPERANDS)))
    return list(itertools.product(experts.VARIANTS, OPERANDS))


@pytest.mark.parametrize(("variant", "operands"), combinations())
def test_each_variant(dev, variant, operands):
    assert set(kernels.variants(dev)) <= set(experts.VARIANTS)
    experts.require(dev, variant)
    rec = dev.recorder()
    record_product(rec, operands, 5, variant)
    rec.build().run()


def kinds_and_sizes():
    """Each default: for a token, with and without splitting, and for each width of tiles."""
    kinds = [*experts.EVERY_KIND, "F16 ragged", "F32 ragged"]
    sizes = [(1, 1024), (1, K), (12, K), (32, K), (128, K)]
    if "GPULANE_TEST_QUICK" in os.environ:
        return [(kind, *size) for kind, size in zip(kinds, itertools.cycle(sizes))]
    return [(kind, *size) for kind in kinds for size in sizes]


@pytest.mark.parametrize(("operands", "tokens", "k"), kinds_and_sizes())
def test_no_default_kernel_spills(dev, operands, tokens, k, record_property):
    """A layer with all that can be fused into its products, and the dense operations before it."""
    kind, _, ragged = operands.partition(" ")
    k -= 7 * bool(ragged)
    raw, rec, x = experts.random_blocks(kind, 2, k, k), dev.recorder(), experts.normal(tokens, k)
    weights, dense = kernels.upload_experts(dev, raw, kind), kernels.upload_weights(dev, raw[0], kind)
    kernels.record_get_rows(rec, dense, np.zeros(tokens, int))
    kernels.record_linears(rec, (dense, dense), x)
    routing, bias = kernels.record_route(rec, x[:, :2], used=1), experts.normal(2, k)
    options = {"gate_up_bias": (bias, bias), "down_bias": bias, "residual": x}
    kernels.record_feed_forward(rec, (weights, weights), weights, x, *routing, **options)
    graph = rec.build()
    graph.run()
    used = {kernel: kernel.resources() for kernel in graph._kernels}
    assert [(kernel.label, one.spills) for kernel, one in used.items() if one.spills != 0] == []
    if operands in ("Q4_K", "Q6_K", "F16"):
        largest = max(used, key=lambda kernel: used[kernel].registers)
        record_property(
            "resources", f"{largest.label:<32} tokens={tokens:<4} registers={used[largest].registers}"
        )


def test_a_feed_forward_layer(dev):
    shapes = {"Q4_K": (2 * K, K), "Q8_0": (K, K)}
    gate_up, down = (
        experts.Layer.random(dev, kind, EXPERTS, *shape).weights for kind, shape in shapes.items()
    )
    ids = experts.random_ids(1, 2, EXPERTS)
    kernels.feed_forward(gate_up, down, experts.normal(1, K), ids, experts.normal(1, 2))


def test_the_kernels_of_the_ceiling(dev):
    arguments = {"source": dev.zeros(1 << 16, "f4"), "result": dev.zeros(1 << 16, "f4")}
    reals = ["f32", "f16"] if "shader-f16" in dev.features else ["f32"]
    for entry, real in [("copy", "f32"), ("nothing", "f32"), *(("arithmetic", real) for real in reals)]:
        kernel = ceiling._kernel(dev, entry, real=real, per_thread=8)
        dev.run(kernel, {one.name: arguments[one.name] for one in kernel.bindings if one.used}, workgroups=1)


@pytest.mark.parametrize("entry", ["normalise", "dense", "softmax"])
def test_the_kernels_of_the_demo(dev, entry):
    kernel = dev.kernel((Path(gpulane.__file__).parent / "cli/demo.wgsl").read_text(), entry=entry)
    names = [one.name for one in kernel.bindings if one.used]
    arguments = {name: 1.0 if name == "temperature" else dev.zeros(64, "f4") for name in names}
    dev.run(kernel, arguments, workgroups=1)
