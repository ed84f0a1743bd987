"""`gpulane exec`."""

import os
import pty
import signal

import psutil
import pytest

import gpulane
from support import run_gpulane
from support.placing import eventually, h100, has_left
from support.scripted_nvml import GIB, uuid_of


@pytest.fixture(autouse=True)
def nvml(nvidia):
    return nvidia(h100(), h100(70), h100(10))


@pytest.fixture
def running(start):
    """Starts a shell script under a lease on the first card, and returns the process and its first line."""

    def run(script, *options):
        process = start("-m", "gpulane", "exec", "--memory", "75GiB", *options, "--", "sh", "-c", script)
        return process, process.stdout.readline().strip()

    return run


def test_the_program_gets_its_gpus_arguments_and_streams_and_gives_its_status():
    script = 'echo "$CUDA_VISIBLE_DEVICES" "$@"; cat; exit 7'
    command = ["--", "sh", "-c", script, "sh", "--count", "$HOME *", "--"]
    result = run_gpulane("exec", "--memory", "30GiB", "--count", "2", *command, input="in", check=False)
    assert (result.returncode, result.stderr) == (7, "")
    assert result.stdout == f"{uuid_of(0)},{uuid_of(1)} --count $HOME * --\nin"
    assert gpulane.leases() == ()


def test_gpus_can_be_chosen_and_given_by_number():
    options = ["--memory", "1GiB", "--gpu", uuid_of(2), "--style", "index"]
    assert run_gpulane("exec", *options, "printenv", "CUDA_VISIBLE_DEVICES").stdout == "2\n"


def test_signals_are_passed_on_and_the_lease_lasts_meanwhile(running):
    names = ["HUP", "INT", "USR1", "TERM"]
    traps = "".join(f"trap 'echo {name}' {name}; " for name in names)
    process, _ = running(traps + "trap 'exit 3' USR2; echo; while :; do sleep 0.02; done")
    for name in names:
        if signal.getsignal(number := signal.Signals[f"SIG{name}"]) != signal.SIG_IGN:  # as under nohup
            process.send_signal(number)
            assert process.stdout.readline() == f"{name}\n"
    assert [(info.pid, info.label) for info in gpulane.leases()] == [(process.pid, "sh")]
    process.send_signal(signal.SIGUSR2)
    assert process.wait(60) == 3


@pytest.mark.parametrize("fate", [signal.SIGTERM, signal.SIGKILL], ids=lambda fate: fate.name)
def test_a_fatal_signal_ends_the_command_the_program_and_the_lease(running, fate):
    process, _ = running("echo; exec sleep 600")
    process.send_signal(fate)
    assert process.wait(60) == -fate
    assert process.stdout.read() == ""  # which ends only with the program
    eventually(lambda: gpulane.leases() == ())


def test_ctrl_c_at_a_terminal_reaches_the_program_once(start):
    code = """
import signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
print(flush=True)
signal.sigwait([signal.SIGINT])
print(signal.sigtimedwait([signal.SIGINT], 0.3))
"""
    keyboard, terminal = pty.openpty()
    command = ["-m", "gpulane", "exec", "--memory", "1GiB", "--", psutil.Process().exe(), "-c", code]
    process = start(*command, prefix=["setsid", "--ctty"], stdin=terminal)
    process.stdout.readline()
    os.write(keyboard, b"\x03")
    assert (process.stdout.read(), process.wait(60)) == ("None\n", 0)
    os.close(keyboard), os.close(terminal)


def test_a_server_that_the_program_leaves_behind_keeps_the_lease(running):
    process, _ = running("exec 3<&0; cat <&3 & echo")
    assert process.wait(60) == 0
    assert has_left(5, gpus=uuid_of(0))
    process.stdin.close()
    eventually(lambda: gpulane.leases() == ())


@pytest.mark.parametrize(
    ("script", "options"),
    [('echo $$; read _; echo > "$GPULANE_ALLOCATED_FILE"; cat', []), ("echo; cat", ["--load-time", "0.01"])],
    ids=["told", "timed"],
)
def test_memory_that_the_driver_cannot_match_is_counted_once(nvml, running, script, options):
    process, pid = running(script, *options)
    nvml.cards[0].free = 5 * GIB
    nvml.update()
    if pid:
        assert has_left(0, gpus=uuid_of(0))
        print(file=process.stdin, flush=True)
    eventually(lambda: has_left(5, gpus=uuid_of(0)))


def test_it_waits_in_line_and_a_signal_ends_the_wait(reserve, start):
    lease = reserve("75 GiB")
    command = ["-m", "gpulane", "exec", "--memory", "75GiB", "--timeout", "inf", "echo", "ran"]
    ended, served = start(*command), start(*command)
    eventually(lambda: len(gpulane.leases(waiting=True)) == 3)
    ended.terminate()
    assert (ended.wait(60), ended.stdout.read()) == (-signal.SIGTERM, "")
    lease.release()
    assert (served.wait(60), served.stdout.read()) == (0, "ran\n")


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["--memory", "1GiB", "--", "no-such-program"], 127, "Cannot run 'no-such-program'"),
        (["--memory", "1GiB", "--", __file__], 126, "Permission denied"),
        (["--memory", "1GiB", "--"], 2, "There is no program to run"),
        (["--memory", "30", "true"], 2, "add a unit"),
        (["--memory", "1GiB", "--gpu", "7", "true"], 1, "There is no GPU with the id or index '7'"),
        (["--memory", "lots", "true"], 2, "lots"),
        (["--memory", "75GiB", "--count", "2", "true"], 1, "Cannot reserve 75.0 GiB on each of 2 GPUs"),
    ],
)
def test_a_failure_has_its_own_status(arguments, status, words):
    result = run_gpulane("exec", *arguments, check=False)
    assert result.returncode == status and words in result.stderr and "Traceback" not in result.stderr
    assert gpulane.leases() == ()
