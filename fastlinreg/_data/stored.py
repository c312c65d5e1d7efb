"""Arrays in storage: h5py's datasets and zarr's arrays. Neither library is imported here.

Only rectangles are read, since h5py refuses unsorted or repeated indices, and both libraries are slow at any.
"""

import math
import threading
from typing import Any

import numpy as np

from fastlinreg._data.matrix import SCAN_VALUES, Matrix, is_instance, readable
from fastlinreg._types import Array

_MOST_SPARE_VALUES = 1 << 23  # A read may grow by 64 MiB of float64 to end at the edges of chunks.

_Box = tuple[range, ...]  # the rows, and the columns


def is_stored(data: object) -> bool:
    return is_instance(data, "h5py", "Dataset") or is_instance(data, "zarr", "Array")


def _along(axis: int, box: _Box, start: int, stop: int) -> _Box:
    return (range(start, stop), box[1]) if axis == 0 else (box[0], range(start, stop))


def _size(box: _Box) -> int:
    return math.prod(map(len, box))


class StoredMatrix(Matrix):
    """A chunk is decompressed whole, so each thread reads whole chunks, and keeps its last ones for its next slice."""

    def __init__(self, dataset: Any, name: str) -> None:
        self.set_form(name, dataset, dataset.shape or (), dataset.dtype)
        self.dataset, self.chunks, self._last = dataset, (*(dataset.chunks or (1,)), 1)[:2], threading.local()

    def read(self, rows: slice | Array, columns: slice = slice(None)) -> list[Array]:
        box = (range(self.shape[0]), range(self.shape[1])[columns])
        part = self._cut((box[0][rows], box[1])) if isinstance(rows, slice) else self._gather(0, rows, box)
        return [readable(part, self.name)]

    def take(self, columns: Array, rows: Array | slice) -> Array:
        taken = self._gather(1, columns, tuple(map(range, self.shape)))
        return np.ascontiguousarray(readable(taken[rows].T, self.name), np.float64)

    def _gather(self, axis: int, indices: Array, box: _Box) -> Array:
        """Return those rows or columns of the box, reading once each band of it that holds some."""
        out = np.empty([*map(len, _along(axis, box, 0, len(indices)))], self.dataset.dtype)
        order, band = np.argsort(indices), max(1, SCAN_VALUES // max(1, len(box[1 - axis])))
        for places in np.split(order, np.flatnonzero(np.diff(indices[order] // band)) + 1) if out.size else ():
            wanted = indices[places]
            span = self._cut(_along(axis, box, int(wanted[0]), int(wanted[-1]) + 1))
            out.swapaxes(0, axis)[places] = span.swapaxes(0, axis)[wanted - wanted[0]]
        return out

    def _cut(self, box: _Box) -> Array:
        if not _size(box):
            return np.empty([*map(len, box)], self.dataset.dtype)
        last = getattr(self._last, "read", None)
        if last is None or any(want.start not in have for want, have in zip(box, last[0], strict=True)):
            last = self._last.read = self._load(box)
        held, values = last
        for axis, (want, have) in enumerate(zip(box, held, strict=True)):
            if want.stop > have.stop:
                sides = (_along(axis, box, want.start, have.stop), _along(axis, box, have.stop, want.stop))
                return np.concatenate([self._cut(side) for side in sides], axis)
        (rows, columns), top, left = box, held[0].start, held[1].start
        return np.asarray(values[rows.start - top : rows.stop - top, columns.start - left : columns.stop - left])

    def _load(self, box: _Box) -> tuple[_Box, Array]:
        """Return a box that holds this one, and its values."""
        aligned = tuple(
            range(want.start - want.start % chunk, min(want.stop + -want.stop % chunk, length))
            for want, chunk, length in zip(box, self.chunks, self.shape, strict=True)
        )
        box = aligned if _size(aligned) <= _size(box) + _MOST_SPARE_VALUES else box
        rows, columns = (slice(side.start, side.stop) for side in box)
        return box, self.dataset[rows][:, None] if self.is_vector else self.dataset[rows, columns]
