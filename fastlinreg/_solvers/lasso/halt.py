"""Stopping descent in other threads, since Python shows Ctrl-C only to the main one."""

import contextlib
import contextvars
from collections.abc import Iterator

from fastlinreg._types import Array


class Halt:
    """Shared by the tasks of one call, such as a search's folds."""

    def __init__(self) -> None:
        self.requested = False
        self.flags: list[Array] = []

    def request(self) -> None:
        self.requested = True
        for flag in self.flags:
            flag[...] = 1

    @contextlib.contextmanager
    def obeyed(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)


_current = contextvars.ContextVar[Halt | None]("halt", default=None)


current_halt = _current.get


def set_on_halt(flag: Array) -> None:
    """Have a request set this flag, which a compiled loop reads."""
    if (halt := _current.get()) is not None:
        halt.flags.append(flag)
        check_halt()


def check_halt() -> None:
    if (halt := _current.get()) is not None and halt.requested:
        raise KeyboardInterrupt
