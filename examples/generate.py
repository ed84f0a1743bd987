"""Continue a prompt with a llama, granitemoe or qwen3moe model, from its GGUF file alone.

    pip install gguf jinja2 "tokenizers>=1"
    python examples/generate.py MODEL.gguf --prompt "The capital of France is" --max-tokens 32 --temperature 0

examples/make_gguf.py makes a file to try. Each token is one request to one graph, sampling included.
"""

import argparse
import itertools
import json
import os
import re
import secrets
import sys
import time
from collections.abc import Iterator

import gpulane
from llm import loading
from llm.chat import ChatTemplate
from llm.gguf_file import ModelError
from llm.model import Sampling, decode, decode_request, prefill_requests, require_room

# A model can write anything, and a terminal would obey these.
CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def parse() -> argparse.Namespace:
    parser, within = loading.make_parser(__doc__), loading.within
    parser.add_argument("--prompt", required=True, help="the text to continue")
    parser.add_argument("--chat", action="store_true", help="answer the prompt, by the file's chat template")
    parser.add_argument("--max-tokens", type=within(int, 0), default=256, metavar="N", help="default: 256")
    parser.add_argument("--temperature", type=within(float, 0), default=0.8, help="0 is greedy; default: 0.8")
    parser.add_argument("--top-k", type=within(int, 0), default=40, help="0 keeps all; default: 40")
    parser.add_argument("--top-p", type=within(float, 0, 1), default=0.95, help="default: 0.95")
    parser.add_argument("--seed", type=within(int, 0), default=secrets.randbits(32), help="default: random")
    parser.add_argument("--context", type=within(int, 1), metavar="N", help="default: the model's own")
    parser.add_argument(
        "--json", action="store_true", help="print text, token_ids and tokens_per_s at the end"
    )
    return parser.parse_args()


def show(text: str) -> None:
    if sys.stdout.isatty():
        text = CONTROL_CHARACTERS.sub(lambda found: ascii(found[0])[1:-1], text)
    print(text, end="", flush=True)


def timed(tokens: Iterator[int], times_s: list[float]) -> Iterator[int]:
    while True:
        start = time.perf_counter()
        token = next(tokens)
        times_s.append(time.perf_counter() - start)
        yield token


def generate(args: argparse.Namespace) -> None:
    checked = loading.CheckedFile(args.model)
    tokenizer = checked.tokenizer
    if args.chat:
        prompt = ChatTemplate(checked.file, tokenizer).prompt([("user", args.prompt)])
    else:
        prompt = tokenizer.encode(args.prompt)
    most = min(args.max_tokens, require_room(prompt, checked.context(args.context)))

    ids: list[int] = []
    times_s: list[float] = []
    text, characters = "", tokenizer.decoder()
    with gpulane.Device(engine=args.engine) as dev:
        model = checked.upload(dev, len(prompt) + max(most - 1, 0))
        with loading.console.status("Compiling, and reading the prompt"):
            cache, prefill, graph = model.new_cache(), model.build_prefill(), model.build_decode()
            for request in prefill_requests(cache, prompt[:-1]):
                prefill.run(request)
        sampling = Sampling(args.temperature, args.top_k, args.top_p, args.seed)
        drawn = itertools.islice(timed(decode(graph, decode_request(cache, prompt, sampling)), times_s), most)
        for token in itertools.chain(
            itertools.takewhile(lambda one: one not in tokenizer.ends, drawn), [None]
        ):
            ids += [] if token is None else [token]
            text += (piece := characters(token))
            if not args.json:
                show(piece)

    # A driver may finish compiling during the first token.
    steady_s = times_s[1:] or times_s
    rate = len(steady_s) / sum(steady_s) if steady_s else None
    reason = "length" if len(ids) == most else "stop"
    if args.json:
        print(json.dumps({"text": text, "token_ids": ids, "tokens_per_s": rate, "finish_reason": reason}))
        return
    print()
    full = " The context is full." if len(ids) == most < args.max_tokens else ""
    if rate:
        print(f"{len(ids)} tokens, {rate:.1f} a second, on {dev.adapter.name}.{full}", file=sys.stderr)


def main() -> None:
    args = parse()
    sys.stdout.reconfigure(errors="backslashreplace")
    try:
        generate(args)
    except (ModelError, gpulane.Error) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:  # as from `| head`; Python would complain again as it flushes
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


if __name__ == "__main__":
    main()
