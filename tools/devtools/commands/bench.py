"""Run every benchmark, or one: bench [NAME [ITS OPTIONS]]."""

import argparse
import sys
from pathlib import Path

from .. import chips, conda, mesa, project, venv
from ..shell import ROOT, Failure, call, left_out, say

_OVER_THE_NOOP_KERNEL = ("host", "parameters")


def run(arguments: list[str]) -> None:
    scripts = {path.stem: path for path in sorted((ROOT / "benchmarks").glob("[!_]*.py"))}
    if arguments and not arguments[0].startswith("-"):
        name, *arguments = arguments
        if name not in scripts:
            raise Failure(f"there is no benchmark {name!r}; there are: {', '.join(scripts)}")
        scripts = {name: scripts[name]}
    project.build("bench")
    environment = {**project.runtime_environment(), "GPULANE_HEADER_DIR": str(project.HEADERS)}
    if sys.platform == "linux":  # glslang compiles the bare Vulkan loop's shaders
        environment["GPULANE_TEST_PREFIX"] = str(conda.tools())
    if {"experts", "model"} & scripts.keys() and sys.platform == "linux":
        environment["GPULANE_GGML_PREFIX"] = str(conda.ggml())
    failed = []
    for name, script in scripts.items():
        say(f"benchmarks/{script.name}")
        try:
            if name in _OVER_THE_NOOP_KERNEL:
                _run_on_chips(script, arguments, environment)
            else:
                call(venv.PYTHON, script, *arguments, env=environment)
            if name == "model" and "--help" not in arguments:  # on a chip, it measures the host's time
                _run_on_chips(script, [*arguments, "--chip", "radv:navi31"], environment)
        except Failure as failure:
            failed.append(f"{name} ({failure})")
    if failed:
        raise Failure(f"failed: {', '.join(failed)}")


def _run_on_chips(script: Path, arguments: list[str], environment: dict[str, str]) -> None:
    """Run a benchmark on each production driver that --chip names. Each gets its own JSON file."""
    if why := mesa.obstacle():
        left_out("Mesa's production drivers", why)
        return
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--chip", action="append", default=[])
    parser.add_argument("--json", type=Path)
    options, rest = parser.parse_known_args(arguments)
    chosen = chips.select(options.chip) or chips.ONE_OF_EACH_VENDOR
    for chip in chosen:
        file = options.json
        if file and len(chosen) > 1:
            file = file.with_stem(f"{file.stem}-{chip.replace(':', '-')}")
        output = ["--json", file] if file else []
        variables = environment | chips.environment(chip) | {"GPULANE_TEST_LAUNCHER": chips.launcher(chip)}
        call(chips.python(chip), script, *rest, *output, env=variables)
