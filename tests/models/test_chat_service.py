"""examples/chat_service.py, on loopback, with the `openai` client."""

import contextlib
import http.client
import json
import re
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from llm.chat import ChatTemplate
from llm.loading import CheckedFile
from support.tiny_models import TinyModel

CONVERSATIONS, WAITING, CONTEXT = 2, 4, 40_000


class Service:
    def __init__(self, port, model, path):
        self.port, self._model, self._checked = port, model, CheckedFile(path)
        direct = openai.DefaultHttpxClient(trust_env=False)
        url = f"http://127.0.0.1:{port}/v1"
        self.client = openai.OpenAI(base_url=url, api_key="unused", max_retries=0, http_client=direct)

    def ask(self, text, **options):
        messages = [{"role": "user", "content": text}] if isinstance(text, str) else text
        return self.client.chat.completions.create(
            model="any", messages=messages, **{"temperature": 0} | options
        )

    def greedy(self, turns, count):
        """NumPy's answer."""
        tokenizer = self._checked.tokenizer
        ids = ChatTemplate(self._checked.file, tokenizer).prompt(turns)
        for _ in range(count):
            ids.append(int(self._model.logits(ids)[-1].argmax()))
        return b"".join(map(tokenizer.piece, ids[-count:])).decode(errors="replace")

    @contextlib.contextmanager
    def sent(self, body, route="/v1/chat/completions"):
        """A connection that is dropped at the end of the block."""
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as link:
            link.request("POST" if body else "GET", route, body)
            yield link

    def wait_for(self, **state):
        deadline = time.monotonic() + 30
        while True:
            with self.sent(None, "/health") as link:
                if (seen := json.load(link.getresponse())) == state:
                    return
            assert time.monotonic() < deadline, seen
            time.sleep(0.01)


def endless(text="go on", **options):
    return json.dumps({"messages": [{"role": "user", "content": text}], "temperature": 0, **options})


@pytest.fixture(scope="module")
def service(examples, tmp_path_factory):
    model = TinyModel.random("qwen3moe")
    model.settings["qwen3moe.context_length"] = CONTEXT
    model.tensors["output.weight"][0][:3] = 0  # so that greedy decoding never ends a turn
    path = model.write(tmp_path_factory.mktemp("service") / "tiny.gguf")
    options = {"port": 0, "context": CONTEXT, "conversations": CONVERSATIONS}
    command = [sys.executable, examples / "chat_service.py", path, f"--max-waiting={WAITING}"]
    command += [f"--{name}={value}" for name, value in options.items()]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            log = ""
            while not (port := re.search(r"running on http://127.0.0.1:(\d+)", log)):
                log += server.stderr.readline() or pytest.fail(log)
            with (one := Service(int(port[1]), model, path)).client:
                yield one
            server.send_signal(signal.SIGTERM)
            log = server.communicate(timeout=60)[1]
            assert "Traceback" not in log, log
        finally:
            server.kill()


def test_more_conversations_than_fit_each_get_numpys_answer(service):
    def converse(index):
        text = f"{index} ships " * (1 + 5 * index)
        chunks = list(service.ask(text, max_tokens=6, stream=True, stream_options={"include_usage": True}))
        assert chunks[0].choices[0].delta.role == "assistant" and chunks[-1].usage.completion_tokens == 6
        assert chunks[-2].choices[0].finish_reason == "length"
        answer = "".join(chunk.choices[0].delta.content or "" for chunk in chunks[:-1])
        assert answer == service.greedy([("user", text)], 6)

    with ThreadPoolExecutor(CONVERSATIONS + WAITING) as pool:
        list(pool.map(converse, range(CONVERSATIONS + WAITING)))
    assert [one.id for one in service.client.models.list()] == ["tiny"]


def test_the_next_turn_finds_its_cache(service):
    question = "The sea's edge, " * 8
    first = service.ask(question, max_completion_tokens=3)
    service.ask("Something else", max_tokens=2)
    said = first.choices[0].message
    turns = [{"role": "user", "content": question}, said, {"role": "user", "content": "And?"}]
    second = service.ask(turns, max_tokens=5)
    assert second.usage.prompt_tokens_details.cached_tokens >= first.usage.prompt_tokens
    wanted = service.greedy([("user", question), ("assistant", said.content), ("user", "And?")], 5)
    assert second.choices[0].message.content == wanted


def test_stop_strings_and_seeds(service):
    def text(**options):
        chunks = service.ask("hi", max_tokens=20, temperature=1, stream=True, **options)
        return "".join(chunk.choices[0].delta.content or "" for chunk in chunks)

    whole = text(seed=3)
    assert whole != text(seed=4)
    assert text(seed=3, stop=[whole[6:12], "never"]) == whole[: whole.index(whole[6:12])]
    assert text(seed=3, stop=f"{whole[-3:]}never") == whole


def test_a_full_line_is_refused_and_clients_that_leave_free_their_places(service):
    with contextlib.ExitStack() as clients:
        for index in range(CONVERSATIONS + WAITING):
            clients.enter_context(service.sent(endless(stream=index % 2 == 0)))
        service.wait_for(active=CONVERSATIONS, waiting=WAITING)
        with pytest.raises(openai.RateLimitError, match="2 conversations are in use"):
            service.ask("one more")
    service.wait_for(active=0, waiting=0)
    assert service.ask("go on", max_tokens=9).choices[0].message.content == service.greedy(
        [("user", "go on")], 9
    )


def test_a_long_prompt_does_not_stall_another_conversation(service):
    with service.sent(endless("1" * (CONTEXT - 100), max_tokens=1)):
        service.wait_for(active=1, waiting=0)
        assert service.ask("hi", max_tokens=9).choices[0].message.content == service.greedy(
            [("user", "hi")], 9
        )
        service.wait_for(active=1, waiting=0)  # its prompt is still being read
    service.wait_for(active=0, waiting=0)


def test_a_bad_request_is_told_why(service):
    for text, options, cause in [
        ("1" * CONTEXT, {}, "past the context of 40000"),
        ([], {}, "messages: "),
        ([{"role": "tool", "content": "x"}], {}, "messages.0.role"),
        ("hi", {"n": 2}, "n: "),
        ("hi", {"temperature": -1}, "temperature: "),
        ("hi", {"tools": [{"type": "function"}]}, "tools: "),
    ]:
        with pytest.raises(openai.BadRequestError, match=cause):
            service.ask(text, **options)
    for body in ("{", "[]", b"\xff", endless("\ud800"), "[" * 100_000):
        with service.sent(body) as link:
            response = link.getresponse()
            assert response.status == 400 and json.load(response)["error"]["message"]
