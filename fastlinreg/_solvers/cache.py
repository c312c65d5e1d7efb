"""numba's disk cache, made so that a file that is damaged, or cannot be written, costs only a compilation."""

import contextlib
import pickle
import zlib
from typing import Any

from numba.core.caching import FunctionCache
from numba.core.serialize import dumps


class _SealedFiles:
    """Stands in for a function's index and data files. Unpickling a damaged one can raise any exception."""

    def __init__(self, files: Any) -> None:
        self.files, self.flush = files, files.flush

    def load(self, key: Any) -> Any:
        # Damaged machine code would crash the process, so it has a checksum. It is stored with its key because
        # numba writes the index first, which then names another signature's file if the disk is full.
        with contextlib.suppress(Exception):
            checksum, payload = self.files.load(key)
            if zlib.crc32(payload) == checksum and (entry := pickle.loads(payload))[0] == key:
                return entry[1]
        return None

    def save(self, key: Any, data: Any) -> None:
        payload = dumps((key, data))  # type: ignore[no-untyped-call]
        sealed = zlib.crc32(payload), payload
        try:
            self.files.save(key, sealed)
        except Exception:  # the index may be damaged, so start a new one
            self.flush()
            self.files.save(key, sealed)


class ForgivingCache(FunctionCache):
    """Making one raises RuntimeError if there is no folder to write to."""

    def __init__(self, function: Any) -> None:
        super().__init__(function)  # type: ignore[no-untyped-call]
        self._cache_file: Any = _SealedFiles(self._cache_file)

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(OSError):
            super().save_overload(sig, data)  # type: ignore[no-untyped-call]
