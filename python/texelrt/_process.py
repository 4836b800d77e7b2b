"""What concerns the whole process: signals, forks and warnings."""

import functools
import itertools
import os
import sys
import threading
import warnings
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager
from ctypes import CFUNCTYPE, addressof, byref, c_bool, c_void_p, cast

from texelrt._library import Error, Meter, Status, call, library

warned: set[str] = set()


def warn_once(topic: str, message: str, stacklevel: int) -> None:
    if topic not in warned:
        warned.add(topic)
        warnings.warn(message, stacklevel=stacklevel + 1)


class Turns:
    """A lock that never waits for ever: not for its own thread, nor for one that a fork left behind."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        all_turns.add(self)

    def take(self) -> AbstractContextManager[bool]:
        if self.lock._is_owned():  # type: ignore[attr-defined]
            raise Error(
                "a signal handler cannot use what the call that it interrupted is using", Status.MISUSE
            )
        return self.lock


all_turns: weakref.WeakSet[Turns] = weakref.WeakSet()


def renew_locks() -> None:
    for turns in all_turns:
        turns.lock = threading.RLock()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=renew_locks)


def has_terminal() -> bool:
    return os.isatty(2)


def watch(caught: list[BaseException]) -> Iterator[bool]:
    """Gives whether to go on. A handler may raise before a function's first statement, where ctypes would
    discard the exception; a generator resumes inside its `try`."""
    while True:
        try:
            while True:
                yield not caught
        except GeneratorExit:
            return
        except BaseException as exception:
            caught.append(exception)


class Interruptions:
    """A progress callback in which Python runs its signal handlers. One that raises cancels the call.

    On a terminal it also shows long builds.
    """

    SECONDS = 0.05  # between callbacks, each of which waits for the GIL

    def __init__(self) -> None:
        self.caught: list[BaseException] = []
        answers = itertools.chain.from_iterable(map(watch, itertools.repeat(self.caught)))
        next(answers)
        self.callback = CFUNCTYPE(c_bool)(functools.partial(next, answers))
        self.meter = Meter(next=cast(self.callback, c_void_p))
        self.function = cast(library.tx_meter_show if has_terminal() else self.callback, c_void_p)
        self.context = addressof(self.meter)

    def call(self, function: str, *args: object) -> None:
        try:
            call(function, *args)
        finally:
            if self.meter.since:
                library.tx_meter_clear(byref(self.meter))
            if self.caught:
                del self.caught[1:]
                raise self.caught.pop() from None
