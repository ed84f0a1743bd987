"""Turning a conversation into a prompt, by the file's own template."""

import json
import time
from typing import NoReturn

import jinja2.sandbox

from .gguf_file import GgufFile, ModelError
from .tokenizer import Tokenizer


def _refuse(reason: str) -> NoReturn:
    raise jinja2.TemplateError(reason)


class ChatTemplate:
    def __init__(self, file: GgufFile, tokenizer: Tokenizer) -> None:
        # A template is code that came with a download, so it runs in the sandbox.
        environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        environment.filters["tojson"] = lambda value, **options: json.dumps(
            value, **{"ensure_ascii": False} | options
        )
        environment.globals |= {"raise_exception": _refuse, "strftime_now": time.strftime}
        for name, index in (("bos_token", tokenizer.bos), ("eos_token", tokenizer.eos)):
            environment.globals[name] = "" if index is None else tokenizer.tokens[index]
        try:
            self._template = environment.from_string(file.get("tokenizer.chat_template", str))
        except jinja2.TemplateError as error:
            raise ModelError(f"The file's chat template cannot be read: {error}") from None
        self._tokenizer = tokenizer

    def prompt(self, messages: list[tuple[str, str]]) -> list[int]:
        """The tokens for these roles and texts, up to where the answer starts.

        A control token's name in a message stays text, so a user cannot end a turn or pose as the system.
        """
        turns = [{"role": role, "content": self._tokenizer.as_plain(text)} for role, text in messages]
        try:
            text = self._template.render(messages=turns, add_generation_prompt=True)
        except Exception as error:  # a template can raise anything
            raise ModelError(f"The chat template refused these messages: {error}") from None
        return self._tokenizer.encode(text)
