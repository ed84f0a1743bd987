"""An HTTP service that streams many conversations at once, in the OpenAI chat format.

    pip install gguf jinja2 pydantic starlette "tokenizers>=1" uvicorn
    python examples/chat_service.py MODEL.gguf --port 8000
    curl localhost:8000/v1/chat/completions -d '{"messages": [{"role": "user", "content": "Hello"}]}'

Two graphs serve every conversation, and each conversation has a cache of its own. Prompts are read in the
background, so a long one does not stall the answers that are being written.
"""

import asyncio
import json
import secrets
import sys
import time
from collections.abc import AsyncIterator
from typing import Any

import pydantic
import uvicorn
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

import gpulane
from llm import loading
from llm.chat import ChatTemplate
from llm.chat_request import ChatRequest
from llm.conversations import Busy, Conversations
from llm.gguf_file import ModelError
from llm.model import require_room
from llm.tokenizer import Tokenizer

MAX_BODY_BYTES = 1 << 22
FAILURES = (gpulane.Error, ModelError)


def problem(message: object, kind: str, code: str | None = None) -> dict[str, Any]:
    return {"error": {"message": str(message), "type": kind, "param": None, "code": code}}


def refusal(message: object, status: int = 400, code: str | None = None) -> JSONResponse:
    return JSONResponse(problem(message, "invalid_request_error", code), status)


class Answer:
    """One answer's text as it comes, and then why it ended."""

    def __init__(self, name: str, tokenizer: Tokenizer, prompt_tokens: int, cached_tokens: int) -> None:
        self._about = {"id": f"chatcmpl-{secrets.token_hex(12)}", "created": int(time.time()), "model": name}
        self._tokenizer, self._prompt_tokens, self._cached_tokens = tokenizer, prompt_tokens, cached_tokens
        self._count, self._reason = 0, "length"

    async def pieces(self, tokens: AsyncIterator[int], most: int, stops: list[str]) -> AsyncIterator[str]:
        characters, held = self._tokenizer.decoder(), ""
        async for token in tokens:
            self._count += 1
            if token in self._tokenizer.ends:
                self._reason = "stop"
                break
            held += characters(token)
            if found := [held.index(stop) for stop in stops if stop in held]:
                self._reason = "stop"
                yield held[: min(found)]
                return
            if self._count == most:
                break
            # What may be the start of a stop string must wait.
            cut = next(i for i in range(len(held) + 1) if any(s.startswith(held[i:]) for s in ["", *stops]))
            yield held[:cut]
            held = held[cut:]
        yield held + characters(None)

    def _usage(self) -> dict[str, Any]:
        return {
            "prompt_tokens": self._prompt_tokens,
            "completion_tokens": self._count,
            "total_tokens": self._prompt_tokens + self._count,
            "prompt_tokens_details": {"cached_tokens": self._cached_tokens},
        }

    async def whole(self, pieces: AsyncIterator[str]) -> JSONResponse:
        try:
            message = {"role": "assistant", "content": "".join([piece async for piece in pieces])}
        except FAILURES as error:
            return JSONResponse(problem(error, "server_error"), 500)
        choices = [{"index": 0, "message": message, "finish_reason": self._reason}]
        return JSONResponse(
            self._about | {"object": "chat.completion", "choices": choices, "usage": self._usage()}
        )

    async def events(self, pieces: AsyncIterator[str], with_usage: bool) -> AsyncIterator[str]:
        def event(**fields: Any) -> str:
            return f"data: {json.dumps(self._about | {'object': 'chat.completion.chunk'} | fields)}\n\n"

        def delta(reason: str | None = None, **change: str) -> str:
            return event(choices=[{"index": 0, "delta": change, "finish_reason": reason}])

        yield delta(role="assistant", content="")
        try:
            async for piece in pieces:
                if piece:
                    yield delta(content=piece)
        except FAILURES as error:
            yield event(**problem(error, "server_error"))
            return
        yield delta(self._reason)
        if with_usage:
            yield event(choices=[], usage=self._usage())
        yield "data: [DONE]\n\n"


