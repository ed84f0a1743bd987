"""Run the tests in every configuration; or, with arguments, run pytest once with them."""

import os
import sys
from pathlib import Path

from .. import apt, conda, hip, older_system, project, venv
from ..passes import Pass, run_two_at_a_time
from ..shell import DEV, Failure, call, left_out

SWIFTSHADER = "usr/lib/chromium/vk_swiftshader_icd.json"


def environment() -> dict[str, str]:
    """Build gpulane, set up all that the tests need, and return their variables."""
    project.build("test")
    result = project.runtime_environment()
    if sys.platform != "linux":
        return result
    result["GPULANE_TEST_PREFIX"] = str(conda.tools())
    result["GPULANE_HEADER_DIR"] = str(project.HEADERS)
    result |= older_system.environment() | hip.environment()
    if swiftshader := os.environ.get("GPULANE_TEST_SWIFTSHADER") or _swiftshader():
        result["GPULANE_TEST_SWIFTSHADER"] = str(swiftshader)
    return result


def _swiftshader() -> Path | None:
    why = "it comes from Debian's chromium-common, and this machine has no apt-get"
    if apt.available():
        try:
            manifest = apt.unpack("swiftshader", ["chromium-common"]) / SWIFTSHADER
            if manifest.exists():
                return manifest
            why = f"chromium-common has no {SWIFTSHADER} here"
        except Failure:
            why = "apt could not fetch chromium-common, which Debian has and Ubuntu does not"
    left_out("the conformance suite on SwiftShader", f"{why} (GPULANE_TEST_SWIFTSHADER names another)")
    return None


def _conformance_passes(env: dict[str, str]) -> list[Pass]:
    passes = [Pass("conformance", ["tests/conformance"])]
    if "GPULANE_TEST_SWIFTSHADER" in env:
        portable = ["tests/conformance", "tests/kernels/test_fallback_variants.py"]
        passes.append(Pass("conformance on SwiftShader", [*portable, "--driver=swiftshader"]))
    if "GPULANE_HEADER_DIR" in env:
        passes.append(Pass("conformance on a weak adapter", ["tests/conformance", "--driver=weak"]))
    if "GPULANE_TEST_PREFIX" in env:
        validated = ["tests/conformance", "--engine=vulkan", "--validate"]
        discrete = {"GPULANE_DEBUG": "staging,noncoherent,align256"}
        passes.append(Pass("conformance under validation", validated))
        passes.append(
            Pass("conformance under validation, on the paths of a discrete GPU", validated, discrete)
        )
        mapped = {"GPULANE_DEBUG": "uncached,align256"}
        passes.append(Pass("conformance under validation, as with resizable BAR", validated, mapped))
    return passes


def _install_pytorch() -> None:
    try:
        venv.ensure("pytorch")
    except Failure:
        left_out("the test with PyTorch", "pip finds no CPU build: name its index in PIP_EXTRA_INDEX_URL")


def _llama_cpp() -> dict[str, str]:
    if sys.platform == "linux" and os.uname().machine == "x86_64":
        return {"GPULANE_GGML_PREFIX": str(conda.ggml())}
    left_out("the comparisons with llama.cpp", "the build that they use is for Linux on x86-64")
    return {}


def run(arguments: list[str]) -> None:
    env = environment()
    if not arguments or any("pytorch" in word for word in arguments):  # it is large
        _install_pytorch()
    if not arguments or any("models" in word for word in arguments):  # and so is this
        env |= _llama_cpp()
    if sys.platform == "linux" and (not arguments or any("tests/core" in word for word in arguments)):
        project.build_core_tests(project.BUILD)
        env["GPULANE_CORE_TESTS"] = str(project.BUILD / "tests/core/core_tests")
    if arguments:
        call(venv.PYTHON, "-m", "pytest", *arguments, env=env)
    else:
        others = Pass("every test but conformance", ["--ignore=tests/conformance"])
        run_two_at_a_time([others, *_conformance_passes(env)], env, DEV / "test-logs")
