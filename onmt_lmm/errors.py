"""How a command ends early: on bad input, or on a signal. Neither shows a traceback."""

from __future__ import annotations

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

__all__ = ["InputError"]


class InputError(ValueError):
    """A file or an option that cannot be used. Commands print its message without a traceback."""


class Refusal(InputError, SystemExit):
    """Ends a stock command with one line and no traceback. A program can catch it as usual."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.code = f"onmt-lmm: error: {message}"


def refuse_later_format(what: str, found: int, known: int) -> None:
    if found > known:
        raise InputError(
            f"{what} has format {found}, and the installed onmt-lmm reads formats up to {known}. "
            "Upgrade onmt-lmm."
        )


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM."""

    def __init__(self, number: int, advice: str = "") -> None:
        super().__init__(advice)
        self.number = number


@contextmanager
def on_stop_signals(handle: Callable[[int], object]) -> Iterator[None]:
    """Calls `handle` with the number of each SIGINT or SIGTERM that arrives inside the block."""
    owner = os.getpid()

    def receive(number: int, _: object) -> None:
        if number == signal.SIGTERM and os.getpid() != owner:
            # A pool is ending a forked worker. An exception could escape into the worker's copy
            # of our stack, and the command would then go on in two processes.
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        else:
            handle(number)

    before: dict[int, Any] = {}
    if threading.current_thread() is threading.main_thread():  # No other thread gets signals.
        for number in (signal.SIGINT, signal.SIGTERM):
            if signal.getsignal(number) is not signal.SIG_IGN:
                before[number] = signal.signal(number, receive)
    try:
        yield
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)


def _interrupt(number: int) -> NoReturn:
    raise Interrupted(number)


@contextmanager
def interruptible() -> Iterator[None]:
    """Ends a command on Ctrl-C, SIGTERM or a closed pipe with the status that a shell expects.

    The signals raise `KeyboardInterrupt`, so that clean-up runs. Its message, if any, is printed.
    """
    try:
        with on_stop_signals(_interrupt):
            yield
    except KeyboardInterrupt as error:
        print(f"Interrupted. {error}".strip(), file=sys.stderr)
        sys.exit(128 + getattr(error, "number", signal.SIGINT))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes it at exit.
        sys.exit(141)
