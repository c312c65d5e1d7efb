"""The source whose rows are gone: passes are replayed on their tally."""

import functools
from abc import abstractmethod

from fastlinreg._data.coding import Bases, Coding
from fastlinreg._data.layout import Layout
from fastlinreg._data.matrix import DOUBLE_EPSILON
from fastlinreg._kernels import kernels
from fastlinreg._kernels.results import Solution
from fastlinreg._passes.coded_tally import CodedTally, StreamTally
from fastlinreg._passes.gapped import AnyTally, GappedTally
from fastlinreg._passes.source import Source
from fastlinreg._runtime import crossovers
from fastlinreg._types import Array


class Tallied(Source):
    """Bad values were refused as they were tallied."""

    def __init__(self, tally: AnyTally, coding: Coding | None = None) -> None:
        self._tally, self._coding, self.X, self.y = tally, coding, tally.x, tally.y
        self.features, self.targets, self.width = tally.x.columns, tally.y.columns, tally.x.columns + tally.y.columns

    @property
    def coding(self) -> Coding | None:
        return self._coding

    def with_bases(self, bases: Bases) -> Tallied:
        """Return the source with those bases, if its terms are yet to be chosen."""
        return self

    def stream_tally(self) -> StreamTally:
        return self.known_tally()

    def known_tally(self) -> AnyTally:
        return self._tally

    def run(self, request: kernels.Pass) -> Array:
        return self.filled_tally().replay(request)

    def as_exact(self) -> Tallied:
        return Tallied(self.filled_tally().with_fields(precision=DOUBLE_EPSILON), self.coding)

    def solve_at_once(
        self, alpha: float, *, centered: bool, resumable: bool = False, needs_factor: bool = False
    ) -> Solution | None:
        if self.features > crossovers.BRIEF_TALLY_ORDER:
            return None
        tally = self.filled_tally()
        return tally.kernel.solve(tally.values, alpha, centered, one_target=self.y.is_vector)

    def targets_by_gaps(self) -> list[Array] | None:
        tally = self.known_tally()
        return [targets for targets, _ in tally.parts] if isinstance(tally, GappedTally) else None

    def for_targets(self, targets: Array) -> Tallied:
        whole = self.known_tally()
        assert isinstance(whole, GappedTally)
        return Tallied(next(tally for own, tally in whole.parts if own is targets)._replace(x=whole.x), self.coding)


class Unsettled(Tallied):
    """X may have categories, so its terms follow from the whole stream. They are found when they are first needed."""

    bases: Bases | None

    @abstractmethod
    def stream_tally(self) -> StreamTally: ...

    @functools.cached_property
    def _settled(self) -> Tallied:
        tally = self.stream_tally()
        return Tallied(*tally.for_fit(self.bases or Bases.NONE)) if isinstance(tally, CodedTally) else Tallied(tally)

    def known_tally(self) -> AnyTally:
        return self._settled.known_tally()

    @property
    def coding(self) -> Coding | None:
        return self._settled.coding

    @functools.cached_property
    def X(self) -> Layout:  # type: ignore[override]
        return self.known_tally().x

    @functools.cached_property
    def features(self) -> int:  # type: ignore[override]
        return self.known_tally().x.columns

    @functools.cached_property
    def width(self) -> int:  # type: ignore[override]
        return self.features + self.targets


class _Streamed(Unsettled):
    def __init__(self, tally: CodedTally, bases: Bases) -> None:
        self._whole, self.bases, self.y, self.targets = tally, bases, tally.y, tally.y.columns

    def with_bases(self, bases: Bases) -> Tallied:
        return _Streamed(self._whole, bases)

    def stream_tally(self) -> CodedTally:
        return self._whole


def tallied(tally: StreamTally) -> Tallied:
    """Any categories have a term for each level, until `with_bases` says otherwise."""
    return _Streamed(tally, Bases.NONE) if isinstance(tally, CodedTally) else Tallied(tally)
