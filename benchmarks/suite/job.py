"""A call to measure, for both time and memory."""

import tracemalloc
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any


class Job(ABC):
    timeout = 300

    @abstractmethod
    def prepare(self, *params: Any) -> Callable[[], Any]:
        """Make the data, and return the call."""

    def setup(self, *params: Any) -> None:
        self.call = self.prepare(*params)
        self.call()  # imports and compiles

    def time_call(self, *params: Any) -> None:
        self.call()

    def peakmem_call(self, *params: Any) -> None:
        self.call()

    def track_extra_memory(self, *params: Any) -> int:
        """The peak of what the call allocates, without the data and the interpreter that `peakmem` counts."""
        tracemalloc.start()
        try:
            self.call()
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    track_extra_memory.unit = "bytes"  # type: ignore[attr-defined]
