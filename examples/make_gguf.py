"""Make a GGUF file from a model's published weights, without PyTorch.

    pip install gguf huggingface-hub ml-dtypes rich safetensors
    python examples/make_gguf.py HuggingFaceTB/SmolLM2-135M-Instruct smollm2.gguf
    python examples/make_gguf.py ibm-granite/granite-3.1-1b-a400m-instruct granite.gguf

It knows the Llama and Granite MoE layouts with a byte-level tokenizer. For K-quants, write BF16 and then run
llama.cpp's `llama-quantize IN.gguf OUT.gguf Q4_K_M`.
"""

import argparse
import functools
import json
import re
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  (teaches NumPy the dtype bfloat16, which safetensors asks for by name)
import numpy as np
import safetensors
from rich.console import Console
from rich.progress import track

Json = dict[str, Any]
# A tensor's name in GGUF, its shape, and what reads it.
Tensor = tuple[str, tuple[int, ...], Callable[[], np.ndarray]]

ARCHITECTURES = {"llama": gguf.MODEL_ARCH.LLAMA, "granitemoe": gguf.MODEL_ARCH.GRANITE_MOE}
FORMATS = ("Q8_0", "Q5_0", "Q4_0", "F16", "BF16")
# The only value of each that can be converted. A configuration may also leave it out.
FIXED_SETTINGS = {"hidden_act": "silu", "rope_scaling": None, "attention_bias": False, "mlp_bias": False}
# GGUF's name for each way to split text into words.
PRE_TOKENIZERS = {("ByteLevel",): "gpt-2", ("Digits", "ByteLevel"): "smollm"}


def find_folder(source: str) -> Path:
    if Path(source).is_dir():
        return Path(source)
    if not re.fullmatch(r"\w[\w.-]*/[\w.-]+", source):
        raise ValueError(f"{source!r} is neither a folder nor a model's name, such as OWNER/MODEL")
    from huggingface_hub import snapshot_download

    patterns = ["*config.json", "tokenizer.json", "chat_template.jinja", "model*.safetensors"]
    return Path(snapshot_download(source, allow_patterns=patterns))


def read_json(path: Path) -> Json:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is not JSON: {error}") from None


def head_size(config: Json) -> int:
    return config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]


def add_settings(writer: gguf.GGUFWriter, config: Json) -> None:
    for name, value in FIXED_SETTINGS.items():
        if config.get(name, value) != value:
            raise ValueError(f"the setting {name} is {config[name]!r}; only {value!r} can be converted")
    for name, value in config.items():
        whole = re.fullmatch("num_.*|.*_(size|dim|token_id)|max_position_embeddings", name)
        real = re.fullmatch("rope_theta|rms_norm_eps|logits_scaling|.*_multiplier", name)
        if (whole and isinstance(value, float | str)) or (real and not isinstance(value, int | float)):
            raise ValueError(f"the setting {name} is {value!r}; expected a {'whole ' * bool(whole)}number")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_key_length(head_size(config))
    writer.add_value_length(head_size(config))
    writer.add_rope_dimension_count(head_size(config))
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_vocab_size(config["vocab_size"])
    if config["model_type"] == "granitemoe":
        writer.add_expert_count(config["num_local_experts"])
        writer.add_expert_used_count(config["num_experts_per_tok"])
        writer.add_attention_scale(config["attention_multiplier"])
        writer.add_embedding_scale(config["embedding_multiplier"])
        writer.add_residual_scale(config["residual_multiplier"])
        writer.add_logit_scale(config["logits_scaling"])


def add_tokenizer(writer: gguf.GGUFWriter, folder: Path, size: int) -> None:
    tokenizer = read_json(folder / "tokenizer.json")
    splitter = tokenizer["pre_tokenizer"] or {"type": "none"}
    steps = splitter.get("pretokenizers", [splitter])
    names = tuple(step["type"] for step in steps)
    usual = {"add_prefix_space": False, "use_regex": True, "individual_digits": True}
    unusual = any(step.get(name, value) != value for step in steps for name, value in usual.items())
    if (
        names not in PRE_TOKENIZERS
        or unusual
        or tokenizer["normalizer"]
        or tokenizer["model"]["type"] != "BPE"
    ):
        raise ValueError(f"this tokenizer cannot be converted; its pre-tokenizer is {' + '.join(names)}")
    tokens = {index: (f"[PAD{index}]", gguf.TokenType.UNUSED) for index in range(size)}
    tokens |= {index: (text, gguf.TokenType.NORMAL) for text, index in tokenizer["model"]["vocab"].items()}
    for added in tokenizer["added_tokens"]:
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        tokens[added["id"]] = (added["content"], kind)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(PRE_TOKENIZERS[names])
    writer.add_token_list([tokens[index][0] for index in range(size)])
    writer.add_token_types([tokens[index][1] for index in range(size)])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)


