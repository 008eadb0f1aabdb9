"""Ending a run in good order when a signal arrives."""

import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

STUCK = 2.0  # seconds after which another signal interrupts even a command
ALWAYS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")
# These end or suspend a process too, unless the caller has a use of its own for them.
FATAL = "SIGQUIT SIGTSTP SIGTTIN SIGTTOU SIGABRT SIGUSR1 SIGUSR2 SIGALRM SIGVTALRM SIGPROF SIGXCPU SIGPWR SIGPOLL"


def ending_signals() -> list[int]:
    """The signals of this system that would end or suspend the process and can be caught."""
    names = *ALWAYS, *FATAL.split(), "SIGSYS", "SIGTRAP", "SIGSTKFLT", "SIGPIPE"
    real_time = range(getattr(signal, "SIGRTMIN", 1), getattr(signal, "SIGRTMAX", 0) + 1)
    return [*(getattr(signal, name) for name in names if hasattr(signal, name)), *real_time]


class _Signalled(BaseException):
    pass


class Signals:
    """Turns a signal into an exception that ends the `with` block, and then lets the signal take its usual course.

    With `leave`, the process instead exits with the status 128 + the signal's number.
    """

    def __init__(self, leave: bool = False):
        self._leave, self._number, self._since, self._deferring = leave, 0, 0.0, False
        self._before: dict[int, Any] = {}

    def _handle(self, number: int, _: object) -> None:
        if not self._number:
            self._number, self._since = number, time.monotonic()
            if not self._deferring:
                raise _Signalled
        elif time.monotonic() - self._since > STUCK:
            raise _Signalled

    @contextmanager
    def deferred(self) -> Iterator[None]:
        """A block, such as a command, that a signal must let finish."""
        self._deferring = True
        yield  # after an error, signals go on waiting while the robot is stopped
        self._deferring = False
        if self._number:
            raise _Signalled

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in ending_signals():
                handler = signal.getsignal(number)
                ours = isinstance(getattr(handler, "__self__", None), Signals)
                always = getattr(number, "name", "") in ALWAYS and handler not in (signal.SIG_IGN, None)
                if ours or always or handler == signal.SIG_DFL:
                    self._before[number] = signal.signal(number, self._handle)
        return self

    def __exit__(self, *_: object) -> bool:
        self._deferring = True
        for number, handler in self._before.items():
            signal.signal(number, handler)
        if self._number and self._leave:
            sys.exit(128 + self._number)
        if self._number:
            signal.raise_signal(self._number)
        return isinstance(_[1], _Signalled)
