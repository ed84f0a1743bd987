"""Test the installed gpulane on a hosted Mac or Windows runner; arguments go to pytest.

Some virtual Macs have no Metal device. There the build and the probes are still checked, with a warning.
"""

import subprocess
import sys
from pathlib import Path

import gpulane

TESTS = Path(__file__).resolve().parents[1] / "tests"


def main() -> None:
    found = gpulane.discover()
    if sys.platform == "darwin" and not (found.gpus or found.excluded or gpulane.adapters()):
        print("::warning::This runner has no Metal device, so no kernel was run.")
        commands = [["gpulane", "--json"]]
    else:
        commands = [["gpulane", "demo"], ["pytest", TESTS / "conformance", *sys.argv[1:]]]
    for command in commands:
        subprocess.run([sys.executable, "-m", *command], check=True)


if __name__ == "__main__":
    main()
