"""Running the passes that a compiled decision asks for."""

import functools
from collections.abc import Callable

from fastlinreg._kernels import kernels
from fastlinreg._kernels.results import Correlations
from fastlinreg._passes.rows import Rows
from fastlinreg._passes.source import Source
from fastlinreg._runtime import crossovers
from fastlinreg._runtime.memory import require_memory
from fastlinreg._runtime.pool import run_interruptibly
from fastlinreg._types import Array

SQUARES_HELD = 5  # of order x order doubles: a run, two summaries, the factor and the fit's copy
_SHAREABLE = (kernels.PassKind.MOMENTS, kernels.PassKind.EXTENTS, kernels.PassKind.FACTOR)


def require_squares(rows: Source) -> None:
    """Refuse rows whose primal decision cannot fit in memory."""
    shape = rows.count if isinstance(rows, Rows) else None, rows.features
    require_memory(8 * SQUARES_HELD * rows.features * rows.width, shape, rows.coding)


class Driver:
    """Takes any number of decisions to their end, sharing the passes that do not depend on the penalty."""

    moments: Array  # the latest result of that pass
    scale: Array | None  # that it was taken in

    def __init__(self, run: Callable[[kernels.Pass], Array], order: int) -> None:
        """`order` is that of the matrix which the decisions factor."""
        self.run, self.order = run, order
        self.shared: dict[tuple[kernels.PassKind, bool, bool], Array] = {}

    def drive(self, decision: kernels.Decision, barred: kernels.PassKind | None = None) -> kernels.Status:
        """Stop short if it asks for the `barred` kind of pass."""
        while decision.status == kernels.Status.NEEDS_PASS and (request := decision.request()).kind != barred:
            self.step(functools.partial(decision.advance, self.result_of(request)))
        return decision.status

    def step[T](self, run: Callable[[], T]) -> T:
        return run_interruptibly(run) if self.order > crossovers.BRIEF_FACTOR_ORDER else run()

    def result_of(self, request: kernels.Pass) -> Array:
        kind = request.kind
        if request.scale is not None or kind not in _SHAREABLE:
            result = self.run(request)
        elif (result := self.shared.get(key := (kind, request.centered, request.quick))) is None:  # type: ignore[assignment]
            result = self.shared[key] = self.run(request)
        if kind == kernels.PassKind.MOMENTS:
            self.moments, self.scale = result, request.scale
        return result


class Passes(Driver):
    """The primal decisions on one source."""

    def __init__(self, rows: Source, *, centered: bool, moments: Array | None = None) -> None:
        """`moments` is the result of that pass, if it is already known."""
        require_squares(rows)
        super().__init__(rows.run, rows.features)
        self.rows, self.centered = rows, centered
        if moments is not None:
            # Least squares with no intercept asks for centred moments, to look for a constant, but can do without.
            self.shared = {(kernels.PassKind.MOMENTS, kind, False): moments for kind in (centered, True)}

    def correlations(self, *, single: bool = False) -> Correlations:
        """If `single`, the products are summed in float32, unless they leave its range."""
        return self.decided(self._without_targets(single=single)).correlations()

    def find_moments(self) -> bool:
        """Set `moments` and `scale`, finite and in range. Return False if no row counts."""
        return self._finds_weight(self._without_targets())

    def decided(self, decision: kernels.PrimalDecision) -> kernels.PrimalDecision:
        return decision if self._finds_weight(decision) else self.rows.refuse_no_weight()

    def _without_targets(self, *, single: bool = False) -> kernels.PrimalDecision:
        rows, tolerance = self.rows, kernels.FLOAT32_TOLERANCE * single
        return kernels.PrimalDecision(rows.features, rows.width, centered=self.centered, single_tolerance=tolerance)

    def _finds_weight(self, decision: kernels.Decision) -> bool:
        if (status := self.drive(decision)) not in (kernels.Status.SOLVED, kernels.Status.NO_WEIGHT):
            self.rows.refuse_bad_values()
            raise ValueError("The data changed while it was being read.")
        return status == kernels.Status.SOLVED


def correlations(rows: Source, *, centered: bool) -> Correlations:
    return rows.correlations_at_once(centered=centered) or Passes(rows, centered=centered).correlations()
