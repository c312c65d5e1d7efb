"""How much each row of a least-squares fit weighs on it, by one more pass."""

import numpy as np

from fastlinreg._inference.errors import Errors
from fastlinreg._inference.scores import RowScores
from fastlinreg._inference.significance import quietly
from fastlinreg._passes.driver import reduce_rows
from fastlinreg._passes.views import slices
from fastlinreg._runtime import crossovers
from fastlinreg._types import Array

_SAME_ROWS = 1e-4  # The sums of the same rows agree to this, even if the fit summed in float32.


def influence_of(scores: RowScores, errors: Errors) -> Array:
    """Return the leverages, the studentized residuals and Cook's distances, as (3, rows, targets)."""
    rows, freedom = scores.rows, errors.freedom if errors.freedom > 0 else np.nan
    found, parameters = np.empty((3, rows.count, rows.targets)), scores.nobs - errors.freedom

    @quietly
    def run(start: int, stop: int) -> Array:
        totals = np.zeros((3, rows.targets))
        for part in slices(start, stop, width, least=256):
            U, shares, residuals = scores.rotated(part)
            residuals /= np.sqrt(shares)  # Their squares now sum to 1. A row that does not count has NaN.
            leverage = np.where(shares > 0, shares * np.einsum("ij,ij->i", U, U)[:, None], np.nan)
            rest = np.where(1 - leverage > scores.leverage_error, 1 - leverage, np.nan)
            lost = np.square(residuals) / rest  # the share of the rss that goes if the row does
            found[0, part] = leverage.clip(max=1)
            found[1, part] = residuals * np.sqrt((freedom - 1 or np.nan) / (rest * (1 - lost).clip(0)))
            found[2, part] = lost * leverage / rest * (freedom / (parameters or np.nan))
            for total, values in zip(totals, (shares > 0, shares, np.square(residuals)), strict=True):
                total += np.sum(values, axis=0, where=shares > 0)
        return totals

    width = (scores.size + rows.width) * crossovers.SLICE_VALUES // crossovers.SCORE_SLICE_VALUES
    count, weight, squares = reduce_rows(
        rows.count, 2 * (scores.size + 16) ** 2, run, lambda total, other: np.add(total, other, out=total)
    )
    same_residuals = errors.perfect | (np.abs(squares - 1) <= _SAME_ROWS + 8 * errors.noise)
    if not ((count == scores.nobs) & (np.abs(weight - 1) <= _SAME_ROWS) & same_residuals).all():
        rows.refuse_bad_values()
        raise ValueError("influence needs the rows that were fitted, with the same sample_weight and nan_policy.")
    found[1:, :, errors.perfect] = np.nan
    return found
