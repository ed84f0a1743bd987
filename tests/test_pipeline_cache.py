"""A kernel is compiled once: in a process, and across processes that share a folder."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gpulane
from support import run_python
from support.shaders import SCALE, scale_graph

TUNABLE = SCALE.replace("(64)", "(width)") + "override width = 64u;"


@pytest.fixture
def reopen(dev):
    return lambda cache_dir: gpulane.Device(adapter=dev.adapter, engine=dev.engine, cache_dir=cache_dir)


def counts(dev):
    stats = dev.cache_stats()
    return stats.memory_hits, stats.disk_hits, stats.misses


def answers(dev):
    return scale_graph(dev).run({"x": np.ones(1, np.float32), "k": 3})["y"][0] == 3


def test_one_pipeline_for_each_source_entry_constants_and_options(reopen):
    with reopen(False) as dev:
        dev.kernel(TUNABLE), dev.kernel(TUNABLE, entry="main", label="another name")
        assert counts(dev) == (1, 0, 1)
        dev.kernel(TUNABLE, constants={"width": 32}), dev.kernel(TUNABLE, constants={"width": 32.0})
        dev.kernel(TUNABLE, bounds_checks=False), dev.kernel(TUNABLE + " ")
        assert counts(dev) == (2, 0, 4)
        assert (dev.cache_stats().pipelines, dev.cache_stats().disk_entries, dev.cache_dir) == (4, 0, None)


def test_dropped_kernels_are_kept_only_up_to_a_total_size(reopen):
    with reopen(False) as dev:
        for width in range(1, 5):
            dev.kernel(TUNABLE + " " * (12 << 20), constants={"width": width})
        assert dev.cache_stats().pipelines == 2


@pytest.mark.parametrize("source", [SCALE, SCALE.replace("p.factor", "nope")], ids=["valid", "invalid"])
def test_racing_threads(reopen, source):
    with reopen(False) as dev, ThreadPoolExecutor(8) as pool:
        start = threading.Barrier(8)
        futures = [pool.submit(lambda: (start.wait(), dev.kernel(source))) for _ in range(8)]
        errors = {type(future.exception()) for future in futures}
        assert (errors, counts(dev)) == (
            ({type(None)}, (7, 0, 1)) if source == SCALE else ({gpulane.CompileError}, (0, 0, 0))
        )


def test_a_request_compiles_nothing(reopen):
    with reopen(False) as dev:
        graph, before = scale_graph(dev), dev.cache_stats()
        graph.run({"x": np.ones(1, np.float32), "k": 3})
        assert dev.cache_stats() == before


@pytest.mark.parametrize(
    "damage", [lambda data: data[: len(data) // 2], lambda data: data[:-9] + b"x" * 9, lambda _: b""]
)
def test_a_damaged_entry_is_a_miss_and_is_replaced(reopen, tmp_path, damage):
    for expected in ((0, 0, 1), (0, 1, 0), "damage", (0, 0, 1), (0, 1, 0)):
        if expected == "damage":
            for path in filter(lambda path: path.is_file(), tmp_path.rglob("*")):
                path.write_bytes(damage(path.read_bytes()))
            continue
        with reopen(tmp_path) as dev:
            assert answers(dev)
            assert counts(dev) == expected


def test_a_folder_that_cannot_be_made_still_works(reopen, tmp_path):
    (tmp_path / "file").touch()
    with reopen(tmp_path / "file" / "cache") as dev:
        assert answers(dev)
        assert dev.cache_stats().disk_problem


def test_the_cap_is_a_setting(reopen, tmp_path, monkeypatch):
    monkeypatch.setenv("GPULANE_CACHE_MAX_BYTES", "12 KiB")
    with reopen(tmp_path) as dev:
        for width in range(1, 13):
            dev.kernel(TUNABLE, constants={"width": width})
        assert dev.cache_stats().disk_bytes <= 12 * 1024
        assert dev.cache_stats().disk_entries < 12
    monkeypatch.setenv("GPULANE_CACHE_MAX_BYTES", "lots")
    with pytest.raises(gpulane.ArgumentError, match="GPULANE_CACHE_MAX_BYTES"):
        reopen(tmp_path)


@pytest.mark.parametrize("engine", ["vulkan"], indirect=True)
def test_a_warm_start_never_loads_dawn(engine, tmp_path):
    code = f"""
        import gpulane, json, numpy as np
        dev = gpulane.Device(engine="vulkan", allow_software=True)
        y = dev.zeros(1, "f4")
        arguments = dict(x=dev.upload(np.ones(1, "f4")), y=y, p=dict(factor=3))
        dev.run(dev.kernel({SCALE!r}), arguments, threads=dev.upload(np.uint32([1])))
        print(json.dumps([float(y.read()[0]), "wgpu_dawn" in open("/proc/self/maps").read()]))
    """
    runs = [run_python(code, env={"GPULANE_CACHE_DIR": tmp_path}) for _ in range(2)]
    assert [json.loads(run.stdout) for run in runs] == [[3, True], [3, False]]
    assert [run.stderr for run in runs] == ["", ""]
