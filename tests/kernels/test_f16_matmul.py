"""The dense product."""

import numpy as np
import pytest

from gpulane import kernels
from gpulane.kernels import _limits
from support import experts
from support.experts import assert_close, normal


def operands(m, n, k):
    a, b = normal(m, k).astype(np.float16), normal(n, k, seed=5).astype(np.float16)
    return a, b, a.astype(np.float64) @ b.astype(np.float64).T


@pytest.mark.parametrize("variant", experts.FAMILIES)
def test_every_family(dev, variant):
    experts.require(dev, variant)
    a, b, wanted = operands(71, 67, 160)
    assert_close(kernels.matmul_f16(dev, a, b, variant=variant), wanted)


@pytest.mark.parametrize("variant", [*experts.FAMILIES, "matvec-split"])
def test_any_k(dev, variant):
    experts.require(dev, variant)
    for m, n, k in [(1, 1, 1), (33, 65, 77), (5, 3, 30)]:
        a, b, wanted = operands(m, n, k)
        assert_close(kernels.matmul_f16(dev, a, b, variant=variant), wanted)


@pytest.mark.parametrize("shape", [(0, 4, 32), (4, 0, 32), (4, 5, 0)])
def test_empty_operands(dev, shape):
    a, b, wanted = operands(*shape)
    assert_close(kernels.matmul_f16(dev, a, b), wanted)


def test_operands_are_cut_to_fit_a_binding(dev, monkeypatch):
    monkeypatch.setattr(_limits, "binding_bytes", lambda dev: 1 << 16)
    a, b, wanted = operands(100, 200, 512)
    rec = dev.recorder()
    kernels.record_matmul_f16(rec, dev.upload(a), b, out=rec.output("c", (100, 200), np.float32))
    graph = rec.build()
    assert graph.dispatch_count == 2 * 4
    assert_close(graph.run()["c"], wanted)
