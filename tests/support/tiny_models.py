"""Tiny random language models: their GGUF files, and their logits in float64."""

import collections
import functools
import itertools
from dataclasses import dataclass

import gguf
import numpy as np
from gguf import TokenType

from . import transformer

TEXT = (
    "The sea's edge isn't where they'd thought. In 1999, 12345 ships   sailed 1999 miles;\n\n"
    "THEY'RE at the café, naïve and   late. 東京 東京 🙂🙂\n\tThe end, the end.\r\n"
)
TEMPLATE = (
    "{% for m in messages %}{{ '<|im_start|>' + m.role + '\n' + m.content + '<|im_end|>\n' }}{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"
)
CONTEXT, LAYERS, WIDTH, HIDDEN, HEADS, KV_HEADS, EXPERTS, USED = 2048, 2, 64, 96, 4, 2, 5, 2
EPS, BASE = 1e-3, 500.0
# Each architecture's format, tokenizer and settings.
ARCHITECTURES = {
    "llama": ("Q8_0", "sentencepiece", {"rope.scaling.type": "linear", "rope.scaling.factor": 2.0}),
    "llama with experts": ("F16", "llama-bpe", {}),
    "granitemoe": (
        "F16",
        "refact",
        {"embedding_scale": 3.0, "residual_scale": 0.7, "attention.scale": 0.4, "logit_scale": 2.0},
    ),
    "qwen3moe": (
        "F32",
        "qwen2",
        {"attention.key_length": 32, "attention.value_length": 32, "expert_feed_forward_length": HIDDEN},
    ),
}


def byte_characters():
    """GPT-2's printable stand-in for each byte."""
    others = map(chr, itertools.count(256))
    return [chr(b) if b > 32 and chr(b).isprintable() else next(others) for b in range(256)]


def learn_merges(symbols, count=70):
    """The text is not split into words first, so a wrong split gives other tokens."""
    merges = []
    while len(merges) < count:
        pairs = collections.Counter(itertools.pairwise(symbols))
        merges.append(pair := min(pairs, key=lambda one: (-pairs[one], len("".join(one)))))
        symbols = " ".join(["", *symbols, ""]).replace(f" {' '.join(pair)} ", f" {''.join(pair)} ")
        symbols = symbols.strip(" ").split(" ")
    return list(dict.fromkeys(merges))


@functools.cache
def tokenizer_settings(pre):
    tokens = {"<unk>": TokenType.UNKNOWN} | dict.fromkeys(["<|im_start|>", "<|im_end|>"], TokenType.CONTROL)
    tokens["<think>"] = TokenType.USER_DEFINED
    if pre == "sentencepiece":
        tokens |= {f"<0x{byte:02X}>": TokenType.BYTE for byte in range(256)}
        alphabet = symbols = [one for one in TEXT.replace(" ", "▁") if one.isprintable() and one != "東"]
        settings = {"model": "llama"}
    else:
        alphabet = byte_characters()
        symbols = [alphabet[byte] for byte in TEXT.encode()]
        settings = {"model": "gpt2", "pre": pre}
    merges = learn_merges(symbols)
    tokens |= dict.fromkeys([*alphabet, *map("".join, merges)], TokenType.NORMAL)
    if pre == "sentencepiece":
        settings["scores"] = [-float(index) for index in range(len(tokens))]
    else:
        settings["merges"] = [" ".join(pair) for pair in merges]
    settings |= {"tokens": list(tokens), "token_type": [*map(int, tokens.values())]}
    settings |= {"bos_token_id": 1, "eos_token_id": 2}
    return {f"tokenizer.ggml.{key}": value for key, value in settings.items()}


