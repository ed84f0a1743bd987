"""Quantized expert products beside ggml's Vulkan mul_mat_id at its best setting, on the same driver.

Both sides have the same operands, already on the device, and are timed from submission to completion.
ggml spins while it waits, which takes a core from a software driver; LP_NUM_THREADS=1 leaves it its own.
"""

import os
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import gguf
import numpy as np

import _ggml
import _setup
import gpulane
from _harness import Report, Sampler, fastest, interleave, timed
from gpulane import kernels
from gpulane._display import console

F16 = "f16 product of the same size"
# Normalised squared errors: gpulane's own limit, and the one that llama.cpp accepts.
OUR_ERROR, PEER_ERROR = 5e-5, 5e-4
POOL_ROWS = 509


@dataclass(frozen=True)
class Case:
    kind: str
    n: int
    k: int
    tokens: int
    used: int
    per_slot: bool = False
    experts: int = 16

    def __str__(self) -> str:
        return f"{self.kind}, N={self.n}, K={self.k}, {self.tokens} x {self.used} of {self.experts} experts"

    @property
    def flops(self) -> int:
        return 2 * self.tokens * self.used * self.n * self.k


CASES = (
    Case("Q4_K", 1408, 2816, 1, 8),
    *(Case(kind, 2816, 704, 1, 8, per_slot=True) for kind in ("Q8_0", "Q5_0")),
    Case("Q6_K", 1024, 512, 1, 8, per_slot=True),
    *(Case(kind, 256, 1024, 32, 4) for kind in ("Q4_K", "Q8_0", "Q5_0")),
)
MODEL = (Case("Q4_K", 1408, 2816, 270, 8, experts=128), Case("Q8_0", 2816, 704, 270, 8, experts=128))


