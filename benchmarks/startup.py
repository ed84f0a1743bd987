"""From process start to the first answer that needs 50 kernels, cold and warm, beside the peers.

Cold: gpulane's cache and the driver's own shader cache are both empty. Warm: both hold what an earlier
process of the same library left. The peers have no disk cache of their own, but they get the driver's.
"""

import compileall
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import _first_answer
import _setup
import gpulane
from _harness import Sampler, fastest, interleave

# gpulane's, Mesa's and NVIDIA's.
CACHE_VARIABLES = ("GPULANE_CACHE_DIR", "MESA_SHADER_CACHE_DIR", "__GL_SHADER_DISK_CACHE_PATH")


def first_answer_s(
    command: list[str], environment: dict[str, str], caches: Path, expected: list[int]
) -> float:
    for name in CACHE_VARIABLES:
        (caches / name).mkdir(mode=0o700, parents=True, exist_ok=True)
    environment = environment | {name: str(caches / name) for name in CACHE_VARIABLES}
    with tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=errors) as child:
            line = child.stdout.readline()
            elapsed = time.perf_counter() - start
        if child.returncode != 0 or not line or json.loads(line) != expected:
            errors.seek(0)
            raise SystemExit(
                f"{command[2]} gave exit status {child.returncode} and {line!r}\n{errors.read()}"
            )
    return elapsed


def main() -> int:
    parser = _setup.parser(__doc__)
    parser.add_argument("--kernels", type=int, default=50)
    parser.add_argument("--rounds", type=int, default=3, help="each starts every library at least once")
    args = parser.parse_args()
    environment = dict(os.environ)  # before the peers' driver is named in it
    environment.pop("MESA_SHADER_CACHE_DISABLE", None)
    dev, report = _setup.open_device("startup", args)
    with dev:
        options = [args.engine, str(args.kernels), dev.adapter.name, *(_setup.software_driver(dev) or ())]
    # pip does this for an installed package, as it has for the peers, but not for a checkout.
    compileall.compile_dir(Path(gpulane.__file__).parent, quiet=1)
    expected = _first_answer.expected(args.kernels)
    libraries = ("gpulane", *_setup.PEERS)

    with tempfile.TemporaryDirectory() as scratch:
        filled = {}

        def sampler(library: str, *, cold: bool) -> Sampler:
            command = [sys.executable, _first_answer.__file__, library, *options]

            def start() -> float:
                if cold:
                    filled[library] = Path(tempfile.mkdtemp(dir=scratch))
                return first_answer_s(command, environment, filled[library], expected)

            return lambda count: [start() for _ in range(count)]

        for state in ("cold", "warm"):  # in this order: the cold starts fill the caches
            samplers = {library: sampler(library, cold=state == "cold") for library in libraries}
            results = interleave(samplers, seconds=args.seconds / 2, rounds=args.rounds, warmup=0)
            report.table(f"First answer with {args.kernels} kernels, {state}", results)
            peer = fastest(results, _setup.PEERS)
            report.ratio(f"{state.capitalize()}, {peer} / gpulane", results[peer], results["gpulane"])
    return report.finish(args)


if __name__ == "__main__":
    sys.exit(main())
