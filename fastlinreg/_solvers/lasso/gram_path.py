"""The elastic net from the moments, for data with few enough columns."""

import math

import numpy as np

from fastlinreg._kernels.results import Correlations
from fastlinreg._solvers.lasso.engine import GramDescent, Path, Settings, in_standard_units
from fastlinreg._solvers.lasso.optimality import LOOSE, bounded_part
from fastlinreg._solvers.products import times
from fastlinreg._solvers.units import ALPHA_RANGE_MESSAGE, LEAST_ALPHA, MOST_ALPHA, in_own_units
from fastlinreg._types import Array

_WARM_START_RATIO = 0.5  # of each intermediate alpha to the one before
_MOST_WARM_STARTS = 40  # for a more distant alpha, they are spaced more widely


class GramPath:
    """One target."""

    method = "gram-descent"

    def __init__(self, moments: Correlations, target: int, settings: Settings) -> None:
        self.moments, self.settings = moments, settings
        self.correlation, self.y_mean = moments.cross[target], moments.y_means[target]
        self.y_unit = float(moments.y_units[target]) or 1.0
        self.penalties = settings.penalties(slice(None), moments.x_units, self.y_unit)

    def greatest_alpha(self) -> float:
        """Return the least alpha at which every penalised coefficient is zero, to start a grid of alphas."""
        l1, factors = self.penalties[0], self.settings.factors
        vanished = np.count_nonzero(l1) < len(l1) and (factors is None or factors[l1 == 0].any())
        alpha, enters = self._first_entry()
        if vanished or (enters and not LEAST_ALPHA < alpha < MOST_ALPHA):
            raise ValueError(ALPHA_RANGE_MESSAGE)
        return alpha

    def _first_entry(self) -> tuple[float, bool]:
        """Return the alpha at which a penalised column first enters, and whether one ever does."""
        gradient, penalised = self.correlation, self.penalties[0] > 0
        if not penalised.all():
            only_free = np.stack([np.where(penalised, np.inf, 0), np.zeros(len(gradient))])
            coef = np.zeros(len(gradient))
            GramDescent(self.settings).run(self.moments.gram, gradient, only_free, np.ones(1), np.zeros(1), coef)
            gradient = gradient - times(self.moments.gram, coef)
        reach = bounded_part(gradient, self.settings.positive)[penalised]
        alpha = float((reach / self.penalties[0, penalised]).max(initial=0))
        return alpha, alpha > 0 or bool((reach > 0).any())

    def solve(self, alphas: Array, start: Array | None) -> Path:
        moments, count = self.moments, len(alphas)
        coef = (
            np.zeros(len(self.correlation)) if start is None else in_standard_units(start, moments.x_units, self.y_unit)
        )
        tols = np.array([self.settings.tol] * count)
        if start is None and moments.nobs < 2 * len(coef):
            # With so few rows, a cold start at a small alpha would admit many columns that must then leave.
            ratio = self._first_entry()[0] / alphas[0]
            warm_starts = min(int(-math.log(ratio, _WARM_START_RATIO)), _MOST_WARM_STARTS) if 1 < ratio < np.inf else 0
            alphas = np.r_[alphas[0] * np.geomspace(ratio, 1, warm_starts + 2)[1:-1] if warm_starts else (), alphas]
            tols = np.r_[np.full(warm_starts, LOOSE), tols]
        descent = GramDescent(self.settings)
        path, evidence = descent.run(moments.gram, self.correlation, self.penalties, alphas, tols, coef)
        path = in_own_units(path[-count:], moments.x_units, self.y_unit)
        return Path(path, self.y_mean - np.vecdot(path, moments.x_means), evidence[-count:], self.y_unit)
