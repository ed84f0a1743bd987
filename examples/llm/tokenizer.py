"""The tokenizer that a GGUF file describes."""

import codecs
import functools
import re
from collections.abc import Callable

from gguf import TokenType
from tokenizers import Regex, models, pre_tokenizers
from tokenizers import Tokenizer as Encoder

from .gguf_file import GgufFile, ModelError

_GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
_LLAMA3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
# The patterns that split text into words, by the setting tokenizer.ggml.pre.
_WORDS = {
    "default": [r"[\p{P}$+<=>^~|]+", _GPT2, r"\p{N}+", "[0-9]{3}"],
    "gpt-2": [_GPT2],
    **dict.fromkeys(["smollm", "refact", "starcoder"], (r"\p{N}", _GPT2)),
    **dict.fromkeys(["llama-bpe", "llama3", "llama-v3"], (_LLAMA3,)),
    "qwen2": [_LLAMA3.replace("{1,3}", "")],
}
# Many files name only one of the tokens that end a turn.
_ENDS = ("<|endoftext|>", "<|end_of_text|>", "<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|end|>")

# A byte-level vocabulary writes each byte as a printable character: itself, or else one from U+0100 on.
_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_BYTES = {chr(byte): bytes([byte]) for byte in _PRINTABLE}
_BYTES |= {chr(256 + i): bytes([byte]) for i, byte in enumerate(sorted({*range(256)} - {*_PRINTABLE}))}

# Breaks up a special token that a user typed. It is a lone surrogate, so no valid text has it.
_BREAK = "\ud800"


