"""Whole language models, as examples/generate.py runs them, beside llama.cpp.

"answers" compares Granite 3.1 1B-A400M in Q4_K_M, and SmolLM2-135M in Q8_0, with llama.cpp on the CPU.
"speed" times Granite beside llama-bench with Vulkan on the same driver. "host" does so on RADV, over a kernel
that executes nothing. The first run downloads 3 GB, unless --random-weights is given.
"""

import argparse
import dataclasses
import itertools
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import _llama
import _setup
import gpulane
from _harness import Report
from _llama import GRANITE, RANDOM_GRANITE, SMOLLM2, Cost

sys.path.append(str(_llama.ROOT / "examples"))
from llm.loading import CheckedFile
from llm.model import Model, Sampling, decode, decode_request, prefill_requests

TEXT = Path(__file__).with_name("model_text.txt")
PROMPTS = [
    "The capital of France is",
    "def fibonacci(n):",
    "Once upon a time, in a small village by the sea,",
]
GREEDY_TOKENS = 24
# The difference of two logits.
NEAR_TIE = 0.3
# llama.cpp rounds activations to 8 bits. Against NumPy, that moved Granite's log-probabilities by up to 1.06.
LLAMA_ERROR = 1.0
CHUNK, CHUNKS = 256, 4
PREFILL, DECODED, HOST_DECODED = 128, 16, 256
CONTEXT = 512
# For a trial of one setting. With cooperative matrices, a prefill on lavapipe can take minutes.
TRIAL_S = 45
SAMPLING = Sampling(temperature=0.8, top_k=40, top_p=0.95, seed=1)
HEADERS = {"rate": "tokens a second", "wall_s": "wall time a token", "cpu_s": "CPU time a token"}


def logits_after(scorer: gpulane.Graph, cache: gpulane.Buffer, ids: list[int]) -> np.ndarray:
    return np.concatenate(
        [scorer.run(one)["logits"][: one["tokens"]] for one in prefill_requests(cache, ids)]
    )


def compare_greedy(report: Report, checked: CheckedFile, model: Model, path: Path) -> None:
    """Both sides go on from gpulane's tokens, so that every token is compared, even after a near-tie."""
    cache, prefill, graph = model.new_cache(), model.build_prefill(), model.build_decode()
    scorer, gaps = model.build_scorer(), []
    with _llama.server(path) as server:
        for text in PROMPTS:
            if (ids := checked.tokenizer.encode(text)) != server.tokenize(text):
                sys.exit(f"The two tokenizers differ on {text!r}.")
            for request in prefill_requests(cache, ids[:-1]):
                prefill.run(request)
            for token in itertools.islice(
                decode(graph, decode_request(cache, ids, Sampling())), GREEDY_TOKENS
            ):
                theirs = server.next_token(ids, 20)
                if (choice := next(iter(theirs))) != token:
                    ours = logits_after(scorer, model.new_cache(), ids)[-1]
                    gaps.append(
                        (abs(ours[token] - ours[choice]), theirs[choice] - theirs.get(token, -np.inf))
                    )
                ids.append(token)
            report.note(ascii(b"".join(map(checked.tokenizer.piece, ids)).decode(errors="replace")))
    count = len(PROMPTS) * GREEDY_TOKENS
    report.note(f"{count - len(gaps)} of {count} greedy tokens are llama.cpp's first choice.")
    for ours, theirs in gaps:
        report.note(
            f"  Two choices differ by {ours:.2f} in gpulane's logits, and by {theirs:.2f} in llama.cpp's."
        )
    clear = sum(ours > NEAR_TIE or theirs > NEAR_TIE + LLAMA_ERROR for ours, theirs in gaps)
    report.figure(f"{path.stem}: different choices that are not near-ties", clear, at_most=0)


