"""llama.cpp's server on the CPU and on loopback, as the reference for a model's tokens and probabilities."""

import contextlib
import http.client
import json
import os
import re
import subprocess
import tempfile
import time
from pathlib import Path

# Its Vulkan backend then finds no device.
ON_THE_CPU = {"GGML_VK_VISIBLE_DEVICES": ""}


class LlamaServer:
    def __init__(self, port):
        self._port = port

    def ask(self, route, **body):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self._port, timeout=280)) as link:
            link.request("POST", route, json.dumps(body), {"Content-Type": "application/json"})
            response = link.getresponse()
            assert response.status == 200, response.read()
            return json.loads(response.read().decode(errors="replace"))

    def tokenize(self, text):
        return self.ask("/tokenize", content=text, add_special=True)["tokens"]

    def next_token(self, ids, choices):
        """The log-probabilities of the likeliest tokens after these, by id, the best first."""
        # Whatever it draws is forced to be whole text, or the server would hold the answer back.
        answer = self.ask("/completion", prompt=ids, n_predict=1, n_probs=choices, grammar='root ::= "a"')
        return {one["id"]: one["logprob"] for one in answer["completion_probabilities"][0]["top_logprobs"]}


@contextlib.contextmanager
def llama_server(prefix, model, *, threads=1):
    options = ["--host", "127.0.0.1", "--port", "0", "--offline", "--no-webui", "--no-warmup", "--no-jinja"]
    options += [
        "--chat-template",
        "chatml",
        "--parallel",
        "1",
        "--ctx-size",
        "512",
        "--threads",
        str(threads),
    ]
    command = [Path(prefix, "bin/llama-server"), "--model", model, *options]
    with tempfile.NamedTemporaryFile() as log:
        server = subprocess.Popen(command, stdout=log, stderr=log, env=os.environ | ON_THE_CPU)
        try:
            pattern = rb"listening on http://127.0.0.1:(\d+)"
            while not (port := re.search(pattern, text := Path(log.name).read_bytes())):
                assert server.poll() is None, text.decode(errors="replace")
                time.sleep(0.02)
            yield LlamaServer(int(port[1]))
        finally:
            server.kill()
            server.wait()
