"""Test on Mesa's production GPU drivers, over a kernel that executes nothing: drivers --help."""

import argparse
from pathlib import Path

from .. import chips, mesa
from ..passes import Pass, run_two_at_a_time
from ..shell import DEV, Failure, call, left_out, say
from . import test

_USAGE = """tools/dev drivers [--quick] [CHIP ...] [-- PYTEST_ARGUMENTS]
       tools/dev drivers [--quick] [CHIP ...] --python SCRIPT [ITS ARGUMENTS]"""


def _parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        usage=_USAGE, description="Run tests/drivers, or a script, on each chip."
    )
    parser.add_argument("chips", nargs="*", help=f"a driver, or any of: {', '.join(chips.ALL)}; default: all")
    parser.add_argument(
        "--quick",
        action="store_true",
        help=f"fewer kernels; by default on {', '.join(chips.ONE_OF_EACH_VENDOR)}",
    )
    parser.add_argument("--python", action="store_true", help="give the rest to Python, with no validation")
    end = next((i for i, word in enumerate(arguments) if word in ("--", "--python")), len(arguments))
    return parser.parse_args(arguments[: end + 1], argparse.Namespace(rest=arguments[end + 1 :]))


def run(arguments: list[str]) -> None:
    options = _parse(arguments)
    chosen = chips.select(options.chips) or (chips.ONE_OF_EACH_VENDOR if options.quick else chips.ALL)
    if why := mesa.obstacle():
        left_out("Mesa's production drivers", why)
        return
    env = test.environment() | ({"GPULANE_TEST_QUICK": "1"} if options.quick else {})
    # pytest takes `testpaths` only if its arguments name no tests.
    pytest = ["--driver=system", "--validate", "-o", "testpaths=tests/drivers"]
    if not options.python and not options.rest:
        passes = [Pass(chip, pytest, chips.environment(chip), chips.python(chip)) for chip in chosen]
        run_two_at_a_time(passes, env, DEV / "drivers" / "logs")
        return
    failed = []
    for chip in chosen:
        python, variables = chips.python(chip), env | chips.environment(chip)
        say(chip)
        try:
            if options.python:
                call(python, *options.rest, env=variables, cwd=Path.cwd())
            else:
                call(python, "-m", "pytest", *pytest, *options.rest, env=variables)
        except Failure as failure:
            failed.append(f"{chip}: {failure}")
    if failed:
        raise Failure("\n".join(failed))