@dataclass
class TinyModel:
    name: str
    settings: dict
    tensors: dict  # each one's bytes and format, by its full name

    @classmethod
    def random(cls, title, *, pre=None):
        name, (kind, usual, own) = title.split()[0], ARCHITECTURES[title]
        words = tokenizer_settings(pre or usual)
        vocabulary, size = (
            len(words["tokenizer.ggml.tokens"]),
            own.get("attention.key_length", WIDTH // HEADS),
        )
        own = own | {"block_count": LAYERS, "context_length": CONTEXT, "embedding_length": WIDTH}
        own |= {"attention.head_count": HEADS, "attention.head_count_kv": KV_HEADS, "rope.freq_base": BASE}
        own |= {"attention.layer_norm_rms_epsilon": EPS, "feed_forward_length": HIDDEN}
        shapes = {"token_embd": (vocabulary, WIDTH), "output_norm": (WIDTH,)}
        layer = {"attn_norm": (WIDTH,), "attn_q": (HEADS * size, WIDTH), "attn_output": (WIDTH, HEADS * size)}
        layer |= {"ffn_norm": (WIDTH,), **dict.fromkeys(["attn_k", "attn_v"], (KV_HEADS * size, WIDTH))}
        dense = {"ffn_gate": (HIDDEN, WIDTH), "ffn_up": (HIDDEN, WIDTH), "ffn_down": (WIDTH, HIDDEN)}
        if title == "llama":
            layer, shapes["rope_freqs"] = layer | dense, (size // 2,)
        else:
            own |= {"expert_count": EXPERTS, "expert_used_count": USED}
            layer |= {f"{key}_exps": (EXPERTS, *shape) for key, shape in dense.items()}
            layer["ffn_gate_inp"] = (EXPERTS, WIDTH)
        if name == "qwen3moe":
            layer |= dict.fromkeys(["attn_q_norm", "attn_k_norm"], (size,))
        if name != "granitemoe":  # whose head is its embeddings
            shapes["output"] = shapes["token_embd"]
        shapes |= {f"blk.{index}.{key}": shape for index in range(LAYERS) for key, shape in layer.items()}
        rng, tensors = np.random.default_rng(0), {}
        for key, shape in shapes.items():
            numbers = (
                rng.uniform(0.5, 2, shape) if len(shape) == 1 else rng.normal(0, shape[-1] ** -0.5, shape)
            )
            if key == "output_norm":  # or a head that is the embeddings would only repeat its input
                numbers[::2] *= -1
            stored = gguf.GGMLQuantizationType["F32" if len(shape) == 1 or "gate_inp" in key else kind]
            tensors[f"{key}.weight"] = gguf.quantize(numbers.astype(np.float32), stored), stored
        settings = {f"{name}.{key}": value for key, value in own.items()}
        return cls(name, settings | words | {"tokenizer.chat_template": TEMPLATE}, tensors)

    def write(self, path, **options):
        writer = gguf.GGUFWriter(path, self.name, **options)
        for key, value in self.settings.items():
            kind = gguf.GGUFValueType.UINT32 if type(value) is int else gguf.GGUFValueType.get_type(value)
            writer.add_key_value(key, value, kind)
        for name, (data, kind) in self.tensors.items():
            writer.add_tensor(name, data, raw_dtype=kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return path

    def logits(self, ids):
        """After each of the tokens."""
        w = {
            name.removesuffix(".weight"): np.float64(gguf.dequantize(*one))
            for name, one in self.tensors.items()
        }
        own = {key.partition(".")[2]: value for key, value in self.settings.items()}
        size, qwen = own.get("attention.key_length", WIDTH // HEADS), self.name == "qwen3moe"
        turns = (
            transformer.frequencies(size, BASE) / own.get("rope.scaling.factor", 1) / w.get("rope_freqs", 1)
        )
        x = w["token_embd"][ids] * own.get("embedding_scale", 1)
        for index in range(LAYERS):
            layer = {name.split(".")[2]: one for name, one in w.items() if name.startswith(f"blk.{index}.")}
            normed = transformer.rms_norm(x, layer["attn_norm"], EPS)
            q, k, v = ((normed @ layer[f"attn_{n}"].T).reshape(len(x), -1, size) for n in "qkv")
            if qwen:
                q, k = (
                    transformer.rms_norm(a, layer[f"attn_{n}_norm"], EPS) for a, n in ((q, "q"), (k, "k"))
                )
            q, k = (transformer.rope(a, turns, 0, "halves" if qwen else "interleaved") for a in (q, k))
            heads = transformer.attend(
                q, np.float16(k), np.float16(v), own.get("attention.scale", size**-0.5)
            )
            x = x + own.get("residual_scale", 1) * heads.reshape(len(x), -1) @ layer["attn_output"].T
            normed = transformer.rms_norm(x, layer["ffn_norm"], EPS)
            x = x + own.get("residual_scale", 1) * _feed_forward(layer, normed)
        head = w.get("output", w["token_embd"])
        return transformer.rms_norm(x, w["output_norm"], EPS) @ head.T / own.get("logit_scale", 1)


def _feed_forward(layer, x):
    suffix = "_exps" * ("ffn_gate_inp" in layer)
    gate, up, down = (layer[f"ffn_{name}{suffix}"].swapaxes(-1, -2) for name in ("gate", "up", "down"))
    out = (x @ gate / (1 + np.exp(-x @ gate)) * (x @ up)) @ down
    if not suffix:
        return out
    scores = x @ layer["ffn_gate_inp"].T
    scores[scores < np.sort(scores)[:, [-USED]]] = -np.inf
    return np.einsum("te,etn->tn", transformer.softmax(scores), out)
