"""The architectures, and the check that a file asks for nothing else."""

import math
from dataclasses import dataclass

import numpy as np

from gpulane import kernels

from .gguf_file import GgufFile, ModelError

ARCHITECTURES = ("llama", "granitemoe", "qwen3moe")
# These change no result here. A shared expert is refused by its tensors.
_IGNORED = ("vocab_size", "rope.scaling.original_context_length", "expert_shared_feed_forward_length")


@dataclass(frozen=True)
class Architecture:
    name: str
    layers: int
    context: int
    width: int
    hidden: int
    heads: int
    kv_heads: int
    head_size: int
    experts: int  # 0 in a dense model
    experts_used: int
    eps: float
    rope_frequencies: np.ndarray
    rope_layout: str
    norms_heads: bool
    attention_scale: float
    embedding_scale: float
    residual_scale: float
    logit_divisor: float


def read_architecture(file: GgufFile) -> Architecture:
    name = file.get("general.architecture", str)
    if name not in ARCHITECTURES:
        raise ModelError(
            f"The architecture {name!r} is not implemented; these are: {', '.join(ARCHITECTURES)}."
        )

    def positive(key: str, kind: type, default: float | None = None) -> float:
        """As in llama.cpp, 0 stands for the default where there is one."""
        key = f"{name}.{key}"
        value = file.get(key, kind) if default is None else file.get(key, kind, 0) or default
        if value != default and not 0 < value < math.inf:
            raise ModelError(f"The setting {key} is {value}; expected a positive number.")
        return value

    def granite(key: str, default: float) -> float:
        return positive(key, float, default) if name == "granitemoe" else default

    width, heads = positive("embedding_length", int), positive("attention.head_count", int)
    head_size = positive("attention.key_length", int, width // heads)
    experts = positive("expert_count", int, 0 if name == "llama" else None)
    used = positive("expert_used_count", int, None if experts else 0)
    hidden = positive("feed_forward_length", int)
    if name == "qwen3moe":
        hidden = positive("expert_feed_forward_length", int, hidden // used)
    rotated = positive("rope.dimension_count", int, head_size)
    if rotated % 2 or not 0 < rotated <= min(head_size, 512):
        raise ModelError(f"The setting {name}.rope.dimension_count is {rotated}, with heads of {head_size}.")
    stretch = positive("rope.scaling.factor", float, positive("rope.scale_linear", float, 1.0))
    if file.get(f"{name}.rope.scaling.type", str, "") == "none":
        stretch = 1.0
    else:
        file.require(f"{name}.rope.scaling.type", "linear")
    result = Architecture(
        name=name,
        layers=positive("block_count", int),
        context=positive("context_length", int),
        width=width,
        hidden=hidden,
        heads=heads,
        kv_heads=positive("attention.head_count_kv", int, heads),
        head_size=head_size,
        experts=experts,
        experts_used=used,
        eps=positive("attention.layer_norm_rms_epsilon", float),
        rope_frequencies=positive("rope.freq_base", float, 1e4) ** -(np.arange(0, rotated, 2) / rotated)
        / stretch,
        rope_layout="halves" if name == "qwen3moe" else "interleaved",
        norms_heads=name == "qwen3moe",
        attention_scale=granite("attention.scale", head_size**-0.5),
        embedding_scale=granite("embedding_scale", 1.0),
        residual_scale=granite("residual_scale", 1.0),
        logit_divisor=granite("logit_scale", 1.0),
    )
    _refuse_other_settings(file, result)
    return result


def _refuse_other_settings(file: GgufFile, arch: Architecture) -> None:
    fixed = {
        "attention.value_length": arch.head_size,
        "attention.causal": True,
        "attention.sliding_window": 0,
    }
    fixed |= {"expert_group_count": 0, "expert_group_used_count": 0, "rope.scaling.attn_factor": 1.0}
    fixed |= {"expert_weights_norm": True, "expert_weights_scale": 1.0, "expert_gating_func": 1}  # softmax
    ignored = list(_IGNORED)
    if arch.name == "granitemoe":  # where False turns the rotation off
        fixed["rope.scaling.finetuned"] = True
    else:
        ignored.append("rope.scaling.finetuned")
    for key, only in fixed.items():
        file.require(f"{arch.name}.{key}", only)
    for key in file.unread(f"{arch.name}."):
        if key.partition(".")[2] not in ignored:
            raise ModelError(f"The setting {key!r} is not implemented.")


def check_tensors(file: GgufFile, arch: Architecture, vocabulary: int) -> None:
    """Refuse a tensor that is missing, that would go unused, or that has another shape or format."""
    width, q, kv = arch.width, arch.heads * arch.head_size, arch.kv_heads * arch.head_size
    layer = {"attn_norm": (width,), "ffn_norm": (width,), "attn_q": (q, width), "attn_output": (width, q)}
    layer |= {"attn_k": (kv, width), "attn_v": (kv, width)}
    dense = {
        "ffn_gate": (arch.hidden, width),
        "ffn_up": (arch.hidden, width),
        "ffn_down": (width, arch.hidden),
    }
    if arch.experts:
        layer |= {f"{name}_exps": (arch.experts, *shape) for name, shape in dense.items()}
        layer["ffn_gate_inp"] = (arch.experts, width)
    else:
        layer |= dense
    if arch.norms_heads:
        layer |= {"attn_q_norm": (arch.head_size,), "attn_k_norm": (arch.head_size,)}
    # A damaged count of layers stops at the first one that is missing.
    layers = range(min(arch.layers, len(file.tensors)))
    needed = {"token_embd": (vocabulary, width), "output_norm": (width,)}
    needed |= {f"blk.{index}.{name}": shape for index in layers for name, shape in layer.items()}
    optional = {"output": (vocabulary, width), "rope_freqs": arch.rope_frequencies.shape}
    shapes = {f"{name}.weight": shape for name, shape in (needed | optional).items()}
    for name, tensor in file.tensors.items():
        shape, kind = tuple(reversed(tensor.shape.tolist())), tensor.tensor_type.name
        if name not in shapes:
            raise ModelError(f"The tensor {name!r} is not implemented for the architecture {arch.name!r}.")
        if shape != shapes[name]:
            raise ModelError(
                f"The tensor {name} has the shape {shape}; the settings call for {shapes[name]}."
            )
        if kind not in kernels.KINDS:
            known = ", ".join(kernels.KINDS)
            raise ModelError(f"The tensor {name} is in {kind}, which is not implemented; these are: {known}.")
    for name in needed:
        if f"{name}.weight" not in file.tensors:
            raise ModelError(f"The file lacks the tensor {name}.weight.")
