"""A thread that Python did not start may have to load Dawn, which only Python can do."""

import threading

import pytest
from _gpulane_testing import call_on_new_thread

import gpulane
from support import run_python


def test_the_call_runs_on_that_thread():
    seen = []
    call_on_new_thread(lambda: seen.append(threading.get_ident()))
    assert len(seen) == 1 and seen[0] != threading.get_ident()


def test_an_exception_keeps_its_message():
    def refuse():
        raise gpulane.UnsupportedError("Dawn is missing.")

    with pytest.raises(gpulane.UnsupportedError, match=r"^Dawn is missing\.$"):
        call_on_new_thread(refuse)


def test_shutdown_waits_for_a_call_in_progress_and_refuses_the_next():
    code = """
        import os, threading, time
        from _gpulane_testing import keep_calling_on_new_thread
        began = threading.Event()

        def call():
            os.write(1, b"(")
            began.set()
            time.sleep(0.2)
            os.write(1, b")")

        keep_calling_on_new_thread(call)
        began.wait()
    """
    result = run_python(code)
    assert (result.stdout.replace("()", ""), result.stderr) == ("Python is shutting down.", "")