def until_disconnected(respond: ASGIApp) -> ASGIApp:
    """Cancel a response when its client goes, even while it waits in line or its prompt is being read."""

    async def watched(scope: Scope, receive: Receive, send: Send) -> None:
        work, gone = asyncio.ensure_future(respond(scope, receive, send)), asyncio.ensure_future(receive())
        try:
            done, _ = await asyncio.wait([work, gone], return_when=asyncio.FIRST_COMPLETED)
        finally:
            work.cancel()
            gone.cancel()
        if work in done:
            work.result()

    return watched


def create_app(
    name: str, dev: gpulane.Device, checked: loading.CheckedFile, context: int, count: int, most_waiting: int
) -> Starlette:
    template = ChatTemplate(checked.file, checked.tokenizer)
    conversations = Conversations(checked.upload(dev, context), count, most_waiting)
    started, pulse = int(time.time()), dev.zeros(1, "u4")

    async def complete(request: Request) -> ASGIApp:
        body = bytearray()
        try:
            async for chunk in request.stream():
                body += chunk
                if len(body) > MAX_BODY_BYTES:
                    return refusal(f"The body must be at most {MAX_BODY_BYTES} bytes.", 413)
            asked = ChatRequest.model_validate_json(body.removeprefix(b"\xef\xbb\xbf"))
            prompt = await asyncio.to_thread(template.prompt, asked.turns())
        except ClientDisconnect:
            return Response(status_code=400)
        except pydantic.ValidationError as error:
            faults = (
                f"{'.'.join(map(str, one['loc'])) or 'The body'}: {one['msg']}" for one in error.errors()[:4]
            )
            return refusal("; ".join(faults))
        except ModelError as error:
            return refusal(error)
        try:
            most = min(asked.max_tokens, asked.max_completion_tokens, require_room(prompt, context))
        except ModelError as error:
            return refusal(error, code="context_length_exceeded")

        async def respond(scope: Scope, receive: Receive, send: Send) -> None:
            try:
                async with conversations.take(prompt) as chosen:
                    answer = Answer(name, checked.tokenizer, len(prompt), len(chosen.ids))
                    pieces = answer.pieces(
                        conversations.tokens(chosen, prompt, asked.sampling()), most, asked.stops()
                    )
                    if asked.stream:
                        events = answer.events(pieces, asked.stream_options.include_usage)
                        await StreamingResponse(events, media_type="text/event-stream").stream_response(send)
                        return
                    response = await answer.whole(pieces)
            except Busy as error:
                response = JSONResponse(problem(error, "rate_limit_error"), 429, {"Retry-After": "1"})
            await response(scope, receive, send)

        return until_disconnected(respond)

    async def models(request: Request) -> JSONResponse:
        model = {"id": name, "object": "model", "created": started, "owned_by": "local"}
        return JSONResponse({"object": "list", "data": [model]})

    async def health(request: Request) -> JSONResponse:
        """It uses the device, so that a lost one fails it and the supervisor restarts the service."""
        try:
            await pulse.read_async(timeout_s=60)
        except gpulane.Error as error:
            return JSONResponse(problem(error, "server_error"), 503)
        return JSONResponse({"active": conversations.active, "waiting": conversations.waiting})

    chat = Route("/v1/chat/completions", complete, methods=["POST"])
    return Starlette(routes=[chat, Route("/v1/models", models), Route("/health", health)])


def main() -> None:
    parser, within = loading.make_parser(__doc__), loading.within
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=within(int, 0, 65535), default=8000, help="0 takes a free one")
    parser.add_argument("--context", type=within(int, 1), metavar="N", help="of each; default: up to 4096")
    parser.add_argument(
        "--conversations", type=within(int, 1), default=4, metavar="N", help="at once; default: 4"
    )
    parser.add_argument(
        "--max-waiting", type=within(int, 0), default=64, metavar="N", help="more get HTTP 429; default: 64"
    )
    args = parser.parse_args()
    try:
        checked = loading.CheckedFile(args.model)
        context = checked.context(args.context, usual=4096)
        with gpulane.Device(engine=args.engine) as dev:
            app = create_app(args.model.stem, dev, checked, context, args.conversations, args.max_waiting)
            uvicorn.run(app, host=args.host, port=args.port, access_log=False, timeout_graceful_shutdown=5)
    except FAILURES as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
