"""A file with the shapes and formats of Granite 3.1 1B-A400M in Q4_K_M, and random weights.

It costs as much to run as the real one, and needs no download. Its tokens mean nothing.
"""

from pathlib import Path

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Kind

_LAYERS, _WIDTH, _KV_WIDTH, _HIDDEN, _EXPERTS, _VOCABULARY = 24, 1024, 512, 512, 32, 49155
_SETTINGS = {
    "block_count": _LAYERS,
    "context_length": 131072,
    "embedding_length": _WIDTH,
    "feed_forward_length": _HIDDEN,
    "attention.head_count": 16,
    "attention.head_count_kv": 8,
    "rope.freq_base": 1.5e6,
    "attention.layer_norm_rms_epsilon": 1e-6,
    "expert_count": _EXPERTS,
    "expert_used_count": 8,
    "attention.scale": 1 / 64,
    "embedding_scale": 12.0,
    "residual_scale": 0.22,
    "logit_scale": 6.0,
}
# Q4_K_M gives these layers more bits for their values and their down projections.
_FINER_LAYERS = (0, 1, 2, 5, 8, 11, 14, 17, 20, 21, 22, 23)


def _tensors() -> dict[str, tuple[Kind, tuple[int, ...]]]:
    tensors = {"output_norm": (Kind.F32, (_WIDTH,)), "token_embd": (Kind.Q6_K, (_VOCABULARY, _WIDTH))}
    for index in range(_LAYERS):
        finer = Kind.Q6_K if index in _FINER_LAYERS else Kind.Q4_K
        layer = {
            **dict.fromkeys(["attn_norm", "ffn_norm"], (Kind.F32, (_WIDTH,))),
            **dict.fromkeys(["attn_q", "attn_output"], (Kind.Q4_K, (_WIDTH, _WIDTH))),
            "attn_k": (Kind.Q4_K, (_KV_WIDTH, _WIDTH)),
            "attn_v": (finer, (_KV_WIDTH, _WIDTH)),
            "ffn_gate_inp": (Kind.F32, (_EXPERTS, _WIDTH)),
            **dict.fromkeys(["ffn_gate_exps", "ffn_up_exps"], (Kind.Q4_K, (_EXPERTS, _HIDDEN, _WIDTH))),
            "ffn_down_exps": (finer, (_EXPERTS, _WIDTH, _HIDDEN)),
        }
        tensors |= {f"blk.{index}.{name}": one for name, one in layer.items()}
    return tensors


def _weights(random: np.random.Generator, kind: Kind, shape: tuple[int, ...]) -> np.ndarray:
    """A matrix's have a mean of 0 and a deviation of about 1/32, so that activations keep their size."""
    if kind == Kind.F32:
        return np.float32(random.normal(0, 1 / 32, shape) + (len(shape) == 1))
    count, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = random.integers(0, 256, (*shape[:-1], shape[-1] // count, size), np.uint8)
    if kind == Kind.Q4_K:
        blocks[..., :4].view("<f2")[:] = 1.2e-4, 9e-4
    else:
        blocks[..., 192:208].view(np.int8)[:] >>= 3
        blocks[..., 208:].view("<f2")[:] = 1.8e-4
    return blocks.reshape(*shape[:-1], -1)


def write(path: Path) -> None:
    writer, random = gguf.GGUFWriter(path, "granitemoe"), np.random.default_rng(0)
    for key, value in _SETTINGS.items():
        (writer.add_uint32 if type(value) is int else writer.add_float32)(f"granitemoe.{key}", value)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list([str(token) for token in range(_VOCABULARY)])
    writer.add_token_types([gguf.TokenType.NORMAL] * _VOCABULARY)
    writer.add_token_merges(["1 0"])
    writer.add_eos_token_id(0)
    for name, (kind, shape) in _tensors().items():
        writer.add_tensor(f"{name}.weight", _weights(random, kind, shape), raw_dtype=kind)
    finish(writer)


def finish(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
