"""Discovery's hot calls and its import, beside nvidia-ml-py and psutil.

Both sides call one library: the tests' scripted NVML with 8 GPUs, which answers at once. So these are the
costs of the callers alone. With --real, both call this machine's own NVML instead.
"""

import argparse
import ctypes
import dataclasses
import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import psutil
import pynvml

import _harness
import gpulane
from _harness import Sampler, interleave, paced, timed

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
import scripted_nvml

GPUS = 8
BATCH = 20  # a call of about a microsecond is too short for the clock
PAUSE_S = 0.001

_TIME_IMPORT = "from time import perf_counter as now; start = now(); import {}; print(now() - start)"


def import_sampler(module: str, scratch: Path) -> Sampler:
    """The first import, which is a warm-up, leaves byte code for the rest."""
    command = [sys.executable, "-X", f"pycache_prefix={scratch}", "-c", _TIME_IMPORT.format(module)]
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    return lambda count: [float(subprocess.check_output(command, env=environment)) for _ in range(count)]


def batched(call: Callable[[], object]) -> Sampler:
    def batch() -> None:
        for _ in range(BATCH):
            call()

    return lambda count: [seconds / BATCH for seconds in timed(batch)(count)]


def install_nvml(scratch: Path) -> scripted_nvml.Nvml:
    cards = [
        scripted_nvml.Card(free=(index + 1) << 30, utilization=10 * index, processes={1000 + index: 1 << 30})
        for index in range(GPUS)
    ]
    built = scripted_nvml.build(scratch / "built.so")
    nvml = scripted_nvml.Nvml(built, scratch / "libnvidia-ml.so.1", cards, record=False)
    for name in ("CUDA", "HIP", "ROCR"):
        os.environ.pop(f"{name}_VISIBLE_DEVICES", None)
    os.environ["GPULANE_NVML_LIBRARY"] = str(nvml.path)
    pynvml.nvmlLib = ctypes.CDLL(str(nvml.path))
    return nvml


def load_through_pynvml(handle: object) -> tuple[object, ...]:
    """The calls that usage() makes for one GPU, but for the list of MPS clients, which this NVML lacks."""
    memory = pynvml.nvmlDeviceGetMemoryInfo(handle)
    processes = pynvml.nvmlDeviceGetComputeRunningProcesses(handle)
    processes += pynvml.nvmlDeviceGetGraphicsRunningProcesses(handle)
    return (
        memory.used,
        memory.total,
        pynvml.nvmlDeviceGetUtilizationRates(handle).gpu / 100,
        pynvml.nvmlDeviceGetTemperatureV(handle, pynvml.NVML_TEMPERATURE_GPU),
        pynvml.nvmlDeviceGetPowerUsage(handle) / 1000,
        pynvml.nvmlDeviceGetEnforcedPowerLimit(handle) / 1000,
        tuple([(process.pid, process.usedGpuMemory) for process in processes]),
    )


def compare(
    report: _harness.Report,
    title: str,
    read: Callable[..., object],
    peer: Callable[[], object],
    seconds: float,
) -> None:
    """A deadline needs another thread, which calls in a burst share, so both paces are measured."""
    ours = {"gpulane": read, "gpulane, no deadline": lambda: read(timeout_s=math.inf)}
    calls = {**ours, "nvidia-ml-py": peer}
    results = interleave({name: batched(call) for name, call in calls.items()}, seconds=seconds / 2)
    report.table(f"{title} (each sample is the mean of {BATCH} calls)", results)
    for name in ours:
        report.ratio(f"nvidia-ml-py / {name}", results["nvidia-ml-py"], results[name], at_least=5)
    samplers = {name: paced(timed(call), PAUSE_S) for name, call in calls.items()}
    results = interleave(samplers, seconds=seconds / 2)
    report.table(f"{title} (calls {PAUSE_S * 1000:g} ms apart)", results)
    for name in ours:
        report.ratio(f"nvidia-ml-py / {name}, apart", results["nvidia-ml-py"], results[name])


def check_answers(nvml: scripted_nvml.Nvml, loop: Callable[[], list], load_loop: Callable[[], list]) -> None:
    for _ in range(2):  # the second time shows that each side's figures are fresh
        expected = [card.free for card in nvml.cards]
        answers = [loop(), [*gpulane.free_memory(overhead=0).values()][:GPUS]]
        answers.append([gpu.free_bytes for gpu in gpulane.discover(overhead=0).gpus][:GPUS])
        if answers != [expected] * 3:
            raise SystemExit(f"The answers differ: {answers}")
        if (loads := [dataclasses.astuple(load) for load in gpulane.usage().values()][:GPUS]) != load_loop():
            raise SystemExit(f"The loads differ: {loads} and {load_loop()}")
        nvml.cards[0].free += 1
        nvml.update()


def measure(args: argparse.Namespace, scratch: Path) -> int:
    nvml = None if args.real else install_nvml(scratch)
    pynvml.nvmlInit()
    handles = [pynvml.nvmlDeviceGetHandleByIndex(index) for index in range(pynvml.nvmlDeviceGetCount())]
    memory_of = pynvml.nvmlDeviceGetMemoryInfo

    def loop() -> list[int]:
        return [memory_of(handle).free for handle in handles]

    def load_loop() -> list[tuple[object, ...]]:
        return [load_through_pynvml(handle) for handle in handles]

    def psutil_and_loop() -> object:
        return psutil.virtual_memory(), loop()

    report = _harness.Report("discovery")
    if nvml:
        report.note(f"NVML is a scripted library with {GPUS} GPUs, so no figure includes a driver's time.")
        report.note("Its figures stand still, so free_memory() copies its last dict after reading them.")
        check_answers(nvml, loop, load_loop)
    else:
        names = ", ".join(map(pynvml.nvmlDeviceGetName, handles))
        report.note(f"NVML is that of driver {pynvml.nvmlSystemGetDriverVersion()}, with: {names}")

    seconds = args.seconds / 4
    compare(report, f"Free memory of {len(handles)} GPUs", gpulane.free_memory, loop, seconds)
    compare(report, f"Load of {len(handles)} GPUs", gpulane.usage, load_loop, seconds)

    peers = "psutil + nvidia-ml-py"
    results = interleave({"gpulane": timed(gpulane.discover), peers: timed(psutil_and_loop)}, seconds=seconds)
    report.table("A repeated discover()", results)
    report.ratio(f"gpulane / ({peers})", results["gpulane"], results[peers], at_most=4)

    samplers = {module: import_sampler(module, scratch / "pyc") for module in ("gpulane", "pynvml")}
    results = interleave(samplers, seconds=seconds, rounds=5, warmup=1)
    report.table("Import", results)
    report.ratio("pynvml / gpulane", results["pynvml"], results["gpulane"], at_least=1)
    return report.finish(args)


def main() -> int:
    parser = _harness.parser(__doc__, seconds=16)
    parser.add_argument("--real", action="store_true", help="use this machine's NVML, and check no answers")
    args = parser.parse_args()
    if sys.platform != "linux":
        print("This benchmark runs on Linux alone.")
        return 0
    with tempfile.TemporaryDirectory() as scratch:
        return measure(args, Path(scratch))


if __name__ == "__main__":
    sys.exit(main())
