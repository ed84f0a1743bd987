"""A transformer's weights on the device, and its graphs. A conversation is a cache that requests name."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import gguf
import numpy as np

import gpulane
from gpulane import kernels

from .architecture import Architecture
from .gguf_file import ModelError

# The most tokens in one request of a prefill. Its scratch memory grows with this.
PREFILL_TOKENS = 128


@dataclass(frozen=True)
class Sampling:
    """The settings of `kernels.sample`."""

    temperature: float = 0.0
    top_k: int = 0
    top_p: float = 1.0
    seed: int = 0


def require_room(prompt: Sequence[int], context: int) -> int:
    """Return how many tokens can follow the prompt. The last of them needs no place in the cache."""
    if not prompt:
        raise ModelError("The prompt is empty.")
    if len(prompt) > context:
        raise ModelError(f"The prompt has {len(prompt)} tokens, which is past the context of {context}.")
    return context - len(prompt) + 1


class Model:
    def __init__(
        self, dev: gpulane.Device, arch: Architecture, tensors: Iterable[gguf.ReaderTensor], context: int
    ) -> None:
        """Upload tensors that have passed `check_tensors`."""
        self.dev, self.arch, self._frequencies = dev, arch, arch.rope_frequencies
        # A multiple of 16 positions starts each layer's view where any device can bind it.
        self._cache_shape = (arch.layers, -(-context // 16) * 16, 2, arch.kv_heads, arch.head_size)
        self._pool = dev.scratch_pool()
        self._weights: dict[str, Any] = {}
        for tensor in tensors:
            name = tensor.name.removesuffix(".weight")
            if len(tensor.shape) > 1:
                upload = kernels.upload_experts if name.endswith("_exps") else kernels.upload_weights
                self._weights[name] = upload(dev, tensor)
                continue
            numbers = gguf.dequantize(tensor.data, tensor.tensor_type).astype(np.float32)
            if name == "rope_freqs":  # how Llama 3 stretches its context
                self._frequencies = arch.rope_frequencies / numbers
            else:
                self._weights[name] = dev.upload(numbers)

    def new_cache(self) -> gpulane.Buffer:
        return self.dev.zeros(self._cache_shape, np.float16)

    def build_prefill(self, *, priority: str = "normal") -> gpulane.Graph:
        """A graph that only adds tokens to a cache. `prefill_requests` gives its inputs."""
        rec = self.dev.recorder()
        self._record_layers(rec, PREFILL_TOKENS, rec.scalar("position", np.uint32), cache_only=True)
        return rec.build(pool=self._pool, priority=priority, max_in_flight=1)

    def build_decode(self, *, max_in_flight: int = 1) -> gpulane.Graph:
        """A graph that adds one token to a cache, and draws the "next". `decode_request` gives its inputs."""
        rec = self.dev.recorder()
        position = rec.scalar("position", np.uint32)
        kernels.record_sample(
            rec,
            self._record_head(rec, self._record_layers(rec, 1, position)),
            temperature=rec.scalar("temperature", np.float32),
            top_k=rec.scalar("top_k", np.uint32),
            top_p=rec.scalar("top_p", np.float32),
            seed=rec.scalar("seed", np.uint32),
            position=position,
            out=rec.output("next", 1, np.int32, zero=False),
        )
        return rec.build(pool=self._pool, max_in_flight=max_in_flight)

    def build_scorer(self) -> gpulane.Graph:
        """A prefill that also gives the "logits" after each token."""
        rec = self.dev.recorder()
        x = self._record_layers(rec, PREFILL_TOKENS, rec.scalar("position", np.uint32))
        out = rec.output("logits", (len(x), self._weights["token_embd"].shape[0]), np.float32, zero=False)
        self._record_head(rec, x, out)
        return rec.build(pool=self._pool, max_in_flight=1)

    def _record_layers(
        self, rec: gpulane.Recorder, capacity: int, position: gpulane.GraphScalar, *, cache_only: bool = False
    ) -> gpulane.GraphBuffer:
        cache, ids = (
            rec.parameter("cache", self._cache_shape, np.float16),
            rec.input("ids", capacity, np.int32),
        )
        tokens = rec.scalar("tokens", np.uint32) if capacity > 1 else None
        scale = self.arch.embedding_scale
        x = kernels.record_get_rows(rec, self._weights["token_embd"], ids, scale=scale, tokens=tokens)
        add_to_x = {"scale": self.arch.residual_scale, "residual": x, "out": x, "tokens": tokens}
        for index in range(self.arch.layers):
            prefix = f"blk.{index}."
            layer = {name.removeprefix(prefix): one for name, one in self._weights.items() if prefix in name}
            heads = self._record_attention(rec, layer, x, cache[index], position, tokens)
            if cache_only and index == self.arch.layers - 1:
                break
            kernels.record_linear(rec, layer["attn_output"], heads.reshape((capacity, -1)), **add_to_x)
            normed = kernels.record_rms_norm(rec, x, layer["ffn_norm"], eps=self.arch.eps, tokens=tokens)
            routing, suffix = (), ""
            if self.arch.experts:
                logits, suffix = (
                    kernels.record_linear(rec, layer["ffn_gate_inp"], normed, tokens=tokens),
                    "_exps",
                )
                routing = kernels.record_route(rec, logits, used=self.arch.experts_used, tokens=tokens)
            gate, up, down = (layer[f"ffn_{name}{suffix}"] for name in ("gate", "up", "down"))
            kernels.record_feed_forward(
                rec, (gate, up), down, normed, *routing, activation="swiglu", **add_to_x
            )
        return x

    def _record_attention(
        self,
        rec: gpulane.Recorder,
        layer: dict[str, Any],
        x: gpulane.GraphBuffer,
        cache: gpulane.GraphBuffer,
        position: gpulane.GraphScalar,
        tokens: gpulane.GraphScalar | None,
    ) -> gpulane.GraphBuffer:
        arch = self.arch
        normed = kernels.record_rms_norm(rec, x, layer["attn_norm"], eps=arch.eps, tokens=tokens)
        rows = kernels.record_linears(rec, [layer[f"attn_{name}"] for name in "qkv"], normed, tokens=tokens)
        q, k, v = (one.reshape((len(x), -1, arch.head_size)) for one in rows)
        if arch.norms_heads:
            q = kernels.record_rms_norm(rec, q, layer["attn_q_norm"], eps=arch.eps, tokens=tokens)
            k = kernels.record_rms_norm(rec, k, layer["attn_k_norm"], eps=arch.eps, tokens=tokens)
        return kernels.record_attention(
            rec,
            *(q, k, v, cache),
            position=position,
            tokens=tokens,
            scale=arch.attention_scale,
            rope_frequencies=self._frequencies,
            rope_layout=arch.rope_layout,
        )

    def _record_head(
        self, rec: gpulane.Recorder, x: gpulane.GraphBuffer, out: gpulane.GraphBuffer | None = None
    ) -> gpulane.GraphBuffer:
        normed = kernels.record_rms_norm(rec, x, self._weights["output_norm"], eps=self.arch.eps)
        head = self._weights.get("output", self._weights["token_embd"])
        return kernels.record_linear(rec, head, normed, scale=1 / self.arch.logit_divisor, out=out)


def prefill_requests(cache: gpulane.Buffer, ids: Sequence[int], start: int = 0) -> Iterator[dict[str, Any]]:
    """The requests that add `ids[start:]` to a cache that holds the ones before."""
    for position in range(start, len(ids), PREFILL_TOKENS):
        run = np.array(ids[position : position + PREFILL_TOKENS], np.int32)
        yield {"cache": cache, "ids": run, "tokens": len(run), "position": position}


def decode_request(cache: gpulane.Buffer, prompt: Sequence[int], sampling: Sampling) -> dict[str, Any]:
    """The first request after a prefill of all but the prompt's last token."""
    ids = np.array(prompt[-1:], np.int32)
    return {"cache": cache, "ids": ids, "position": len(prompt) - 1, **asdict(sampling)}


def advance(request: dict[str, Any]) -> int:
    """Return the token that a request drew into its own "ids", and make it the request for the next."""
    if (token := request["ids"].item()) < 0:
        raise ModelError("The model's logits are not numbers, so its weights are probably damaged.")
    request["position"] += 1
    return token


def decode(graph: gpulane.Graph, request: dict[str, Any]) -> Iterator[int]:
    """Tokens, for as long as they are asked for."""
    out = {"next": request["ids"]}
    while True:
        graph.run(request, out=out)
        yield advance(request)
