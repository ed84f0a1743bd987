#!/usr/bin/env python3
"""Run gpulane's selftest, conformance suite and benchmarks on this machine's GPU.

It needs Python 3.12, NumPy and a Vulkan driver. It installs nothing, and uses no network.

  python3 run.py                          all three
  python3 run.py selftest [OPTIONS]       the options of `gpulane selftest`
  python3 run.py conformance [OPTIONS]    the options of pytest, such as --validate or -k WORD
  python3 run.py bench [NAME] [OPTIONS]   every benchmark, or one
  python3 run.py python ARGUMENTS         Python, with gpulane on its path
"""

import argparse
import importlib.util
import json
import os
import shlex
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path
from typing import IO

HERE = Path(__file__).resolve().parent
PYTHON_VERSION = (3, 12)
PARTS = ("selftest", "conformance", "bench")
# Some container hosts mount NVIDIA's driver here, where no loader looks for its manifests.
_NVIDIA_DATA = Path("/usr/local/nvidia/share")
_DRIVER_FOLDERS = ("/etc/vulkan/icd.d", "/usr/share/vulkan/icd.d")
_OFFLINE_OPTIONS = {"model": ["--random-weights"]}
_LIST_ABSENT = """
import ctypes, sys
for name in sys.argv[1:]:
    try:
        ctypes.CDLL(name)
    except OSError:
        print(name)
"""


def unpack(root: Path) -> None:
    for path in sorted(HERE.glob("*.tar.xz")):
        with tarfile.open(path) as archive:
            archive.extractall(root, filter="data")


def environment(root: Path) -> dict[str, str]:
    """This process's variables, with what leads to the bundle's packages, libraries and tools."""
    env = dict(os.environ)

    def extend(name: str, *folders: object, default: str = "") -> None:
        env[name] = os.pathsep.join(filter(None, [env.get(name) or default, *map(str, folders)]))

    # The machine's own libraries come first, since its driver was built for them.
    spare, needed = root / "spare-libraries", root / "needed-libraries"
    needed.mkdir()
    names = sorted(path.name for path in spare.iterdir())
    for name in subprocess.check_output([sys.executable, "-c", _LIST_ABSENT, *names], text=True).split():
        (needed / name).symlink_to(spare / name)
    extend("LD_LIBRARY_PATH", needed)
    registered = any(path for folder in _DRIVER_FOLDERS for path in Path(folder).glob("nvidia*.json"))
    if _NVIDIA_DATA.is_dir() and not registered:
        extend("XDG_DATA_DIRS", _NVIDIA_DATA, default="/usr/local/share:/usr/share")
        usual = "/etc/glvnd/egl_vendor.d:/usr/share/glvnd/egl_vendor.d"
        extend("__EGL_VENDOR_LIBRARY_DIRS", _NVIDIA_DATA / "glvnd/egl_vendor.d", default=usual)
    return env | {
        "PYTHONPATH": os.pathsep.join(filter(None, [str(root / "packages"), env.get("PYTHONPATH")])),
        "PYTHONUNBUFFERED": "1",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",  # the machine's own plugins may need another pytest
        "GPULANE_CACHE_DIR": str(root / "cache"),
        "GPULANE_TEST_PREFIX": str(root / "tools"),
        "GPULANE_GGML_PREFIX": str(root / "ggml"),
        "GPULANE_HEADER_DIR": str(root / "prebuilt"),
        "CC": shlex.quote(str(root / "prebuilt/compiler")),
        "CXX": str(root / "prebuilt/compiler"),
    }


class Steps:
    """Runs each step in a process of its own, so that the others run whatever happens to one."""

    def __init__(self, root: Path, out: Path, log: IO[str]) -> None:
        self._root, self._out, self._log, self._env = root, out, log, environment(root)
        self.outcomes: list[tuple[str, int, float]] = []

    def say(self, text: str) -> None:
        for stream in (sys.stdout, self._log):
            print(text, end="", file=stream, flush=True)

    def selftest(self, options: list[str]) -> None:
        self._run("selftest", "-m", "gpulane", "selftest", "--output", self._out / "selftest.json", *options)

    def conformance(self, options: list[str]) -> None:
        pytest = ["-m", "pytest", "-p", "pytest_timeout", "-q", f"--junitxml={self._out / 'conformance.xml'}"]
        self._run("conformance", *pytest, "tests/conformance", "--driver=system", *options)

    def bench(self, options: list[str]) -> None:
        scripts = {path.stem: path for path in sorted((self._root / "benchmarks").glob("[!_]*.py"))}
        if options and not options[0].startswith("-"):
            name, *options = options
            if name not in scripts:
                sys.exit(f"There is no benchmark {name!r}. There are: {', '.join(scripts)}.")
            scripts = {name: scripts[name]}
        reports = {}
        for name, script in scripts.items():
            file = self._root / f"{name}.json"
            self._run(f"bench {name}", script, "--json", file, *_OFFLINE_OPTIONS.get(name, []), *options)
            reports[name] = json.loads(file.read_text()) if file.exists() else None
            (self._out / "benchmarks.json").write_text(
                json.dumps({"version": 1, "reports": reports}, indent=1)
            )

    def _run(self, title: str, *arguments: object) -> None:
        self.say(f"\n==> {title}\n")
        start = time.monotonic()
        with subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            cwd=self._root,
            env=self._env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        ) as child:
            for line in child.stdout:
                self.say(line)
        self.outcomes.append((title, child.returncode, time.monotonic() - start))


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--out", type=Path, default=Path("gpulane-results"), help="the folder for results")
    parser.add_argument("part", nargs="?", choices=(*PARTS, "python"))
    parser.add_argument("options", nargs=argparse.REMAINDER)
    args = parser.parse_args()
    if sys.version_info[:2] != PYTHON_VERSION:
        sys.exit(
            "This bundle is for Python {}.{}, and this is {}.{}.".format(*PYTHON_VERSION, *sys.version_info)
        )
    if importlib.util.find_spec("numpy") is None:
        sys.exit(f"This bundle needs NumPy, which {sys.executable} does not have.")

    with tempfile.TemporaryDirectory(prefix="gpulane-bundle-") as folder:
        root = Path(folder)
        unpack(root)
        if args.part == "python":
            return subprocess.run([sys.executable, *args.options], env=environment(root)).returncode
        args.out.mkdir(parents=True, exist_ok=True)
        with open(args.out / "log.txt", "a", encoding="utf-8") as log:
            steps = Steps(root, args.out.resolve(), log)
            steps.say(f"gpulane {(root / 'revision').read_text()}\n")
            for part in [args.part] if args.part else PARTS:
                getattr(steps, part)(args.options)
            steps.say(f"\n==> The results are in {args.out}\n")
            for title, status, seconds in steps.outcomes:
                steps.say(f"{'FAILED' if status else 'passed'}  {title} ({seconds:.0f} s)\n")
    return int(any(status for _, status, _ in steps.outcomes))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