def compare_perplexity(report: Report, checked: CheckedFile, model: Model, path: Path) -> None:
    ids, losses = checked.tokenizer.encode(TEXT.read_text(encoding="utf-8")), []
    cache, scorer = model.new_cache(), model.build_scorer()
    for chunk in np.reshape(ids[: CHUNK * CHUNKS], (CHUNKS, CHUNK)).tolist():
        logits = logits_after(scorer, cache, chunk)
        for row, token in zip(logits[CHUNK // 2 : -1], chunk[CHUNK // 2 + 1 :], strict=True):
            losses.append(np.logaddexp.reduce(row, dtype=np.float64) - row[token])
    ours, theirs = float(np.exp(np.mean(losses))), _llama.perplexity(path, TEXT, CHUNK, CHUNKS)
    report.note(f"Perplexity over {len(losses)} tokens: gpulane {ours:.4f}, llama.cpp {theirs:.4f}")
    report.figure(f"{path.stem}: the difference in perplexity", 100 * abs(ours / theirs - 1), "%", at_most=1)


def answers(dev: gpulane.Device, report: Report, args: argparse.Namespace) -> None:
    for name in (SMOLLM2, GRANITE):
        checked = CheckedFile(path := _llama.model_file(args.models, name))
        model = checked.upload(dev, CONTEXT)
        report.note("")
        compare_greedy(report, checked, model, path)
        compare_perplexity(report, checked, model, path)


class Granite:
    """The work that llama-bench times, from an empty cache. Only ours also samples each token."""

    def __init__(self, dev: gpulane.Device, args: argparse.Namespace) -> None:
        self.path = _llama.model_file(args.models, RANDOM_GRANITE if args.random_weights else GRANITE)
        self.checked = CheckedFile(self.path)
        model = self.checked.upload(dev, CONTEXT)
        self.cache, self.prefiller, self.decoder = (
            model.new_cache(),
            model.build_prefill(),
            model.build_decode(),
        )
        # As llama-bench's are.
        self._ids = np.random.default_rng(0).integers(0, len(self.checked.tokenizer.tokens), PREFILL).tolist()
        self.run(prompt=PREFILL)

    def run(self, *, prompt: int = 1, decoded: int = 1) -> None:
        """A prompt's last token is decoded, so that it ends with a token that the host has read."""
        for request in prefill_requests(self.cache, self._ids[: prompt - 1]):
            self.prefiller.run(request)
        tokens = decode(self.decoder, decode_request(self.cache, self._ids[:prompt], SAMPLING))
        for _ in itertools.islice(tokens, decoded):
            pass

    def cost(self, **work: int) -> Cost:
        self.run()
        wall_s, cpu_s = time.perf_counter(), time.process_time()
        self.run(**work)
        (tokens,) = work.values()
        return Cost((time.perf_counter() - wall_s) / tokens, (time.process_time() - cpu_s) / tokens)


def rows(costs: dict[str, Cost]) -> dict[str, dict[str, float]]:
    return {name: {"rate": 1 / one.wall_s, **vars(one)} for name, one in costs.items()}


def race(
    report: Report, args: argparse.Namespace, title: str, contenders: dict[str, Callable[[], Cost]]
) -> list[Cost]:
    """Each contender's median, over rounds in which they take turns."""
    rounds = [[dataclasses.astuple(one()) for one in contenders.values()] for _ in range(args.rounds)]
    costs = [Cost(*map(statistics.median, zip(*one, strict=True))) for one in zip(*rounds, strict=True)]
    report.figures(title, HEADERS, rows(dict(zip(contenders, costs, strict=True))))
    return costs


def best_setting(report: Report, args: argparse.Namespace, path: Path, adapter: str, **work: int) -> str:
    """llama.cpp's fastest."""
    if args.setting:
        return args.setting
    costs = {}
    for name in _llama.SETTINGS:
        try:
            costs[name] = _llama.bench(path, adapter, name, timeout_s=TRIAL_S, **work)
        except TimeoutError as error:
            report.note(f"With the setting {name!r}, {error}.")
    if not costs:
        sys.exit("No setting of llama.cpp's finished in time. Choose one with --setting.")
    report.figures(f"llama.cpp's settings, on {path.name}", HEADERS, rows(costs))
    return min(costs, key=lambda name: costs[name].wall_s)


def speed(dev: gpulane.Device, report: Report, args: argparse.Namespace) -> None:
    ours, adapter = Granite(dev, args), dev.adapter.name
    dev.synchronize()
    held, weights = dev.memory_stats(), sum(one.n_bytes for one in ours.checked.file.tensors.values())
    report.note("")
    report.figure("Dispatches for a token", ours.decoder.dispatch_count, at_most=250)
    report.note(
        f"Device memory is {held.total_bytes / 1e6:.0f} MB, with {held.graph_bytes / 1e6:.1f} for graphs "
        f"and {held.staging_bytes / 1e6:.1f} for staging. The file's weights are {weights / 1e6:.0f} MB, "
        f"and a cache of {CONTEXT} positions is {ours.cache.nbytes / 1e6:.0f} MB."
    )
    report.ratio(
        "Device memory / weights and cache", held.total_bytes, weights + ours.cache.nbytes, at_most=1.1
    )
    short = _llama.first_layers(ours.path, 2)
    for title, work in (
        ("Decoding", {"decoded": args.decoded}),
        (f"A prefill of {PREFILL}", {"prompt": PREFILL}),
    ):
        report.note("")
        setting = best_setting(report, args, short, adapter, **work)
        contenders = {
            "gpulane": lambda work=work: ours.cost(**work),
            f"llama.cpp, Vulkan ({setting})": lambda w=work, s=setting: _llama.bench(
                ours.path, adapter, s, **w
            ),
        }
        mine, theirs = race(report, args, title, contenders)
        report.ratio(f"{title}: llama.cpp / gpulane, in wall time", theirs.wall_s, mine.wall_s, at_least=2)
        report.ratio(f"{title}: llama.cpp / gpulane, in CPU time", theirs.cpu_s, mine.cpu_s, at_least=2)


def host(dev: gpulane.Device, report: Report, args: argparse.Namespace) -> None:
    report.note("Nothing executes, and the kernel's time is left out.")
    ours, adapter = Granite(dev, args), dev.adapter.name
    setting = best_setting(report, args, ours.path, adapter, decoded=HOST_DECODED)
    contenders = {
        "gpulane": lambda: ours.cost(decoded=HOST_DECODED),
        f"llama.cpp, Vulkan ({setting})": lambda: _llama.bench(
            ours.path, adapter, setting, decoded=HOST_DECODED
        ),
    }
    mine, theirs = race(report, args, "The host's time for a token", contenders)
    report.figure("Dispatches for a token on this driver", ours.decoder.dispatch_count, at_most=250)
    report.ratio("Host: llama.cpp / gpulane, in wall time", theirs.wall_s, mine.wall_s, at_least=100)
    report.ratio("Host: llama.cpp / gpulane, in CPU time", theirs.cpu_s, mine.cpu_s, at_least=100)


def main() -> int:
    parts = {part.__name__: part for part in (speed, answers, host)}
    parser = _setup.parser(__doc__, paced=False)
    parser.add_argument("--only", choices=parts, action="append", help="run this part; may be repeated")
    parser.add_argument("--decoded", type=int, default=DECODED, help="tokens in each timed run of decoding")
    parser.add_argument("--rounds", type=int, default=3, help="of each race; --seconds has no effect here")
    parser.add_argument("--setting", choices=_llama.SETTINGS, help="llama.cpp's; by default each is tried")
    parser.add_argument(
        "--models", type=Path, default=_llama.ROOT / ".dev/models", help="where the files are kept"
    )
    parser.add_argument(
        "--random-weights",
        action="store_true",
        help="time a model of Granite's shape, and compare no answers",
    )
    args = parser.parse_args()
    if args.random_weights:
        del parts["answers"]
    # `tools/dev bench` runs this twice: on the default device, and then on a posed chip.
    posed = "GPULANE_TEST_CHIP" in os.environ
    chosen = [
        part for name, part in parts.items() if name in (args.only or parts) and (part is host) == posed
    ]
    if not chosen:
        return 0
    if posed and args.json:
        args.json = args.json.with_stem(f"{args.json.stem}-host")
    dev, report = _setup.open_device("model", args)
    if args.random_weights:
        report.note("The model has Granite's shapes and formats, and random weights.")
    for part in chosen:
        part(dev, report, args)
    return report.finish(args)


if __name__ == "__main__":
    sys.exit(main())
