"""The source whose rows are gone: passes are replayed on their tally."""

from fastlinreg._data.matrix import DOUBLE_EPSILON
from fastlinreg._kernels import kernels
from fastlinreg._kernels.results import Solution
from fastlinreg._passes.gapped import AnyTally, GappedTally
from fastlinreg._passes.source import Source
from fastlinreg._runtime import crossovers
from fastlinreg._types import Array


class Tallied(Source):
    """Bad values were refused as they were tallied."""

    def __init__(self, tally: AnyTally) -> None:
        self._tally, self.X, self.y = tally, tally.x, tally.y
        self.features, self.targets, self.width = tally.x.columns, tally.y.columns, tally.x.columns + tally.y.columns

    def known_tally(self) -> AnyTally:
        return self._tally

    def run(self, request: kernels.Pass) -> Array:
        return self.filled_tally().replay(request)

    def as_exact(self) -> "Tallied":
        return Tallied(self.filled_tally().with_fields(precision=DOUBLE_EPSILON))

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

    def for_targets(self, targets: Array) -> "Tallied":
        whole = self.known_tally()
        assert isinstance(whole, GappedTally)
        return Tallied(next(tally for own, tally in whole.parts if own is targets)._replace(x=whole.x))