class Operands:
    """Random ones. Every row of the weights is one of a small pool, so the reference is quick at any size."""

    def __init__(self, case: Case) -> None:
        random, kind = np.random.default_rng(0), gguf.GGMLQuantizationType[case.kind]
        weights, size = gguf.GGML_QUANT_SIZES[kind]
        pool = random.integers(0, 256, (POOL_ROWS, case.k // weights, size), np.uint8)
        scales = pool[..., {"Q4_K": slice(4), "Q6_K": slice(208, 210)}.get(case.kind, slice(2))].view("<f2")
        scales[:] = random.uniform(1e-4, 3e-4, scales.shape)
        self._pool = pool.reshape(POOL_ROWS, -1)
        self._exact = gguf.dequantize(self._pool, kind).astype(np.float64)
        self._picks = random.integers(0, POOL_ROWS, (case.experts, case.n))
        self.x = random.standard_normal((case.tokens, case.used if case.per_slot else 1, case.k), np.float32)
        self.ids = np.argsort(random.random((case.tokens, case.experts)))[:, : case.used].astype(np.int32)

    def raw(self) -> np.ndarray:
        return self._pool[self._picks]

    def product(self, x: np.ndarray, ids: np.ndarray) -> np.ndarray:
        return np.take_along_axis(x @ self._exact.T, self._picks[ids], axis=2)


def check(name: str, got: np.ndarray, wanted: np.ndarray, limit: float) -> float:
    error = ((got.reshape(wanted.shape) - wanted) ** 2).sum() / (wanted**2).sum()
    if not error <= limit:
        raise SystemExit(f"{name} is wrong: its normalised squared error is {error:.1e}")
    return error


def our_samplers(
    dev: gpulane.Device, case: Case, data: Operands, variants: list[str | None]
) -> dict[str, Sampler]:
    weights, samplers = kernels.upload_experts(dev, data.raw(), case.kind), {}
    x, ids = dev.upload(data.x if case.per_slot else data.x[:, 0]), dev.upload(data.ids)
    for variant in variants:
        rec, out = dev.recorder(), dev.zeros((case.tokens, case.used, case.n), np.float32)
        kernels.record_expert_matmul(rec, weights, x, ids, out=out, variant=variant)
        graph = rec.build()
        name = f"gpulane ({variant or 'default: ' + graph.labels[-1].split()[-1]})"
        graph.run()
        check(name, out.read(), data.product(data.x, data.ids), OUR_ERROR)
        samplers[name] = timed(graph.run)
    return samplers


def f16_sampler(dev: gpulane.Device, case: Case, active: int) -> Sampler:
    """As many weights and as many multiplications, with no routing and nothing to unpack."""
    random, rec = np.random.default_rng(0), dev.recorder()
    rows = (round(case.tokens * case.used / active), active * case.n)
    kernels.record_matmul_f16(rec, *(random.random((n, case.k), np.float32).astype(np.float16) for n in rows))
    return timed(rec.build().run)


def peer_samplers(
    peers: list[_ggml.Process], case: Case, data: Operands, seconds: float
) -> dict[str, Sampler]:
    """The two settings that are fastest in a short trial."""
    weights = (case.kind, (case.experts, case.n, case.k), data.raw().tobytes())
    x, ids = ("f32", data.x.shape, data.x.tobytes()), ("i32", data.ids.shape, data.ids.tobytes())
    wanted = data.product(data.x, data.ids)
    # The first three compile side by side. The others then find most of their shaders in the driver's cache.
    for wave in (peers[:3], peers[3:]):
        for peer in wave:
            peer.send("load", weights, x, ids)
        for peer in wave:
            check(peer.name, np.frombuffer(peer.receive(), np.float32), wanted, PEER_ERROR)
    samplers = {peer.name: peer.sample for peer in peers}
    trial = interleave(samplers, seconds=seconds, rounds=3, warmup=0)
    return {name: samplers[name] for name in sorted(trial, key=lambda name: trial[name].median_s)[:2]}


def note_rates(report: Report, top: gpulane.Ceiling, flops: int, read_bytes: float, seconds: float) -> None:
    gflop, gb = flops / seconds / 1e9, read_bytes / seconds / 1e9
    report.note(
        f"gpulane: {gflop:.1f} GFLOP/s, {gflop / top.f32_gflop_per_s:.0%} of the f32 ceiling; "
        f"{gb:.2f} GB/s of weights, {gb / top.copy_gb_per_s:.0%} of the copy ceiling"
    )


def compare(
    dev: gpulane.Device, report: Report, top: gpulane.Ceiling, seconds: float, variants: list[str | None]
) -> None:
    prefix = os.environ.get("GPULANE_GGML_PREFIX")
    if not prefix or dev.adapter.backend != "vulkan":
        raise SystemExit("ggml needs Vulkan and GPULANE_GGML_PREFIX, which `tools/dev bench` sets on Linux.")
    software = dev.adapter.kind == "software"
    peers = [
        _ggml.Process(Path(prefix), name, dev.adapter.name, software=software) for name in _ggml.SETTINGS
    ]
    for case in CASES:
        data, share_s = Operands(case), seconds / len(CASES)
        active = len(np.unique(data.ids))
        ours, theirs = our_samplers(dev, case, data, variants), peer_samplers(peers, case, data, share_s / 5)
        everyone = {**ours, **theirs, F16: f16_sampler(dev, case, active)}
        results = interleave(everyone, seconds=share_s * 0.8, rounds=12, warmup=1)
        report.table(str(case), results)
        default, peer = results[next(iter(ours))], results[fastest(results, list(theirs))]
        report.ratio(f"{case}: ggml / gpulane", peer, default, at_least=1.5)
        report.ratio(f"{case}: f16 / gpulane", results[F16], default)
        note_rates(report, top, case.flops, data.raw().nbytes * active / case.experts, default.median_s)
    for peer in peers:
        peer.close()


def run_model(dev: gpulane.Device, report: Report, top: gpulane.Ceiling, seconds: float) -> None:
    """One layer of a real model, as whole requests: the inputs go up and the result comes back."""
    first, second = (Operands(case) for case in MODEL)
    tensors = []
    for case, data in zip(MODEL, (first, second), strict=True):
        raw, start = data.raw(), time.perf_counter()
        tensors.append(kernels.upload_experts(dev, raw, case.kind))
        dev.synchronize()
        report.note(f"{case}: {raw.nbytes / 2**20:.0f} MiB, uploaded in {time.perf_counter() - start:.2f} s")
    for tokens in (1, MODEL[0].tokens):
        ids = first.ids[:tokens]
        inputs = {
            "x": first.x[:tokens, 0],
            "ids": ids,
            "router_weights": np.full(ids.shape, 0.125, np.float32),
        }
        rec = dev.recorder()
        buffers = {name: rec.input(name, value.shape, value.dtype) for name, value in inputs.items()}
        out = rec.output("y", (tokens, MODEL[1].n), np.float32, zero=False)
        kernels.record_feed_forward(rec, *tensors, **buffers, out=out)
        graph = rec.build(max_in_flight=1)

        gate, up = np.split(first.product(first.x[:tokens], ids), 2, axis=2)
        hidden = 0.5 * gate * (1 + np.tanh(np.sqrt(2 / np.pi) * (gate + 0.044715 * gate**3))) * up
        error = check(
            "The layer", graph.run(inputs)["y"], second.product(hidden, ids).mean(axis=1), OUR_ERROR
        )
        sampler = timed(lambda: graph.run(inputs))  # noqa: B023
        results = interleave({"feed-forward": sampler}, seconds=seconds / 4, rounds=3, warmup=0)
        report.table(f"The layer, {tokens} x {ids.shape[1]} experts (error {error:.0e})", results)
        flops = sum(case.flops // case.tokens * tokens for case in MODEL)
        read_bytes = sum(tensor.nbytes for tensor in tensors) * len(np.unique(ids)) / MODEL[0].experts
        note_rates(report, top, flops, read_bytes, results["feed-forward"].median_s)
        console().print(graph.profile(inputs))
        memory = dev.memory_stats()
        sizes = {"weights": memory.buffer_bytes, "graphs": memory.graph_bytes, "peak": memory.peak_bytes}
        report.note("Device memory: " + ", ".join(f"{name} {n / 2**20:.1f} MiB" for name, n in sizes.items()))


def main() -> int:
    parser = _setup.parser(__doc__, seconds=24)
    parser.add_argument("--model", action="store_true", help="run a real model's layer instead, with no peer")
    parser.add_argument("--variant", action="append", default=[], help="time this variant too")
    args = parser.parse_args()
    dev, report = _setup.open_device("experts", args)
    top = gpulane.ceiling(dev)
    report.note(f"Ceilings: {top.f32_gflop_per_s:.1f} GFLOP/s in f32, {top.copy_gb_per_s:.1f} GB/s copied")
    if args.model:
        run_model(dev, report, top, args.seconds)
    else:
        compare(dev, report, top, args.seconds, [None, *args.variant])
    return report.finish(args)


if __name__ == "__main__":
    sys.exit(main())
