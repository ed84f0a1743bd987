"""Which variant a device gets by default, and what the variants assume of it."""

import dataclasses

import pytest

import gpulane
from gpulane import kernels
from gpulane.kernels import _product, _variants
from support import experts
from support.experts import Layer, assert_close, normal, random_ids


def as_gpu(dev, *matrices, features=("shader-f16", "subgroup-matrix", "subgroups"), sizes=(32, 32), **limits):
    """This adapter's description, changed to a GPU's."""
    return dataclasses.replace(
        dev.adapter,
        kind="discrete",
        features=frozenset(features),
        min_subgroup_size=sizes[0],
        max_subgroup_size=sizes[1],
        subgroup_matrices=tuple(gpulane.SubgroupMatrixConfig(*config) for config in matrices),
        limits=dataclasses.replace(dev.limits, **limits),
    )


def default(adapter, tokens):
    return _variants.default(adapter, _variants.Problem("Q4_K", "broadcast", 128, 1408, 2816, tokens, 8))


def test_a_gpus_defaults(dev):
    full = as_gpu(dev, ("f16", "f32", 16, 8, 8), ("f16", "f32", 16, 16, 16))
    names = [default(full, tokens).name for tokens in (1, 8, 64, 270, 4096)]
    assert names == ["matvec", "matvec", "matrix-narrow", "matrix", "matrix-wide"]
    assert default(full, 270).sizes["MATRIX_K"] == 16
    bare = as_gpu(dev, features=(), max_workgroup_threads=128, max_workgroup_memory_bytes=16384)
    assert [default(bare, tokens).name for tokens in (1, 270, 4096)] == ["portable", "tiles", "tiles"]


def test_integer_dot_products_and_splitting_are_used_where_they_pay(dev):
    def names(adapter, kind):
        shapes = [(1, 1024, 1024), (1, 1024, 256), (1, 49155, 1024), (32, 1024, 1024)]
        problems = [_variants.Problem(kind, "broadcast", 1, n, k, tokens, 1) for tokens, n, k in shapes]
        return [_variants.default(adapter, problem).name for problem in problems]

    features = ("integer-dot-product", "shader-f16", "subgroup-matrix", "subgroup-size-control", "subgroups")
    gpu = as_gpu(dev, ("f16", "f32", 8, 8, 16), features=features)
    assert names(gpu, "Q6_K") == ["matvec-integer-split", "matvec-integer", "matvec-integer", "matrix"]
    assert names(gpu, "F32") == ["matvec-split", "matvec", "matvec", "tiles"]
    first_arc = dataclasses.replace(gpu, vendor_id=0x8086, min_subgroup_size=8)
    assert names(first_arc, "Q6_K")[-1] == "tiles-integer"


def test_matrices_must_sum_in_f32(dev):
    assert default(as_gpu(dev, ("f16", "f16", 8, 8, 8), ("i8", "i32", 16, 16, 32)), 270).name == "tiles"
    apple = as_gpu(dev, ("f32", "f32", 8, 8, 8), ("f16", "f16", 8, 8, 8))
    assert "alias Element = f32;" in default(apple, 270).header


@pytest.mark.parametrize(
    ("variant", "size"),
    [("matvec", 2), ("matvec", 32), ("matvec-split", 2), ("matvec-split", 32), ("matrix", 32)],
)
def test_the_subgroup_size_may_differ_from_the_guess(dev, monkeypatch, variant, size):
    experts.require(dev, variant)
    size = max(size, dev.adapter.max_subgroup_size) if variant == "matrix" else size
    guessed = _variants.named(dataclasses.replace(dev.adapter, max_subgroup_size=size), variant)
    monkeypatch.setattr(_variants, "named", lambda adapter, name: guessed)
    layer, x, ids = Layer.random(dev, "Q5_0", 3, 70, 352), normal(20, 352), random_ids(20, 3, 3)
    got = kernels.expert_matmul(layer.weights, x, ids, variant=variant)
    assert_close(got, experts.product(layer.exact, x, ids))


@experts.on_one_engine
def test_workgroup_memory_is_counted_rightly(dev):
    problem = _variants.Problem("F16", "broadcast", 1, 1, 32, 1, 1)
    for one in _variants.usable(dev.adapter).values():
        source = _product.Product("", problem, one).source({})
        assert dev.kernel(source, entry="main").workgroup_memory_bytes == one.memory_bytes, one.name


@pytest.mark.parametrize(
    "config", [("f32", "f32", 8, 8, 8), ("f16", "f32", 16, 16, 16), ("f16", "f32", 8, 16, 16)]
)
def test_other_gpus_matrices_are_valid_wgsl(dev, driver, config):
    """Dawn compares a shader's matrices with the device's only after Tint has accepted all of it."""
    if driver != "lavapipe":
        pytest.skip("it relies on which matrices lavapipe lacks")
    problem = _variants.Problem("Q4_K", "geglu", 1, 1, 256, 1, 1)
    one = _variants.named(as_gpu(dev, config), "matrix")
    with pytest.raises(gpulane.CompileError, match="not supported by the device"):
        dev.kernel(_product.Product("", problem, one).source({}), entry="main")
