"""conda-forge's llama.cpp: its benchmark, its perplexity, and the real models that both sides run."""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import threading
from dataclasses import dataclass
from pathlib import Path

import gguf
import psutil

import _ggml
import _random_model

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "tests" / "support"))
from llama_server import ON_THE_CPU, llama_server  # noqa: E402

# Each is a variable of ggml's to set, or an option of llama-bench.
SETTINGS = {**_ggml.SETTINGS, "flash attention": ("--flash-attn 1",)}
GRANITE, RANDOM_GRANITE, SMOLLM2 = "granite-q4_k_m", "granite-random", "smollm2-q8_0"
_SOURCES = {
    GRANITE: "ibm-granite/granite-3.1-1b-a400m-instruct",
    SMOLLM2: "HuggingFaceTB/SmolLM2-135M-Instruct",
}


@dataclass(frozen=True)
class Cost:
    """Of one token."""

    wall_s: float
    cpu_s: float


def _prefix() -> Path:
    return Path(
        os.environ.get("GPULANE_GGML_PREFIX") or sys.exit("`tools/dev bench model` sets up llama.cpp.")
    )


def _output(program: str, *arguments: object) -> str:
    command = [_prefix() / "bin" / program, *map(str, arguments)]
    done = subprocess.run(
        command, env=os.environ | ON_THE_CPU, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    text = done.stdout.decode(errors="replace")
    return sys.exit(f"{program} failed:\n{text}") if done.returncode else text


def model_file(folder: Path, name: str) -> Path:
    """It is made the first time: a real one is downloaded and converted."""
    path = folder / f"{name}.gguf"
    if path.exists():
        return path
    folder.mkdir(parents=True, exist_ok=True)
    if name == RANDOM_GRANITE:
        _random_model.write(partial := path.with_suffix(".part"))
        return partial.replace(path)
    make = [sys.executable, ROOT / "examples" / "make_gguf.py", _SOURCES[name]]
    if name == SMOLLM2:
        subprocess.run([*make, path], check=True)
        return path
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        exact, mixed = Path(scratch, "bf16.gguf"), Path(scratch, "mixed.gguf")
        subprocess.run([*make, exact, "--format", "BF16"], check=True)
        _output("llama-quantize", exact, mixed, "Q4_K_M")
        return mixed.replace(path)


def first_layers(model: Path, count: int) -> Path:
    """A copy with only these layers, on which to try settings. Some take minutes on the whole model."""
    path = model.with_stem(f"{model.stem}-{count}-layers")
    reader = gguf.GGUFReader(model)
    writer = gguf.GGUFWriter(path, reader.fields["general.architecture"].contents())
    for key, field in reader.fields.items():
        if not key.startswith(("GGUF.", "general.")):
            value = count if key.endswith(".block_count") else field.contents()
            writer.add_key_value(key, value, field.types[0])
    for tensor in reader.tensors:
        if not tensor.name.startswith("blk.") or int(tensor.name.split(".")[1]) < count:
            writer.add_tensor(tensor.name, tensor.data, raw_dtype=tensor.tensor_type)
    _random_model.finish(writer)
    return path


def server(model: Path) -> object:
    return llama_server(_prefix(), model, threads=os.cpu_count() or 1)


def perplexity(model: Path, text: Path, context: int, chunks: int) -> float:
    """On the CPU. It scores the second half of each chunk."""
    options = ["--ctx-size", context, "--batch-size", context, "--chunks", chunks, "--no-warmup"]
    return float(
        re.findall(r"PPL = ([\d.]+)", _output("llama-perplexity", "-m", model, "-f", text, *options))[-1]
    )


def bench(
    model: Path, adapter_name: str, setting: str, *, prompt: int = 0, decoded: int = 0, timeout_s: int = 3600
) -> Cost:
    """One timed run of llama-bench after its warm-up, with Vulkan on this adapter. Raises TimeoutError."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("GGML_VK_")}
    env |= {name: "1" for name in SETTINGS[setting] if name.startswith("GGML")}
    env["GGML_VK_VISIBLE_DEVICES"] = os.environ.get("GGML_VK_VISIBLE_DEVICES", "0")  # or it hides lavapipe
    options = " ".join(one for one in SETTINGS[setting] if one.startswith("-"))
    options += f" -p {prompt} -n {decoded} -r 1 -t {os.cpu_count()} -o jsonl --progress"
    launcher = shlex.split(os.environ.get("GPULANE_TEST_LAUNCHER", ""))
    command = [*launcher, _prefix() / "bin" / "llama-bench", "-m", model, *options.split()]
    log, marks_s, result, expired = "", [], None, threading.Event()
    with psutil.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as child:
        timer = threading.Timer(timeout_s, lambda: (expired.set(), child.kill()))
        timer.daemon = True
        timer.start()
        for line in child.stdout:  # its lines mark the timed run, so loading is left out of its CPU time too
            log += line
            if "run 1/1" in line or line.startswith("{"):
                marks_s.append(sum(child.cpu_times()[:2]))
            if line.startswith("{"):
                result = json.loads(line)
        timer.cancel()
    if expired.is_set():
        raise TimeoutError(f"llama-bench did not finish in {timeout_s} s")
    if not result or len(marks_s) != 2 or adapter_name not in result["gpu_info"]:
        sys.exit(f"llama-bench did not run on {adapter_name}:\n{log}")
    return Cost(result["avg_ns"] / 1e9 / (prompt + decoded), (marks_s[1] - marks_s[0]) / (prompt + decoded))
