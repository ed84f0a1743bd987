"""The kernels between a model's products compile for each chip, and keep their numbers in registers."""

import numpy as np
import pytest

from gpulane import kernels

pytestmark = pytest.mark.parametrize("engine", ["vulkan"], indirect=True, scope="session")


def expect_no_spills(rec, record_property):
    graph = rec.build()
    graph.run()
    used = {kernel.label: kernel.resources() for kernel in graph._kernels}
    for label, one in used.items():
        record_property("resources", f"{label:<18} registers={one.registers!s:<5} spills={one.spills}")
    assert all(one.statistics for one in used.values())
    assert {label: one.spills for label, one in used.items() if one.spills} == {}


@pytest.mark.parametrize("tokens", [1, 128])
@pytest.mark.parametrize(("heads", "kv_heads", "size"), [(16, 8, 64), (32, 4, 128)], ids=["Granite", "Qwen3"])
def test_attention(dev, tokens, heads, kv_heads, size, record_property):
    rec = dev.recorder()
    q, k, v = (rec.scratch((tokens, count, size), np.float32) for count in (heads, kv_heads, kv_heads))
    cache = dev.zeros((4096, 2, kv_heads, size), np.float16)
    kernels.record_attention(rec, q, k, v, cache, position=0, rope_frequencies=np.ones(size // 2))
    expect_no_spills(rec, record_property)


def test_the_norm_the_rotation_and_sampling(dev, record_property):
    rec = dev.recorder()
    x = kernels.record_rms_norm(rec, np.ones((2, 4096), np.float32), np.ones(4096, np.float32))
    kernels.record_rope(rec, x.reshape((2, 32, 128)), np.ones(64))
    kernels.record_sample(rec, x)
    expect_no_spills(rec, record_property)
