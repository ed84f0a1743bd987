"""Metrics for Prometheus. This needs the extra: pip install 'gpulane[prometheus]'."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Iterator, Mapping

import gpulane

from ._discovery.api import check_timeout
from ._errors import ArgumentError, ClosedError, DeviceLostError, ForkError, UnsupportedError
from ._log import logger
from ._machine_metrics import GAUGES, MachineMetrics, Sample

try:
    from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
    from prometheus_client.registry import Collector as _Base
except ImportError as error:
    raise UnsupportedError(
        "gpulane.prometheus needs prometheus-client. Install it: pip install 'gpulane[prometheus]'"
    ) from error

__all__ = ["Collector"]

_FREE_MEMORY = "gpu_free_memory_bytes"
_DOWN = (ClosedError, DeviceLostError, ForkError)
# By the fields of Counters.
_COUNTERS = {
    "submissions": ("gpulane_submissions", "Requests and single dispatches submitted."),
    "dispatches": ("gpulane_dispatches", "Dispatches submitted."),
    "encode_s": ("gpulane_encode_seconds", "Host time spent preparing submissions."),
    "submit_s": ("gpulane_submit_seconds", "Host time spent in the driver's submit call."),
    "wait_s": ("gpulane_wait_seconds", "Time for which threads were blocked."),
    "gpu_s": ("gpulane_gpu_seconds", "GPU time of finished work."),
}


class Collector(_Base):
    """Exports the counters of devices, the GPU time of their tags, and the free memory of each GPU.

        prometheus_client.REGISTRY.register(Collector(dev, machine=True))

    A scrape never waits for work on a GPU. What is unknown is left out. The collector keeps no device alive.

    Args:
        devices: Each gets the label `device="0"`, `"1"`, ...; or give one mapping from labels to devices.
        machine: Also export all that `gpulane exporter` does: each driver's state, and each GPU's health,
            load and leases.
        timeout_s: How long a scrape waits for a driver. Later scrapes do not wait for one that is stuck.

    Raises:
        ArgumentError: One of `devices` is not a Device, or `timeout_s` is not a valid time.
    """

    def __init__(
        self,
        *devices: gpulane.Device | Mapping[str, gpulane.Device],
        machine: bool = False,
        timeout_s: float = 3.0,
    ) -> None:
        self._timeout_s = check_timeout(timeout_s)
        self._machine = MachineMetrics(self._timeout_s) if machine else None
        named = (
            devices[0] if len(devices) == 1 and isinstance(devices[0], Mapping) else dict(enumerate(devices))
        )
        self._devices: dict[str, weakref.ref[gpulane.Device]] = {}
        for name, dev in named.items():
            if not isinstance(dev, gpulane.Device):
                raise ArgumentError(f"The collector was given {dev!r:.80}; expected a Device.")
            self._devices[str(name).encode(errors="backslashreplace").decode()] = weakref.ref(dev)
            with contextlib.suppress(*_DOWN):
                dev.gpu_time_s()  # where timing starts on request, it starts now and not at the first scrape

    def describe(self) -> Iterator[Metric]:
        """Return the metrics without their samples, so that registering touches no driver."""
        return iter(self._families().values())

    def collect(self) -> Iterator[Metric]:
        """Return the metrics, with their current values."""
        families = self._families()
        for name, reference in self._devices.items():
            families["up"].add_metric([name], (dev := reference()) is not None and _add(families, name, dev))
        try:
            for name, labels, value in self._machine.samples() if self._machine else self._free_memory():
                if value is not None:
                    families[name].add_metric(labels, float(value))
        except gpulane.Error as error:  # the devices' figures are still worth having
            logger.warning("The figures of the GPUs are not exported: %s", error)
        return iter(families.values())

    def _free_memory(self) -> Iterator[Sample]:
        for gpu_id, free_bytes in gpulane.free_memory(timeout_s=self._timeout_s).items():
            yield _FREE_MEMORY, [gpu_id], free_bytes

    def _families(self) -> _Families:
        families = _device_families() if self._devices or not self._machine else {}
        for name in GAUGES if self._machine else [_FREE_MEMORY]:
            families[name] = _gauge(f"gpulane_{name}", *GAUGES[name])
        return families


_Families = dict[str, CounterMetricFamily | GaugeMetricFamily]


def _gauge(name: str, text: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(name, text, labels=labels)


def _device_families() -> _Families:
    return {
        "up": _gauge("gpulane_device_up", "1 while the device is open and not lost.", "device"),
        "info": _gauge("gpulane_device_info", "What the device is.", "device", "adapter", "engine", "gpu"),
        **{field: CounterMetricFamily(*about, labels=["device"]) for field, about in _COUNTERS.items()},
        "tags": CounterMetricFamily(
            "gpulane_tag_gpu_seconds", "GPU time of finished work, by its tag.", labels=["device", "tag"]
        ),
        "held": _gauge("gpulane_device_memory_bytes", "Device memory that gpulane holds.", "device"),
    }


def _add(families: _Families, name: str, dev: gpulane.Device) -> bool:
    """Add the samples of a device, and return whether it is up."""
    try:
        # Not counters(): Prometheus needs totals that the application's own resets leave alone.
        counters, tags, memory = dev._lifetime_counters(), dev.gpu_times_s(), dev.memory_stats()
    except _DOWN:
        return False
    families["info"].add_metric([name, dev.adapter.name, dev.engine, dev.adapter.gpu_id or ""], 1)
    families["held"].add_metric([name], memory.total_bytes)
    for field in _COUNTERS:
        if (value := getattr(counters, field)) is not None:
            families[field].add_metric([name], value)
    for tag, gpu_s in tags.items():
        if gpu_s is not None:
            families["tags"].add_metric([name, tag], gpu_s)
    return True
