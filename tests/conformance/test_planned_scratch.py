"""Scratch shares memory with other scratch whose life it does not overlap, and with a pool's other graphs."""

import gc

import numpy as np
import pytest

import gpulane
from gpulane import ArgumentError

MiB = 2**20

ADD = """
@group(0) @binding(0) var<storage, read> x: array<u32>;
@group(0) @binding(1) var<storage, read_write> y: array<u32>;
@compute @workgroup_size(64)
fn add(@builtin(global_invocation_id) id: vec3u) {
  if (id.x < min(arrayLength(&x), arrayLength(&y))) { y[id.x] += x[id.x] + 1; }
}
"""


def add(rec, x, y):
    rec.dispatch(rec.device.kernel(ADD), {"x": x, "y": y}, threads=len(y))
    return y


def chain(dev, steps, length, **options):
    """y = x + steps, as long as each link starts as zeros."""
    rec = dev.recorder()
    link = rec.input("x", 1, np.uint32)
    for _ in range(steps - 1):
        link = add(rec, link, rec.scratch(length, np.uint32))
    add(rec, link, rec.output("y", 1, np.uint32))
    return rec.build(**options)


def run(graph, x):
    return graph.run({"x": np.array([x], np.uint32)})["y"][0]


def test_a_chain_takes_the_memory_of_a_few_links_and_no_more_barriers(dev):
    gc.collect()
    before = dev.memory_stats().graph_bytes
    graph = chain(dev, 100, MiB // 4)
    assert 2 * MiB <= graph.memory_bytes == dev.memory_stats().graph_bytes - before < 4.1 * MiB
    assert graph.barrier_count == 99
    assert [run(graph, 5), run(graph, 0)] == [105, 100]


def test_steps_that_depend_on_nothing_do_not_all_hold_scratch_from_the_start(dev):
    rec = dev.recorder()
    y = rec.output("y", 1, np.uint32)
    for layer in range(24):
        rec.fill(weights := rec.scratch(MiB // 4, np.uint32, zero=False), layer)
        add(rec, weights, y)
    graph = rec.build()
    assert graph.memory_bytes < 2.1 * MiB
    assert graph.run()["y"][0] == sum(range(1, 25))


@pytest.mark.parametrize("seed", range(6))
def test_random_graphs_match_numpy(dev, seed):
    rng, rec = np.random.default_rng(seed), dev.recorder()
    live = [(rec.input("x", 100, np.uint32), np.arange(100, dtype=np.uint32))]
    outputs = []
    for step in range(80):
        source, value = live[rng.integers(len(live))]
        others = [pair for pair in live[1:] if pair[0] is not source]
        if not others or rng.random() < 0.6:
            length = rng.choice([1, 63, 100, 1000])
            live.append(target := (rec.scratch(length, np.uint32), np.zeros(length, np.uint32)))
        else:
            target = others[rng.integers(len(others))]
        add(rec, source, target[0])
        target[1][: len(value)] += value[: len(target[1])] + 1
        if len(live) > 6:
            done, value = live.pop(rng.integers(1, len(live)))
            rec.copy(done, rec.output(str(step), len(value), np.uint32))
            outputs.append(value.tolist())
    options = [{}, {"barriers": "serial"}, {"priority": "background"}][seed % 3]
    graph = rec.build(**options)
    for _ in range(2):
        assert [array.tolist() for array in graph.run({"x": live[0][1]}).values()] == outputs


@pytest.mark.parametrize("lengths", [(1000, 50_000, 200_000), (200_000, 1000, 50_000)])
def test_the_graphs_of_a_pool_cost_the_largest(dev, lengths):
    gc.collect()
    pool, before = dev.scratch_pool(), dev.memory_stats().graph_bytes
    graphs, pending = [], []
    for length in lengths:
        graphs.append(chain(dev, 9, length, pool=pool))
        pending += [graph.submit({"x": np.ones(1, np.uint32)}) for graph in graphs]
    assert [one.wait()["y"][0] for one in pending] == [10] * 6
    held = dev.memory_stats().graph_bytes - before
    assert pool.memory_bytes < held < chain(dev, 9, 200_000).memory_bytes + 4096


def test_requests_of_several_submissions_keep_a_pools_scratch_to_themselves(dev):
    pool, rec = dev.scratch_pool(), dev.recorder()
    x, total = rec.input("x", 1, np.uint32), rec.scratch(64, np.uint32)
    with rec.repeat(50):
        add(rec, x, total)
    rec.copy(total[:1], rec.output("y", 1, np.uint32))
    graphs = [rec.build(pool=pool, priority=priority) for priority in ("normal", "background", "background")]
    graphs += [chain(dev, 50, 64, pool=pool, priority=priority) for priority in ("normal", "background")]
    pending = [graph.submit({"x": np.zeros(1, np.uint32)}) for graph in graphs * 3]
    assert [one.wait()["y"][0] for one in pending] == [50] * 15


def test_a_pool_belongs_to_its_device(dev, engine):
    with gpulane.Device(engine=engine, allow_software=True) as other:
        for pool, message in ((other.scratch_pool(), "another device"), (3, "scratch_pool")):
            with pytest.raises(ArgumentError, match=message):
                chain(dev, 2, 1, pool=pool)
