"""The most that a device can do, so that a result can be stated as a share of it."""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

import gpulane

from .. import _display, kernels
from .._compute.metal import time_mps_product
from .._display import format_seconds
from .._errors import ArgumentError, UnsupportedError
from .._log import logger
from . import options
from .benchmark import benchmark
from .results import Benchmark
from .sampling import Run, take_samples
from .statistics import summarize

if TYPE_CHECKING:
    from rich.table import Table

_LANES = 256
_COPY_BYTES = 64 << 20
_ROUNDS = 128
_FLOPS_PER_ROUND = 128
# A dispatch that takes this long has filled the device, and dwarfs its own launch.
_LONG_ENOUGH_S = 0.01
_MEASUREMENTS = 8
_MPS_RUNS = 20
# A ceiling is what the device does when nothing disturbs it, but its very best sample could be a fluke.
_BEST_SHARE = 0.1


@dataclass(frozen=True)
class Ceiling:
    """What `ceiling` measured. A figure is None where the device cannot run its kernel.

    Attributes:
        copy_gb_per_s: Bytes read plus bytes written, past the caches.
        f32_gflop_per_s: Multiply-adds on registers, counted as two operations each.
        f16_gflop_per_s: Likewise.
        matmul_f16_gflop_per_s: `gpulane.kernels.matmul_f16` on square matrices of side `matmul_side`.
        mps_f16_gflop_per_s: The same product by Metal Performance Shaders, on macOS.
        matmul_side: The number of rows and of columns of those matrices.
        dispatch_s: One dispatch that does nothing, with the barrier after it.
        round_trip_s: Submitting that dispatch and waiting for it, on the host's clock.
        clock: That of the other figures: "gpu", or "wall" on a device that has no timestamps.
    """

    copy_gb_per_s: float
    f32_gflop_per_s: float
    f16_gflop_per_s: float | None
    matmul_f16_gflop_per_s: float
    mps_f16_gflop_per_s: float | None
    matmul_side: int
    dispatch_s: float
    round_trip_s: float
    clock: str

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as plain values, for JSON."""
        return dataclasses.asdict(self)

    def table(self) -> Table:
        """Return the figures as a Rich table."""

        def rate(value: float | None, unit: str) -> str | None:
            return None if value is None else f"{value:.1f} {unit}"

        product = f"A * B^T, each {self.matmul_side} x {self.matmul_side}"
        mps = ("f16 matmul (MPS)", rate(self.mps_f16_gflop_per_s, "GFLOP/s"), product)
        rows = [
            ("copy bandwidth", rate(self.copy_gb_per_s, "GB/s"), "read plus written, past the caches"),
            ("f32 arithmetic", rate(self.f32_gflop_per_s, "GFLOP/s"), "multiply-adds on registers"),
            ("f16 arithmetic", rate(self.f16_gflop_per_s, "GFLOP/s"), "multiply-adds on registers"),
            ("f16 matmul", rate(self.matmul_f16_gflop_per_s, "GFLOP/s"), product),
            *([mps] if self.mps_f16_gflop_per_s else []),
            ("dispatch overhead", format_seconds(self.dispatch_s), "an empty dispatch and its barrier"),
            (
                "round trip",
                format_seconds(self.round_trip_s),
                "submitting it and waiting, on the host's clock",
            ),
        ]
        headers = ("ceiling", f"by {self.clock} time", "")
        return _display.table(headers, rows, right=headers[1:2])

    def __rich__(self) -> Table:
        return self.table()

    def __str__(self) -> str:
        return _display.plain(self.table())


def ceiling(dev: gpulane.Device, *, budget_s: float = 3.0) -> Ceiling:
    """Measure and return a device's copy bandwidth, arithmetic rates and dispatch overhead.

    `budget_s` is the time for all the sampling. Compiling and warming up take extra time.

    Raises:
        ArgumentError: `dev` is not a Device, or `budget_s` is not a valid time.
    """
    if not isinstance(dev, gpulane.Device):
        raise ArgumentError(f"ceiling was given {dev!r:.80}; expected a Device.")
    each_s = options.positive("budget_s", budget_s) / _MEASUREMENTS
    nothing, arguments = _kernel(dev, "nothing"), {"result": dev.zeros(4, np.float32)}
    dispatch = benchmark(nothing, arguments, workgroups=1, budget_s=each_s)

    def round_trip(_: int) -> Run:
        start = time.perf_counter()
        dev.run(nothing, arguments, workgroups=1).wait()
        return Run(0.0, time.perf_counter() - start, None)

    side, matmul_rate = _matmul_rate(dev, each_s)
    return Ceiling(
        copy_gb_per_s=max(_copy_rate(dev, per_thread, each_s) for per_thread in (1, 8)),
        f32_gflop_per_s=_arithmetic_rate(dev, "f32", each_s),
        f16_gflop_per_s=_arithmetic_rate(dev, "f16", each_s) if "shader-f16" in dev.features else None,
        matmul_f16_gflop_per_s=matmul_rate,
        mps_f16_gflop_per_s=_mps_rate(dev, side),
        matmul_side=side,
        dispatch_s=(dispatch.gpu or dispatch.wall).median_s,
        round_trip_s=take_samples(round_trip, 1, budget_s=each_s, precision=0.01)[1].median_s,
        clock="gpu" if dispatch.gpu else "wall",
    )


def _kernel(dev: gpulane.Device, entry: str, *, real: str = "f32", per_thread: int = 1) -> gpulane.Kernel:
    file = Path(__file__).with_suffix(".wgsl").resolve()
    source = f'{"enable f16;" if real == "f16" else ""}\nalias Real = {real};\n#include "{file.name}"'
    return dev.kernel(source, entry=entry, constants={"per_thread": per_thread}, include_dirs=[file.parent])


def _best_s(result: Benchmark) -> float:
    return max((result.gpu or result.wall).quantile_s(_BEST_SHARE), 1e-9)


def _copy_rate(dev: gpulane.Device, per_thread: int, budget_s: float) -> float:
    # Not zeros, which some GPUs compress.
    source = dev.upload(np.random.default_rng(0).random(_COPY_BYTES // 4, np.float32))
    result = benchmark(
        _kernel(dev, "copy", per_thread=per_thread),
        {"source": source, "result": dev.zeros(source.shape, np.float32)},
        workgroups=_COPY_BYTES // (16 * _LANES * per_thread),
        cache="cold",
        budget_s=budget_s,
    )
    return 2 * _COPY_BYTES / _best_s(result) / 1e9


def _grown_rate(
    measure: Callable[[int, float], tuple[float, Benchmark]], sizes: list[int], budget_s: float
) -> tuple[int, float]:
    """The first size that fills the device, and its rate. `measure` gives the operations and their time."""
    size = next((n for n in sizes[:-1] if _best_s(measure(n, budget_s / 20)[1]) >= _LONG_ENOUGH_S), sizes[-1])
    flops, result = measure(size, budget_s)
    return size, flops / _best_s(result) / 1e9


def _arithmetic_rate(dev: gpulane.Device, real: str, budget_s: float) -> float:
    kernel = _kernel(dev, "arithmetic", real=real, per_thread=_ROUNDS)
    # Each chain tends to 2, so no value overflows or becomes subnormal.
    source = dev.upload(np.array([[0.5] * 4, [1] * 4, [0, 1, 2, 3]], np.float32))

    def measure(workgroups: int, budget_s: float) -> tuple[float, Benchmark]:
        arguments = {"source": source, "result": dev.zeros((workgroups * _LANES, 4), np.float32)}
        flops = workgroups * _LANES * _ROUNDS * _FLOPS_PER_ROUND
        return flops, benchmark(kernel, arguments, workgroups=workgroups, budget_s=budget_s)

    return _grown_rate(measure, [16, 64, 256, 1024, 4096, 16384], budget_s)[1]


def _square(side: int) -> NDArray[np.float16]:
    return (np.random.default_rng(0).random((side, side), np.float32) - 0.5).astype(np.float16)


def _matmul_rate(dev: gpulane.Device, budget_s: float) -> tuple[int, float]:
    def measure(side: int, budget_s: float) -> tuple[float, Benchmark]:
        rec, matrix = dev.recorder(), _square(side)
        kernels.record_matmul_f16(rec, dev.upload(matrix), dev.upload(matrix))
        return 2 * side**3, benchmark(rec.build(max_in_flight=1), budget_s=budget_s)

    return _grown_rate(measure, [256, 512, 1024, 2048, 4096], budget_s)


def _mps_rate(dev: gpulane.Device, side: int) -> float | None:
    if dev.metal_device is None:
        return None
    try:
        _, times = time_mps_product(dev.metal_device, _square(side), _square(side), _MPS_RUNS)
    except UnsupportedError as error:
        logger.info("Metal Performance Shaders were not timed: %s", error)
        return None
    best_s = summarize(times).quantile_s(_BEST_SHARE)
    return 2 * side**3 / best_s / 1e9 if best_s > 0 else None
