"""What is not implemented is refused by its name, before any device is opened."""

import gguf
import numpy as np
import pytest

from llm.gguf_file import ModelError
from llm.loading import CheckedFile
from support.tiny_models import TinyModel

F32, Q4_1 = gguf.GGMLQuantizationType.F32, gguf.GGMLQuantizationType.Q4_1


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("name", "gemma3", "architecture 'gemma3' is not implemented"),
        ("granitemoe.rope.scaling.type", "yarn", "rope.scaling.type is 'yarn'"),
        ("granitemoe.rope.scaling.finetuned", False, "finetuned is False"),
        ("granitemoe.attention.sliding_window", 128, "sliding_window is 128"),
        ("granitemoe.attn_logit_softcapping", 30.0, "'granitemoe.attn_logit_softcapping' is not implemented"),
        ("granitemoe.attention.head_count_kv", [2, 1], r"head_count_kv is \[2, 1\]; expected one int"),
        ("granitemoe.attention.head_count", 0, "head_count is 0"),
        ("granitemoe.rope.freq_base", float("nan"), "freq_base is nan"),
        ("granitemoe.block_count", None, "lacks the setting granitemoe.block_count"),
        ("granitemoe.block_count", 2**31, "lacks the tensor blk.2.attn_norm"),
        ("granitemoe.feed_forward_length", 32, r"ffn_gate_exps.weight has the shape \(5, 96, 64\)"),
        ("split.count", 3, "split model"),
        ("tokenizer.ggml.model", "bert", "tokenizer 'bert' is not implemented"),
        ("tokenizer.ggml.pre", "tekken", "pre-tokenizer 'tekken' is not implemented"),
        ("tokenizer.ggml.merges", ["no such"], "merge 'no such'"),
        ("tokenizer.ggml.eos_token_id", 9999, "eos_token_id is 9999"),
        ("blk.0.attn_q.bias", (np.zeros(64, "f4"), F32), "'blk.0.attn_q.bias' is not implemented"),
        ("blk.1.attn_q.weight", (np.zeros((64, 40), "u1"), Q4_1), "blk.1.attn_q.weight is in Q4_1"),
        ("blk.1.attn_q.weight", None, "lacks the tensor blk.1.attn_q.weight"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_setting_or_a_tensor(tmp_path, key, value, cause):
    model = TinyModel.random("granitemoe")
    owner = vars(model) if key == "name" else model.tensors if key.startswith("blk") else model.settings
    owner[key] = value
    if value is None:
        del owner[key]
    with pytest.raises(ModelError, match=cause):
        CheckedFile(model.write(tmp_path / "model.gguf"))


def test_a_file_that_is_cut_or_is_something_else(tiny, tmp_path):
    model, whole = tiny("granitemoe")
    data, path = whole.read_bytes(), tmp_path / "model.gguf"
    count = data.index(b"token_type") + len("token_type") + 8
    endless = data[:count] + (2**60).to_bytes(8, "little") + data[count + 8 : count + 5000]
    cases = [(data[:size], "cut short") for size in (4, 30, 2000, len(data) // 2, len(data) - 1)]
    cases += [(endless, "cut short"), (b"GGUF\x09" + data[5:], "version 9")]
    cases += [(b"", "not a GGUF file"), (b"version https://git-lfs", "not a GGUF file")]
    for content, cause in cases:
        path.write_bytes(content)
        with pytest.raises(ModelError, match=cause):
            CheckedFile(path)
    with pytest.raises(ModelError, match="big-endian"):
        CheckedFile(model.write(path, endianess=gguf.GGUFEndian.BIG))
    with pytest.raises(ModelError, match="cannot be read"):
        CheckedFile(tmp_path / "none.gguf")


def test_damage_anywhere_in_the_header_gives_no_other_error(tiny, tmp_path):
    data, path, rng = tiny("qwen3moe")[1].read_bytes(), tmp_path / "model.gguf", np.random.default_rng(0)
    # The settings, and the list of tensors. Between them is the vocabulary.
    places = [
        *range(data.index(b"ggml.tokens") + 60),
        *range(data.index(b"bos_token_id"), data.index(b"blk.1.")),
    ]
    refused = 0
    for place in rng.choice(places, 60):
        path.write_bytes(data[:place] + rng.choice(np.uint8([0, 1, 127, 255])).tobytes() + data[place + 1 :])
        try:
            CheckedFile(path)
        except ModelError:
            refused += 1
    assert refused > 20