class Tokenizer:
    def __init__(self, file: GgufFile) -> None:
        kind = file.get("tokenizer.ggml.model", str)
        if kind not in ("gpt2", "llama"):
            raise ModelError(f"The tokenizer {kind!r} is not implemented; these are: gpt2, llama.")
        self.tokens: list[str] = file.get("tokenizer.ggml.tokens", list, items=str)
        self._types = _for_each_token(file, "token_type", int, TokenType.NORMAL, len(self.tokens))
        self._ids = {token: index for index, token in enumerate(self.tokens)}
        self.piece = functools.cache(self._piece)
        self._byte_level = kind == "gpt2"
        pre = file.get("tokenizer.ggml.pre", str) if self._byte_level else ""
        try:
            encoder = self._byte_pairs(file, pre) if self._byte_level else self._sentencepiece(file)
            self._encoder = encoder.compile()
        except ValueError as error:
            raise ModelError(f"The file's tokenizer is not valid: {error}") from None
        file.require("tokenizer.ggml.add_eos_token", False)
        file.require("tokenizer.ggml.remove_extra_whitespaces", False)
        self._prefix = " " * (
            file.get("tokenizer.ggml.add_space_prefix", bool, True) and not self._byte_level
        )

        self.bos = self._named(file, "bos", None if self._byte_level else 1)
        self.eos = self._named(file, "eos", None if self._byte_level else 2)
        adds_bos = file.get("tokenizer.ggml.add_bos_token", bool, not self._byte_level or "llama" in pre)
        self._start = [self.bos] if adds_bos and self.bos is not None else []
        named = (self.eos, self._named(file, "eot", None), self._named(file, "eom", None))
        self.ends = {*named, *map(self._ids.get, _ENDS)} - {None}
        self._control = self._any_of(TokenType.CONTROL, TokenType.UNKNOWN)
        self._special = self._any_of(TokenType.CONTROL, TokenType.UNKNOWN, TokenType.USER_DEFINED)

    def _named(self, file: GgufFile, name: str, default: int | None) -> int | None:
        key = f"tokenizer.ggml.{name}_token_id"
        if (index := file.get(key, int, default)) is not None and not 0 <= index < len(self.tokens):
            raise ModelError(f"The setting {key} is {index}, but there are {len(self.tokens)} tokens.")
        return index

    def _any_of(self, *types: TokenType) -> re.Pattern[str]:
        found = [
            token for token, kind in zip(self.tokens, self._types, strict=True) if kind in types and token
        ]
        return re.compile(f"({'|'.join(map(re.escape, sorted(found, key=len, reverse=True))) or '(?!)'})")

    def _byte_pairs(self, file: GgufFile, pre: str) -> Encoder:
        if pre not in _WORDS:
            raise ModelError(f"The pre-tokenizer {pre!r} is not implemented; these are: {', '.join(_WORDS)}.")
        merges = [tuple(merge.split(" ")) for merge in file.get("tokenizer.ggml.merges", list, [], items=str)]
        for pair in merges:
            if len(pair) != 2 or not all(token in self._ids for token in (*pair, "".join(pair))):
                raise ModelError(f"The tokenizer's merge {' '.join(pair)!r} does not fit its vocabulary.")
        encoder = Encoder(models.BPE(self._ids, merges, ignore_merges="llama" in pre, byte_level=True))
        steps = [pre_tokenizers.Split(Regex(pattern), "isolated") for pattern in _WORDS[pre]]
        encoder.pre_tokenizer = pre_tokenizers.Sequence(steps)
        return encoder

    def _sentencepiece(self, file: GgufFile) -> Encoder:
        """SentencePiece joins any two pieces that make a third, those with the highest score first."""
        scores = _for_each_token(file, "scores", float, 0.0, len(self.tokens))
        normal = {token for token, index in self._ids.items() if self._types[index] == TokenType.NORMAL}
        merges = [
            (token[:cut], token[cut:])
            for token in sorted(normal, key=lambda token: (-scores[self._ids[token]], self._ids[token]))
            for cut in range(len(token) - 1, 0, -1)
            if token[:cut] in normal and token[cut:] in normal
        ]
        return Encoder(models.BPE(self._ids, merges, byte_fallback=True))

    def as_plain(self, text: str) -> str:
        """A user's text, marked so that `encode` finds no control token in it."""
        _require_unicode(text)
        while (marked := self._control.sub(lambda found: _BREAK.join(found[0]), text)) != text:
            text = marked
        return text

    def encode(self, text: str) -> list[int]:
        """The tokens of a prompt, in which a special token's name stands for that token."""
        ids = []
        for index, part in enumerate(self._special.split(text)):
            if index % 2:
                ids.append(self._ids[part])
            elif part:
                ids += self._encode_plain(self._prefix + part.replace(_BREAK, ""))
        return ids if ids[:1] == self._start else self._start + ids

    def _encode_plain(self, text: str) -> list[int]:
        _require_unicode(text)
        ids = self._encoder.encode(text if self._byte_level else text.replace(" ", "▁")).ids
        kept, wanted = b"".join(map(self.piece, ids)), text if self._byte_level else text.replace("▁", " ")
        if kept != wanted.encode():  # the library drops what it has no token for
            lost = next((one for one in dict.fromkeys(wanted) if one.encode() not in kept), text[:40])
            raise ModelError(f"The model's vocabulary cannot spell {lost!r}.")
        return ids

    def _piece(self, index: int) -> bytes:
        """A token's part of the text, which may be part of a character."""
        token, kind = self.tokens[index], self._types[index]
        if kind == TokenType.USER_DEFINED:
            return token.encode()
        if kind == TokenType.BYTE and re.fullmatch("<0x[0-9A-F]{2}>", token):
            return bytes.fromhex(token[3:5])
        if kind != TokenType.NORMAL:
            return b""
        if self._byte_level:
            return b"".join(_BYTES.get(character) or character.encode() for character in token)
        return token.replace("▁", " ").encode()

    def decoder(self) -> Callable[[int | None], str]:
        """A function that takes each token in turn, and then None, and gives the characters now complete."""
        decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        return lambda index: decode(b"", True) if index is None else decode(self.piece(index))


def _for_each_token(file: GgufFile, name: str, kind: type, default: object, count: int) -> list:
    values = file.get(f"tokenizer.ggml.{name}", list, None, items=kind) or [default] * count
    if len(values) != count:
        raise ModelError(f"The setting tokenizer.ggml.{name} has {len(values)} items, for {count} tokens.")
    return values


def _require_unicode(text: str) -> None:
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise ModelError(f"The text is not valid Unicode: it has {text[error.start]!a}.") from None
