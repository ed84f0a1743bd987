"""Load one mixture-of-experts layer from a GGUF file, and run it on random tokens.

    pip install gguf
    python examples/gguf_layer.py model.gguf --layer 3 --tokens 16

With no file it writes a small one. The layer's activation is --activation, whatever the model's is.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import gguf
import numpy as np

import gpulane
from gpulane import kernels


def write_small_model(path: Path) -> None:
    random = np.random.default_rng(0)
    writer = gguf.GGUFWriter(path, "example")
    writer.add_expert_used_count(2)
    writer.add_tensor("blk.0.ffn_gate_inp.weight", random.normal(0, 0.05, (8, 256)).astype(np.float32))
    for name, shape in (("gate_up", (8, 192, 256)), ("down", (8, 256, 96))):
        kind = gguf.GGMLQuantizationType.Q8_0
        blocks = gguf.quantize(random.normal(0, 0.05, shape).astype(np.float32), kind)
        writer.add_tensor(f"blk.0.ffn_{name}_exps.weight", blocks, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def find(reader: gguf.GGUFReader, layer: int, part: str) -> gguf.ReaderTensor:
    name = f"blk.{layer}.ffn_{part}.weight"
    for tensor in reader.tensors:
        if tensor.name == name:
            return tensor
    raise LookupError(f"The file has no tensor {name}. Is layer {layer} a mixture of experts?")


def upload_gate_up(
    dev: gpulane.Device, reader: gguf.GGUFReader, layer: int
) -> kernels.ExpertWeights | tuple[kernels.ExpertWeights, kernels.ExpertWeights]:
    """Some files keep the gate and the up projection apart."""
    try:
        return kernels.upload_experts(dev, find(reader, layer, "gate_up_exps"))
    except LookupError:
        gate, up = find(reader, layer, "gate_exps"), find(reader, layer, "up_exps")
    return kernels.upload_experts(dev, gate), kernels.upload_experts(dev, up)


def route(dev: gpulane.Device, reader: gguf.GGUFReader, layer: int, x: np.ndarray) -> kernels.Routing:
    """Each token's best experts, and the softmax of their scores."""
    used = next((f.contents() for key, f in reader.fields.items() if key.endswith(".expert_used_count")), 2)
    router = kernels.upload_weights(dev, find(reader, layer, "gate_inp"))
    return kernels.route(dev, kernels.linear(router, x), used=used)


def run_layer(path: Path, layer: int, tokens: int, activation: str) -> None:
    reader = gguf.GGUFReader(path)
    with gpulane.Device() as dev:
        gate_up = upload_gate_up(dev, reader, layer)
        down = kernels.upload_experts(dev, find(reader, layer, "down_exps"))
        print(f"device:  {dev.adapter.name}\ngate_up: {gate_up}\ndown:    {down}")

        x = np.random.default_rng(0).standard_normal((tokens, down.shape[1]), np.float32)
        ids, router_weights = route(dev, reader, layer, x)
        kernels.feed_forward(gate_up, down, x, ids, router_weights, activation=activation)  # compiles
        start = time.perf_counter()
        y = kernels.feed_forward(gate_up, down, x, ids, router_weights, activation=activation)
        elapsed_ms = (time.perf_counter() - start) * 1e3
        print(f"output:  {y.shape}, norm {np.linalg.norm(y):.6g}, in {elapsed_ms:.2f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", nargs="?", type=Path, help="a GGUF file of a mixture of experts")
    parser.add_argument("--activation", default="geglu", help="geglu, swiglu or clamped_swiglu")
    parser.add_argument("--layer", type=int, default=0)
    parser.add_argument("--tokens", type=int, default=16)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        if args.model is None:
            write_small_model(path := Path(folder, "small.gguf"))
        else:
            path = args.model
        try:
            run_layer(path, args.layer, args.tokens, args.activation)
        except (gpulane.Error, OSError, LookupError, ValueError) as error:
            sys.exit(f"{path}: {error}")


if __name__ == "__main__":
    main()
