"""The collector, through Prometheus's own text format."""

import gc

import numpy as np
import prometheus_client
import pytest
from prometheus_client.parser import text_string_to_metric_families

import gpulane
from gpulane.prometheus import Collector
from support import run_python

SOURCE = """
@group(0) @binding(0) var<storage, read_write> y: array<u32>;
@compute @workgroup_size(1) fn main() { y[0] += 1; }
"""
TAG = 'pre"fill\\\n層} 1'


def scrape(collector):
    registry = prometheus_client.CollectorRegistry()
    registry.register(collector)
    families = text_string_to_metric_families(prometheus_client.generate_latest(registry).decode())
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def test_totals_and_tags_are_exported_and_outlast_a_reset():
    with gpulane.Device(allow_software=True) as dev:
        kernel, y = dev.kernel(SOURCE), dev.zeros(1, np.uint32)
        for _ in range(3):
            with dev.tag(TAG):
                dev.run(kernel, {"y": y}, threads=1).wait()
            dev.counters(reset=True)
        samples = scrape(Collector({"main": dev}))
        assert (
            samples["gpulane_submissions_total", "main"] == samples["gpulane_dispatches_total", "main"] == 3
        )
        assert samples["gpulane_tag_gpu_seconds_total", "main", TAG] == pytest.approx(dev.gpu_time_s(TAG))
        assert (
            samples["gpulane_gpu_seconds_total", "main"] > 0 < samples["gpulane_submit_seconds_total", "main"]
        )
        assert samples["gpulane_device_up", "main"] == 1


def test_work_before_the_first_scrape_is_timed():
    with gpulane.Device(allow_software=True) as dev:
        collector = Collector(dev)
        dev.run(dev.kernel(SOURCE), {"y": dev.zeros(1, np.uint32)}, threads=1).wait()
        assert scrape(collector)["gpulane_gpu_seconds_total", "0"] > 0


def test_a_device_that_is_closed_or_dropped_is_down():
    closed, dropped = gpulane.Device(allow_software=True), gpulane.Device(allow_software=True)
    collector = Collector(closed, dropped)
    closed.close()
    del dropped
    gc.collect()
    samples = {key: value for key, value in scrape(collector).items() if "free" not in key[0]}
    assert samples == {("gpulane_device_up", "0"): 0, ("gpulane_device_up", "1"): 0}


def test_free_memory_is_read_at_each_scrape_and_unknown_is_left_out(monkeypatch):
    readings = iter([{"a": 100, "b": None}, {"a": 0, "b": None}])
    monkeypatch.setattr(gpulane, "free_memory", lambda timeout_s: next(readings))
    collector = Collector()
    assert [scrape(collector) for _ in range(2)] == [
        {("gpulane_gpu_free_memory_bytes", "a"): n} for n in (100, 0)
    ]


def test_only_devices_are_taken():
    with pytest.raises(gpulane.ArgumentError, match="expected a Device"):
        Collector("gpu")


def test_a_missing_extra_is_named():
    code = "import sys; sys.modules['prometheus_client'] = None; import gpulane.prometheus"
    assert "pip install 'gpulane[prometheus]'" in run_python(code, check=False).stderr
