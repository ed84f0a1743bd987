"""Processes that share a buffer: who can attach, how long the memory lasts, and that it is held once."""

import os
import pickle
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

import gpulane
from support import drivers, run_python

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="only Linux shares memory"),
    pytest.mark.parametrize("engine", ["vulkan"], indirect=True),
]

# Runs each line of its input as Python, and answers with the pickled value of `result`, or the error.
SERVANT = """
import os, pickle, resource, socket, sys, time
import numpy as np, gpulane
dev = gpulane.Device(engine="vulkan", allow_software=True)
for line in sys.stdin:
    result = None
    try:
        exec(line)
    except gpulane.Error as error:
        result = error
    print(pickle.dumps(result).hex(), flush=True)
"""
WORDS = np.arange(1000, dtype=np.uint32)
UPLOAD = "table = dev.upload(np.arange(1000, dtype='u4'), shareable=True); result = table.share()"


class Process:
    def __init__(self, env):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.child = subprocess.Popen(
            [sys.executable, "-c", SERVANT], env=os.environ | env, text=True, **pipes
        )

    def do(self, line):
        print(line, file=self.child.stdin, flush=True)
        return pickle.loads(bytes.fromhex(self.child.stdout.readline()))

    def attach(self, handle, then="table.read()"):
        return self.do(f"table = dev.attach(pickle.loads({pickle.dumps(handle)})); result = {then}")

    def kill(self):
        with self.child:
            self.child.kill()


@pytest.fixture
def start():
    started = []
    yield lambda **env: started.append(Process(env)) or started[-1]
    for process in started:
        process.kill()


def wait_until(condition):
    end = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.01)


def test_it_lasts_while_any_process_holds_it(dev, start):
    first, second = start(), start()
    handle = first.do(UPLOAD)
    np.testing.assert_array_equal(second.attach(handle), WORDS)
    first.kill()
    late = dev.attach(handle)
    second.kill()
    np.testing.assert_array_equal(late.read(), WORDS)


def test_a_forked_child_does_not_keep_a_dead_buffers_name(dev, start):
    first = start()
    handle = first.do(UPLOAD)
    child = first.do(
        "r, w = os.pipe(); result = os.fork() or (os.write(w, b'.'), time.sleep(300), os._exit(0))"
    )
    try:
        first.do("os.read(r, 1)")
        np.testing.assert_array_equal(first.attach(handle, "table.read(); del table"), WORDS)
        first.kill()
        with pytest.raises(gpulane.ArgumentError, match="No process holds"):
            dev.attach(handle)
    finally:
        os.kill(child, signal.SIGKILL)


def test_a_holder_that_is_stopped_is_a_timeout_unless_another_answers(dev, start):
    first = start()
    handle = first.do(UPLOAD)

    def stop():
        first.child.send_signal(signal.SIGSTOP)
        os.waitpid(first.child.pid, os.WUNTRACED)

    stop()
    with pytest.raises(gpulane.WaitTimeoutError, match="stopped"):
        dev.attach(handle, timeout_s=0.05)
    first.child.send_signal(signal.SIGCONT)
    held = dev.attach(handle)
    stop()
    np.testing.assert_array_equal(dev.attach(handle).read(), held.read())


def test_four_workers_hold_it_once(dev, start):
    """A software driver's memory is the host's. A proportional set counts shared pages once in all."""
    if dev.adapter.kind != "software":
        pytest.skip("benchmarks/sharing.py measures a GPU's memory")
    workers = [start() for _ in range(4)]
    table = dev.upload(np.arange(8 << 20, dtype=np.uint32), shareable=True)
    handle = table.share()
    read_all = "sum(int(table[i : i + 2**16].read().sum()) for i in range(0, len(table), 2**16))"

    def held_bytes():
        return sum(psutil.Process(one.child.pid).memory_full_info().pss for one in workers)

    for worker in workers:
        worker.do("dev.zeros(2**16, 'u4').read()")
    before = held_bytes()
    with ThreadPoolExecutor(4) as pool:
        sums = set(pool.map(lambda worker: worker.attach(handle, read_all), workers))
    assert sums == {len(table) * (len(table) - 1) // 2}
    assert 0.5 * table.nbytes < held_bytes() - before < 1.5 * table.nbytes


def test_many_may_attach_at_once_and_nothing_is_left(dev):
    def counts():
        held = dev.memory_stats().buffer_bytes, owner.memory_stats().buffer_bytes
        return psutil.Process().num_fds(), psutil.Process().num_threads(), *held

    owner = gpulane.Device(adapter=dev.adapter, engine=dev.engine)
    for device in (dev, owner):
        device.upload(WORDS).read()
    before = counts()
    table = owner.upload(WORDS, shareable=True)
    handle = table.share()
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda _: int(dev.attach(handle)[999].read()), range(200))) == {999}
    del table
    wait_until(lambda: all(now <= was for now, was in zip(counts(), before, strict=True)))
    with pytest.raises(gpulane.ArgumentError, match="keep the buffer"):
        dev.attach(handle)


def test_running_out_of_descriptors_is_an_error_and_the_device_goes_on(engine):
    run_python("""
        import os, resource
        import numpy as np, pytest, gpulane
        dev = gpulane.Device(engine="vulkan", allow_software=True)
        table = gpulane.Device(engine="vulkan", allow_software=True).upload(np.arange(4), shareable=True)
        handle = table.share()
        dev.attach(handle).read()
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
        for spare in range(6):
            padding = [os.dup(2) for _ in range(spare)]
            for make in (lambda: dev.upload(np.arange(4), shareable=True), lambda: dev.attach(handle)):
                held = []
                with pytest.raises(gpulane.OutOfMemoryError, match="ulimit -n"):
                    while True:
                        held.append(make())
                held.clear()
                dev.synchronize()
                dev.zeros(1, "u4").read()
            for descriptor in padding:
                os.close(descriptor)
        assert dev.attach(handle).read().tolist() == [0, 1, 2, 3]
    """)


def test_another_user_gets_nothing(dev, start):
    if os.geteuid() != 0:
        pytest.skip("only root can become another user")
    table, other = dev.upload(WORDS, shareable=True), start()
    handle = table.share()
    other.attach(handle)  # so that it has imported all that it needs
    other.do("del table; dev.synchronize(); os.seteuid(65534)")
    error = other.attach(handle)
    assert isinstance(error, gpulane.ArgumentError) and "same user" in str(error)
    # The holder refuses too, whatever the caller checks.
    connect = (
        f"link = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET); link.connect('\\0{handle._address}')"
    )
    other.do("dev.close()")
    assert other.do(f"{connect}; result = link.recvmsg(4096, 4096)[:2]") == (b"", [])


def test_another_driver_is_refused(dev, driver, start, tmp_path):
    if driver != "lavapipe" or "GPULANE_TEST_SWIFTSHADER" not in os.environ:
        drivers.missing("SwiftShader beside lavapipe")
    table = dev.upload(WORDS, shareable=True)
    error = start(**drivers.driver_environment("swiftshader", tmp_path)).attach(table.share())
    assert isinstance(error, gpulane.UnsupportedError) and "another GPU or driver" in str(error)
