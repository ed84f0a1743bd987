"""Threads and waits that cannot hang a test."""

import threading
import time
from concurrent.futures import Future

# Only a hang reaches it, even on a loaded machine or under a sanitizer.
PATIENCE_S = 60


def until(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def in_thread(call, *args):
    """Start `call` on a daemon thread, and return its Future."""
    future = Future()

    def run():
        try:
            future.set_result(call(*args))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future
