"""Stopping descent in other threads, since Python shows Ctrl-C only to the main one."""

import contextlib
import contextvars
import functools
from collections.abc import Callable, Iterator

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

    @classmethod
    @contextlib.contextmanager
    def guarding[A, T](cls, task: Callable[[A], T]) -> Iterator[Callable[[A], T]]:
        """Yield `task` for other threads to run. If Ctrl-C or an exit ends the block, their descent stops too.

        Within a guarded task, the outer halt serves. An ordinary error stops only a halt of the block's own, since the
        outer one's other tasks would raise KeyboardInterrupt in its place.
        """
        outer = _current.get()
        halt = outer or cls()

        @functools.wraps(task)
        def obeying(argument: A) -> T:
            token = _current.set(halt)
            try:
                return task(argument)
            finally:
                _current.reset(token)

        try:
            yield obeying
        except BaseException as error:
            if outer is None or not isinstance(error, Exception):
                halt.request()
            raise


_current = contextvars.ContextVar[Halt | None]("halt", default=None)


def set_on_halt(flag: Array) -> None:
    """Have a request set this flag, which a compiled loop reads."""
    if (halt := _current.get()) is not None:
        halt.flags.append(flag)
        check_halt()


def check_halt() -> None:
    if (halt := _current.get()) is not None and halt.requested:
        raise KeyboardInterrupt
