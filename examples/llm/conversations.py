"""Many conversations at once on one model: a cache for each, and a line for those that do not fit."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

import gpulane

from .model import Model, Sampling, advance, decode_request, prefill_requests


class Busy(Exception):
    """Every cache is in use, and the line is full."""


@dataclass(eq=False)
class Conversation:
    cache: gpulane.Buffer
    # What the cache is known to hold. A request that was cancelled may have written more after it.
    ids: list[int] = field(default_factory=list)

    def shared_with(self, prompt: list[int]) -> int:
        """The prompt's last token never counts, because it must be run to draw the next."""
        most = min(len(self.ids), len(prompt) - 1)
        return next((index for index in range(most) if self.ids[index] != prompt[index]), most)


class Conversations:
    def __init__(self, model: Model, count: int, most_waiting: int) -> None:
        # Decoding passes a background prefill, so a long prompt delays the others by one slice at most.
        self._prefill = model.build_prefill(priority="background")
        self._decode = model.build_decode(max_in_flight=2)
        self._idle = [Conversation(model.new_cache()) for _ in range(count)]  # the longest idle first
        self._turns = asyncio.Semaphore(count)
        self._count, self._most_waiting = count, most_waiting
        self.waiting = 0
        # Some drivers finish compiling only when a kernel first runs. No client should wait for that.
        self._prefill.run(next(prefill_requests(self._idle[0].cache, [0])))
        self._decode.run(decode_request(self._idle[0].cache, [0], Sampling()))

    @property
    def active(self) -> int:
        return self._count - len(self._idle)

    @contextlib.asynccontextmanager
    async def take(self, prompt: list[int]) -> AsyncIterator[Conversation]:
        """Wait for a cache. It is the one that this prompt continues, if that is still there."""
        if self._turns.locked() and self.waiting >= self._most_waiting:
            raise Busy(f"All {self._count} conversations are in use, and {self.waiting} more are waiting.")
        self.waiting += 1
        try:
            await self._turns.acquire()
        finally:
            self.waiting -= 1
        chosen = max(self._idle, key=lambda one: one.shared_with(prompt))
        if 2 * chosen.shared_with(prompt) < len(chosen.ids):  # it is another conversation, with a like start
            chosen = self._idle[0]
        self._idle.remove(chosen)
        del chosen.ids[chosen.shared_with(prompt) :]
        try:
            yield chosen
        finally:
            # Work on one buffer runs in order, so the next user need not wait for what was cancelled.
            self._idle.append(chosen)
            self._turns.release()

    async def tokens(self, chosen: Conversation, prompt: list[int], sampling: Sampling) -> AsyncIterator[int]:
        """The tokens after the prompt, for as long as they are asked for."""
        for request in prefill_requests(chosen.cache, prompt[:-1], len(chosen.ids)):
            await self._prefill.run_async(request)
            chosen.ids += request["ids"].tolist()
        request, token = decode_request(chosen.cache, prompt, sampling), prompt[-1]
        while True:
            await self._decode.run_async(request, out={"next": request["ids"]})
            chosen.ids.append(token)
            yield (token := advance(request))
            await asyncio.sleep(0)  # a request that is done at once would not let the others run
