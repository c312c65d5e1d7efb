"""Running the passes that the compiled decision asks for."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from fastlinreg._kernels import kernels
from fastlinreg._passes.driver import run_pass
from fastlinreg._passes.rows import Rows
from fastlinreg._runtime.memory import require_memory
from fastlinreg._runtime.pool import run_interruptibly
from fastlinreg._types import Array

T = TypeVar("T")

_MOST_BRIEF_FEATURES = 1200  # with more, a factorisation may keep Ctrl-C waiting for seconds
SQUARES_HELD = 5  # of features x width doubles: a run, two summaries, the factor and the fit's copy


class Passes:
    """Drives any number of decisions on one data set, sharing the passes that do not depend on the penalty."""

    moments: Array  # the latest result of that pass
    scale: Array | None  # that it was taken in

    def __init__(self, rows: Rows, *, centered: bool, moments: Array | None = None) -> None:
        """`moments` is the result of that pass, if it is already known."""
        require_memory(8 * SQUARES_HELD * rows.features * rows.width, rows.X.shape)
        self.rows, self.centered = rows, centered
        # Least squares with no intercept asks for centred moments, to look for a constant, but can do without.
        known = {} if moments is None else {(kernels.PassKind.MOMENTS, kind): moments for kind in (centered, True)}
        self.shared: dict[tuple[kernels.PassKind, bool], Array] = known

    def summarize(self) -> tuple[Any, ...]:
        """Return the fields of `Correlations`. A decision with no target stops once the moments are in range."""
        return self._drive(self._without_targets()).correlations()

    def find_moments(self) -> bool:
        """Set `moments` and `scale`, finite and in range. Return False if no row counts."""
        return self._finds_weight(self._without_targets())

    def _without_targets(self) -> kernels.Decision:
        return kernels.Decision(self.rows.features, self.rows.width, None, 0.0, self.centered, False, False)

    def _drive(self, decision: kernels.Decision) -> kernels.Decision:
        if not self._finds_weight(decision):
            self.rows.refuse_no_weight()
        return decision

    def _finds_weight(self, decision: kernels.Decision) -> bool:
        status = kernels.Status.NEEDS_PASS
        while status == kernels.Status.NEEDS_PASS:
            status = self._step(functools.partial(decision.advance, self._result_of(decision.request())))
        if status not in (kernels.Status.SOLVED, kernels.Status.NO_WEIGHT):
            self.rows.refuse_bad_values()
            raise ValueError("The data changed while it was being read.")
        return status == kernels.Status.SOLVED

    def _step(self, run: Callable[[], T]) -> T:
        return run_interruptibly(run) if self.rows.features > _MOST_BRIEF_FEATURES else run()

    def _result_of(self, request: kernels.Pass) -> Array:
        kind = request.kind
        shareable = request.scale is None and kind != kernels.PassKind.GRADIENT
        if not shareable or (result := self.shared.get((kind, request.centered))) is None:
            result = self._run(request)
        if shareable:
            self.shared[kind, request.centered] = result
        if kind == kernels.PassKind.MOMENTS:
            self.moments, self.scale = result, request.scale
        return result

    def _run(self, request: kernels.Pass) -> Array:
        rows, plain_moments = self.rows, request.kind == kernels.PassKind.MOMENTS and request.scale is None
        if plain_moments and rows.known_moments and (known := rows.known_moments(rows, request)) is not None:
            return known
        return run_pass(request, rows) if rows.in_memory else rows.replay(request)