def find_tensors(folder: Path, config: Json) -> Iterator[Tensor]:
    names = gguf.get_tensor_name_map(ARCHITECTURES[config["model_type"]], config["num_hidden_layers"])
    half_head = head_size(config) // 2

    def read(file: Any, name: str, half: int | None = None) -> np.ndarray:
        array = file.get_tensor(name)
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # These are published for a rotation of each head's two halves. GGUF's rotates neighbours.
            array = array.reshape(-1, 2, half_head, array.shape[-1]).swapaxes(1, 2).reshape(array.shape)
        return (array if half is None else np.split(array, 2, axis=1)[half]).astype(np.float32, order="C")

    for path in sorted(folder.glob("model*.safetensors")):
        file = safetensors.safe_open(path, "np")
        for name in file.keys():  # noqa: SIM118  (it is not a dict)
            shape = tuple(file.get_slice(name).get_shape())
            if name.endswith("input_linear.weight"):  # each expert's gate, and then its up projection
                for half, part in enumerate(("gate", "up")):
                    yield (
                        f"blk.{name.split('.')[2]}.ffn_{part}_exps.weight",
                        (shape[0], shape[1] // 2, shape[2]),
                        functools.partial(read, file, name, half),
                    )
            elif known := names.get_name(name, try_suffixes=[".weight"]):
                yield known, shape, functools.partial(read, file, name)
            else:
                raise ValueError(f"the tensor {name!r} has no name in GGUF")


def convert(folder: Path, output: Path, format_name: str) -> None:
    config = read_json(folder / "config.json")
    if config["model_type"] not in ARCHITECTURES:
        known = ", ".join(ARCHITECTURES)
        raise ValueError(f"the architecture {config['model_type']!r} cannot be converted; these can: {known}")
    writer = gguf.GGUFWriter(None, config["model_type"])
    writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{format_name}"])
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    add_settings(writer, config)
    add_tokenizer(writer, folder, config["vocab_size"])
    plan = []
    for name, shape, read in find_tensors(folder, config):
        # As in llama.cpp, the norms and the routers keep their precision.
        kind = gguf.GGMLQuantizationType["F32" if len(shape) == 1 or "gate_inp" in name else format_name]
        stored = gguf.quant_shape_to_byte_shape(shape, kind)
        writer.add_tensor_info(name, stored, np.dtype(np.uint8), int(np.prod(stored)), kind)
        plan.append((read, kind))
    if not plan:
        raise ValueError(f"{folder} has no model*.safetensors file")
    # A run that fails leaves no half-written file, and does not harm an older one.
    with tempfile.TemporaryDirectory(dir=output.parent) as scratch:
        writer.write_header_to_file(Path(scratch, output.name))
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for read, kind in track(plan, "Converting", console=Console(stderr=True), transient=True):
            writer.write_tensor_data(gguf.quantize(read(), kind))
        writer.close()
        Path(scratch, output.name).replace(output)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("source", help="a model's name on Hugging Face, or a folder with its files")
    parser.add_argument("output", type=Path, help="the GGUF file to write")
    parser.add_argument("--format", choices=FORMATS, default="Q8_0", help="of the weights (default: Q8_0)")
    args = parser.parse_args()
    if not args.output.parent.is_dir() or args.output.is_dir():  # before any download
        parser.error(f"{args.output} must be a file's name, in a folder that exists")
    try:
        convert(find_folder(args.source), args.output, args.format)
    except KeyError as error:
        parser.exit(1, f"error: the files of {args.source} lack the setting {error}\n")
    except (OSError, ValueError, safetensors.SafetensorError) as error:
        parser.exit(1, f"error: {error}\n")
    print(f"Wrote {args.output} ({args.output.stat().st_size / 1e6:.0f} MB).")


if __name__ == "__main__":
    main()
