"""The time to reserve GPU memory and release it, when no other caller wants the ledger.

NVML is the tests' scripted library with 8 GPUs, which answers at once. A real driver adds its own time to
reading each GPU's memory, health and processes. The ledger is in the system's temporary folder.
"""

import argparse
import contextlib
import os
import sys
import tempfile
from pathlib import Path

import _harness
import gpulane
from _harness import Sampler, interleave, timed

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
import scripted_nvml

GPUS = 8
OTHER_LEASES = 8
TARGET_S = 0.002


def install_nvml(scratch: Path) -> None:
    built = scripted_nvml.build(scratch / "built.so")
    cards = [scripted_nvml.Card() for _ in range(GPUS)]
    nvml = scripted_nvml.Nvml(built, scratch / "libnvidia-ml.so.1", cards, record=False)
    for name in ("CUDA", "HIP", "ROCR"):
        os.environ.pop(f"{name}_VISIBLE_DEVICES", None)
    os.environ["GPULANE_NVML_LIBRARY"] = str(nvml.path)


def reservations(*, count: int = 1, others: int = 0) -> Sampler:
    """Times a whole `with` block, beside so many other leases."""

    def reserve_and_release() -> None:
        with gpulane.reserve("1 GiB", count=count):
            pass

    def sample(repetitions: int) -> list[float]:
        with contextlib.ExitStack() as held:
            for _ in range(others):
                held.enter_context(gpulane.reserve("1 GiB"))
            if len(gpulane.leases()) != others:
                raise SystemExit(f"The ledger should have {others} leases: {gpulane.leases()}")
            return list(timed(reserve_and_release)(repetitions))

    return sample


def measure(args: argparse.Namespace, scratch: Path) -> int:
    install_nvml(scratch)
    os.environ["GPULANE_LEASE_DIR"] = str(scratch / "leases")
    report = _harness.Report("leases")
    report.note(f"NVML is a scripted library with {GPUS} GPUs, so no figure here includes a driver's time.")
    samplers = {
        "one GPU": reservations(),
        "two GPUs": reservations(count=2),
        f"one GPU, beside {OTHER_LEASES} leases": reservations(others=OTHER_LEASES),
    }
    results = interleave(samplers, seconds=args.seconds)
    report.table("Reserve and release", results)
    for name, samples in results.items():
        report.ratio(f"{name} / 2 ms", samples, TARGET_S, at_most=1)
    return report.finish(args)


def main() -> int:
    args = _harness.parser(__doc__, seconds=6).parse_args()
    if sys.platform != "linux":
        print("This benchmark runs on Linux alone.")
        return 0
    with tempfile.TemporaryDirectory() as scratch:
        return measure(args, Path(scratch))


if __name__ == "__main__":
    sys.exit(main())
