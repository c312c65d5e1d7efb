"""How much each row of a least-squares fit weighs on it, by one more pass."""

import numpy as np

from fastlinreg._inference.errors import Errors
from fastlinreg._inference.scores import RowScores
from fastlinreg._inference.significance import quietly
from fastlinreg._passes.driver import reduce_rows
from fastlinreg._passes.views import slices
from fastlinreg._runtime import crossovers
from fastlinreg._types import Array

_LEAST_PLAIN_SHARE = 1e-3  # If the other rows hold less of the rss, subtracting a row's share would lose digits.
_MOST_OUTLIERS = 8  # for each target. Several rows can each hold nearly all the rss only in a tiny cell of their own.
_SAME_ROWS = 1e-4  # The sums of the same rows agree to this, even if the fit summed in float32.


def influence_of(scores: RowScores, errors: Errors) -> Array:
    """Return the leverages, the studentized residuals and Cook's distances, as (3, rows, targets)."""
    rows, freedom = scores.rows, errors.freedom if errors.freedom > 0 else np.nan
    found, parameters = np.empty((3, rows.count, rows.targets)), scores.nobs - errors.freedom

    spare = freedom - 1 or np.nan
    outliers: list[Array] = []  # each one's row and target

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
            found[1, part] = residuals * np.sqrt(spare / (rest * (1 - lost).clip(0)))
            outliers.extend(np.add(np.argwhere(lost > 1 - _LEAST_PLAIN_SHARE), (part.start, 0)))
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
        raise ValueError(
            "influence needs the rows that were fitted, with the same sample_weight and nan_policy. Leave out any "
            "that were omitted for lacking a group or a time."
        )
    for row, target in sorted(map(tuple, outliers))[: _MOST_OUTLIERS * rows.targets if freedom > 1 else 0]:
        found[1, row, target] = _deleted_ratio(scores, row, target, width) * np.sqrt(spare)
    found[1:, :, errors.perfect] = np.nan
    return found


@quietly
def _deleted_ratio(scores: RowScores, row: int, target: int, width: int) -> float:
    """Return a row's standardised residual over the root of the other rows' rss without it, which is summed afresh."""
    (own,), (share,), (score,) = scores.rotated(slice(row, row + 1))
    share, rest = share.max(), 1 - share.max() * own @ own
    shift, squares = own * score[target] / rest, 0.0
    for part in slices(0, scores.rows.count, width, least=256):
        U, shares, others = scores.rotated(part)
        residuals = (others[:, target] + shares[:, 0] * np.einsum("ij,j", U, shift)) / np.sqrt(shares[:, 0])
        squares += np.sum(np.square(residuals), where=(shares[:, 0] > 0) & (np.arange(part.start, part.stop) != row))
    return float(score[target] / np.sqrt(share * rest * squares))
