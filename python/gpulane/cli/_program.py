"""Running another program so that it gets this one's signals, and this one ends as it does."""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import NoReturn

from .._errors import ArgumentError
from ._output import print_problem

_SI_KERNEL = 0x80
_PR_SET_PDEATHSIG = 1
# Shell scripts use the low descriptors by number.
_FIRST_SPARE_DESCRIPTOR = 20
# What a shell reports.
_CANNOT_RUN = 126
_NOT_FOUND = 127


def command_in(words: list[str], example: str) -> list[str]:
    """Return the command in the rest of a command line."""
    command = words[1:] if words[:1] == ["--"] else words
    if not command:
        raise ArgumentError(f"There is no program to run. Try: {example}")
    return command


def check_exists(command: Sequence[str]) -> None:
    """Raise the error that starting a missing program would."""
    if shutil.which(command[0], os.F_OK) is None and not os.path.isdir(command[0]):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))


def report_failure(command: Sequence[str], error: OSError) -> int:
    """Say why the program did not start, and return the exit status for that."""
    print_problem("error", f"Cannot run {command[0]!r}: {error.strerror}.")
    return _NOT_FOUND if isinstance(error, FileNotFoundError) else _CANNOT_RUN


class _BaseProgram:
    _child: subprocess.Popen[bytes] | None = None

    def wait(self) -> None:
        assert self._child
        self._child.wait()


if sys.platform == "win32":

    class Program(_BaseProgram):
        """A console sends Ctrl-C and Ctrl-Break to the program itself, and there are no other signals."""

        def start(self, command: Sequence[str], env: Mapping[str, str], inherited: int | None = None) -> None:
            for number in (signal.SIGINT, signal.SIGBREAK):
                signal.signal(number, lambda *_: None)
            if inherited is not None:
                os.set_inheritable(inherited, True)
            self._child = subprocess.Popen(command, env=env, close_fds=False)

        def end_likewise(self) -> int:
            assert self._child
            status: int = self._child.returncode
            return status - (1 << 32) if status >= 1 << 31 else status

else:
    import fcntl
    import resource

    class Program(_BaseProgram):
        """Create it before any other thread starts: every thread must block the signals that it awaits."""

        def __init__(self) -> None:
            self._starting = threading.Lock()
            wanted: list[int] = [signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGABRT]
            wanted += [signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM, signal.SIGWINCH]
            if sys.platform == "linux":
                wanted += range(signal.SIGRTMIN, signal.SIGRTMAX + 1)
            # One that is ignored, as under nohup, stays ignored in the program.
            self._signals = [number for number in wanted if signal.getsignal(number) != signal.SIG_IGN]
            self._first_mask = signal.pthread_sigmask(signal.SIG_BLOCK, self._signals)
            # If SIGCHLD were ignored, the program's exit status would be thrown away.
            for number in (*self._signals, signal.SIGCHLD):
                signal.signal(number, signal.SIG_DFL)
            threading.Thread(target=self._pass_signals_on, daemon=True).start()

        def start(self, command: Sequence[str], env: Mapping[str, str], inherited: int | None = None) -> None:
            """Start the program with a copy of the descriptor `inherited`."""
            follow_parent = _follow_parent()

            def prepare() -> None:
                follow_parent()
                signal.pthread_sigmask(signal.SIG_SETMASK, self._first_mask)

            with contextlib.ExitStack() as stack, self._starting:
                if inherited is not None:
                    stack.callback(os.close, fcntl.fcntl(inherited, fcntl.F_DUPFD, _FIRST_SPARE_DESCRIPTOR))
                self._child = subprocess.Popen(command, env=env, close_fds=False, preexec_fn=prepare)

        def end_likewise(self) -> int:
            """Return the program's exit status, or die of the signal that ended it."""
            assert self._child
            if self._child.returncode < 0:
                _die_of(-self._child.returncode)
            return self._child.returncode

        def _pass_signals_on(self) -> None:
            while True:
                number, from_terminal = _next_signal(self._signals)
                with self._starting, contextlib.suppress(OSError):
                    if self._child is None:
                        if number != signal.SIGWINCH:
                            _die_of(number)
                    # A terminal signals the whole group, and many servers quit uncleanly on a second Ctrl-C.
                    elif not (from_terminal and os.getpgid(self._child.pid) == os.getpgrp()):
                        self._child.send_signal(number)

    def _next_signal(numbers: Sequence[int]) -> tuple[int, bool]:
        """Wait for a signal. Return it, and whether the terminal sent it to the whole process group."""
        keyboard = (signal.SIGINT, signal.SIGQUIT, signal.SIGWINCH)
        if sys.platform == "linux":
            info = signal.sigwaitinfo(numbers)
            return info.si_signo, info.si_signo in keyboard and info.si_code == _SI_KERNEL
        number = signal.sigwait(numbers)  # macOS does not say who sent it.
        with contextlib.suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
            return number, number in keyboard and os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
        return number, False

    def _follow_parent() -> Callable[[], object]:
        """Return what a child calls so as to die with this process, which is how SIGKILL is passed on."""
        if sys.platform != "linux":
            return lambda: None
        import ctypes

        prctl, parent = ctypes.CDLL(None).prctl, os.getpid()

        def follow() -> None:
            prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
            if os.getppid() != parent:
                os._exit(1)

        return follow

    def _die_of(number: int) -> NoReturn:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A core file of ours would replace the program's.
        with contextlib.suppress(OSError, ValueError):
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
        signal.raise_signal(number)
        os._exit(128 + number)  # The first process of a container is immune to its own signals.
