"""The body of a request to /v1/chat/completions. A field that is not implemented is refused by its name."""

import secrets
from typing import Annotated, Any, Literal

import pydantic
from pydantic import Field

from .model import Sampling

Stop = Annotated[str, Field(min_length=1, max_length=256)]


class _Strict(pydantic.BaseModel, extra="forbid"):
    @pydantic.model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, fields: Any) -> Any:
        """Clients send null for a default, and for the unused fields of an answer that they send back."""
        return (
            {name: one for name, one in fields.items() if one is not None} if type(fields) is dict else fields
        )


class TextPart(_Strict):
    type: Literal["text"]
    text: str


class Message(_Strict):
    role: Literal["system", "developer", "user", "assistant"]
    content: str | list[TextPart]
    name: str = ""


class StreamOptions(_Strict):
    include_usage: bool = False


class ChatRequest(_Strict):
    messages: list[Message] = Field(min_length=1)
    model: str = ""  # there is only one
    user: str = ""
    stream: bool = False
    stream_options: StreamOptions = StreamOptions()
    max_tokens: int = Field(2**32, ge=1)
    max_completion_tokens: int = Field(2**32, ge=1)
    temperature: float = Field(1.0, ge=0, le=2)
    top_p: float = Field(1.0, ge=0, le=1)
    top_k: int = Field(0, ge=0, lt=2**32)
    seed: int = Field(default_factory=lambda: secrets.randbits(32))
    stop: Stop | Annotated[list[Stop], Field(max_length=4)] = []
    # Only as their defaults, which some clients always send.
    n: Literal[1] = 1
    logprobs: Literal[False] = False
    frequency_penalty: float = Field(0, ge=0, le=0)
    presence_penalty: float = Field(0, ge=0, le=0)

    def turns(self) -> list[tuple[str, str]]:
        return [
            (
                "system" if one.role == "developer" else one.role,
                one.content if isinstance(one.content, str) else "\n".join(part.text for part in one.content),
            )
            for one in self.messages
        ]

    def stops(self) -> list[str]:
        return [self.stop] if isinstance(self.stop, str) else self.stop

    def sampling(self) -> Sampling:
        return Sampling(self.temperature, self.top_k, self.top_p, self.seed % 2**32)
