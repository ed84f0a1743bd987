"""examples/generate.py and examples/make_gguf.py, as commands."""

import json
import subprocess
import sys

import gguf
import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

import generate
import make_gguf
from llm.loading import CheckedFile
from support import tiny_models
from support.tiny_models import TinyModel

pytestmark = pytest.mark.filterwarnings("ignore:.*software")


@pytest.fixture
def command(monkeypatch, capsys):
    def run(module, *arguments):
        monkeypatch.setattr(sys, "argv", [module.__name__, *map(str, arguments)])
        module.main()
        return capsys.readouterr().out

    return run


def test_json_has_the_greedy_continuation(tiny, examples, command, engine):
    model, path = tiny("granitemoe")
    arguments = [str(path), "--prompt", "The sea", "--max-tokens", "6", "--temperature", "0"]
    child = [sys.executable, examples / "generate.py", *arguments, "--json", "--engine", engine]
    answer = json.loads(subprocess.check_output(child, timeout=200))
    tokenizer, ids = CheckedFile(path).tokenizer, answer["token_ids"]
    assert ids == model.logits(tokenizer.encode("The sea") + ids)[-7:-1].argmax(axis=1).tolist()
    assert answer["text"] == b"".join(map(tokenizer.piece, ids)).decode(errors="replace")
    assert answer["tokens_per_s"] > 0 and answer["finish_reason"] == "length"
    assert command(generate, *arguments) == answer["text"] + "\n"


def test_a_seed_repeats_and_the_end_stops_it(tiny, command, tmp_path):
    def ids(path, *more):
        answer = command(generate, path, "--prompt", "hi", "--chat", "--json", "--max-tokens", 8, *more)
        return json.loads(answer)["token_ids"]

    path = tiny("granitemoe")[1]
    first = ids(path, "--seed", 1)
    assert len(first) == 8 and first != ids(path, "--seed", 2)
    ending = TinyModel.random("granitemoe")
    ending.settings["tokenizer.ggml.eot_token_id"] = first[3]
    assert ids(ending.write(tmp_path / "model.gguf"), "--seed", 1) == first[: first.index(first[3])]


def test_the_context_bounds_the_prompt_and_the_answer(tiny, command):
    path = tiny("granitemoe")[1]
    answer = command(generate, path, "--prompt", "1" * 14, "--context", 16, "--json", "--temperature", 0)
    assert len(json.loads(answer)["token_ids"]) == 3
    for arguments, cause in [
        (["--prompt", "1" * 2049], "2049 tokens, which is past the context of 2048"),
        (["--prompt", "1", "--context", 2049], "the model's context is 2048"),
        (["--prompt", ""], "prompt is empty"),
    ]:
        with pytest.raises(SystemExit, match=cause):
            command(generate, path, *arguments)


def test_damaged_weights_are_not_taken_for_an_answer(command, tmp_path):
    model = TinyModel.random("granitemoe")
    model.tensors["output_norm.weight"][0][3] = np.nan
    with pytest.raises(SystemExit, match="logits are not numbers"):
        command(generate, model.write(tmp_path / "model.gguf"), "--prompt", "hi")


def test_a_terminal_is_not_sent_the_models_control_characters(capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    generate.show("a\x1b[2J\r\n\tb")
    assert capsys.readouterr().out == "a\\x1b[2J\\r\n\tb"


def publish(model, folder):
    """A Granite model's files, as Hugging Face has them."""
    w = {name.removesuffix(".weight"): np.float32(data) for name, (data, _) in model.tensors.items()}
    tensors = {"embed_tokens": w["token_embd"], "norm": w["output_norm"]}
    names = {"attn_norm": "input_layernorm", "ffn_norm": "post_attention_layernorm"}
    names |= {"attn_v": "self_attn.v_proj", "attn_output": "self_attn.o_proj"}
    names |= {
        "ffn_gate_inp": "block_sparse_moe.router.layer",
        "ffn_down_exps": "block_sparse_moe.output_linear",
    }
    for i in range(tiny_models.LAYERS):
        tensors |= {f"layers.{i}.{theirs}": w[f"blk.{i}.{ours}"] for ours, theirs in names.items()}
        for name in "qk":  # each head's even rows, and then its odd ones
            heads = w[f"blk.{i}.attn_{name}"].reshape(-1, 16, 64)
            tensors[f"layers.{i}.self_attn.{name}_proj"] = np.hstack([heads[:, ::2], heads[:, 1::2]]).reshape(
                -1, 64
            )
        both = np.hstack([w[f"blk.{i}.ffn_{name}_exps"] for name in ("gate", "up")])
        tensors[f"layers.{i}.block_sparse_moe.input_linear"] = both
    stored = {f"model.{name}.weight": one.astype(ml_dtypes.bfloat16) for name, one in tensors.items()}
    safetensors.numpy.save_file(stored, folder / "model.safetensors")
    tokens, merges = (model.settings[f"tokenizer.ggml.{key}"] for key in ("tokens", "merges"))
    config = {"model_type": "granitemoe", "num_hidden_layers": 2, "max_position_embeddings": 2048}
    config |= {"hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 4, "num_key_value_heads": 2}
    config |= {"rope_theta": 500.0, "rms_norm_eps": 1e-3, "vocab_size": len(tokens), "eos_token_id": 2}
    config |= {"num_local_experts": 5, "num_experts_per_tok": 2, "attention_multiplier": 0.4}
    config |= {"embedding_multiplier": 3.0, "residual_multiplier": 0.7, "logits_scaling": 2.0}
    tokenizer = {
        "model": {"type": "BPE", "vocab": {one: i for i, one in enumerate(tokens)}, "merges": merges},
        "added_tokens": [{"id": i, "content": tokens[i], "special": i < 3} for i in range(4)],
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": [{"type": "Digits"}, {"type": "ByteLevel"}]},
        "normalizer": None,
    }
    files = {"config": config, "tokenizer": tokenizer, "tokenizer_config": {"chat_template": "hi"}}
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return config


def test_published_weights_convert_to_the_same_model(tiny, command, tmp_path, capsys):
    model, path = tiny("granitemoe")
    config, output = publish(model, tmp_path), tmp_path / "out.gguf"
    command(make_gguf, tmp_path, output)
    got, wanted = CheckedFile(output), CheckedFile(path)
    np.testing.assert_equal(vars(got.arch), vars(wanted.arch))
    text = f"{tiny_models.TEXT}<|im_end|><think>"
    assert got.tokenizer.encode(text) == wanted.tokenizer.encode(text)
    assert (got.tokenizer.eos, got.file.get("tokenizer.chat_template", str)) == (2, "hi")
    for name, tensor in got.file.tensors.items():
        np.testing.assert_allclose(
            gguf.dequantize(tensor.data, tensor.tensor_type), model.tensors[name][0], atol=0.01
        )

    before = output.read_bytes()
    for change, cause in [
        ({"rope_scaling": {"type": "yarn"}}, "rope_scaling"),
        ({"model_type": "gpt2"}, "'gpt2'"),
        ({"hidden_size": "64"}, "hidden_size is '64'"),
    ]:
        (tmp_path / "config.json").write_text(json.dumps(config | change))
        with pytest.raises(SystemExit):
            command(make_gguf, tmp_path, output)
        assert cause in capsys.readouterr().err and output.read_bytes() == before
