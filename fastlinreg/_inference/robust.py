"""The robust covariances: which sums of scores make each one's meat, and its degrees of freedom."""

import functools
import itertools
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastlinreg._data.matrix import DOUBLE_EPSILON
from fastlinreg._data.parameters import check_choice, check_integer
from fastlinreg._inference.clusters import ClusterSums, cluster_sums
from fastlinreg._inference.covariance import Covariance, bread_of
from fastlinreg._inference.lags import LaggedRows, lagged_periods, lagged_rows, usual_lags
from fastlinreg._inference.scores import RowScores, Scores
from fastlinreg._kernels.results import Solution
from fastlinreg._passes.rows import Rows
from fastlinreg._passes.source import Source
from fastlinreg._types import Array, Data

_LEVERAGE_POWERS = {"HC0": 0.0, "HC1": 0.0, "HC2": 0.5, "HC3": 1.0}
_KINDS = ("nonrobust", *_LEVERAGE_POWERS, "cluster", "HAC")
_MOST_WAYS = 6  # Each set of the ways takes a pass.


class CovarianceChoice(NamedTuple):
    kind: str
    maxlags: int | None
    labels: dict[str, Data]  # groups or times, if either was given. The source must be `in_clusters` by them.


def check_covariance(cov_type: str, groups: Data, maxlags: int | None, times: Data, absorb: Data) -> CovarianceChoice:
    check_choice(cov_type, "cov_type", _KINDS)
    for name, value, kind in (("groups", groups, "cluster"), ("maxlags", maxlags, "HAC"), ("times", times, "HAC")):
        if value is not None and cov_type != kind:
            raise ValueError(f'{name} has no effect unless cov_type="{kind}".')
    if cov_type == "cluster" and (groups is None or np.isscalar(groups)):
        raise ValueError('cov_type="cluster" needs groups: one label for each row, or several columns of them.')
    if cov_type in ("HC2", "HC3") and absorb is not None:
        raise ValueError(f'cov_type={cov_type!r} needs the leverage of the absorbed effects. Pass "HC1" or "cluster".')
    labels = {name: value for name, value in (("groups", groups), ("times", times)) if value is not None}
    return CovarianceChoice(cov_type, None if maxlags is None else check_integer(maxlags, "maxlags", least=0), labels)


def robust_covariance(source: Source, solution: Solution, choice: CovarianceChoice) -> Covariance:
    factor = solution.factor
    freedom, size = solution.nobs - solution.rank - factor.centered - source.absorbed.total, 1 + len(factor.basis)
    unknown = np.full((source.targets, size, size), np.nan)
    blank = Covariance(bread_of(factor), freedom, choice.kind, unknown, np.empty((0, size)))
    if freedom <= 0 or len(factor.basis) < solution.rank:
        return blank
    return filled_covariance(blank, source, solution, blank.bread, choice)


def filled_covariance(
    blank: Covariance, source: Source, solution: Solution, bread: Array, choice: CovarianceChoice
) -> Covariance:
    """Add the meat to a covariance that has the residual degrees of freedom.

    A score is the `solution`'s residual times the source's centred row, which `bread` rotates.
    """
    fill = _Filling(blank, source, replace(solution, record=solution.factor), bread)  # Dask cannot send a packed factor
    if choice.kind == "cluster":
        return fill.clustered()
    if choice.kind == "HAC":
        return fill.by_period(choice.maxlags) if choice.labels else fill.by_row(choice.maxlags)
    return fill.independent(choice.kind)


def _on_scores[T](run: Callable[[RowScores], T], solution: Solution, bread: Array, rows: Rows) -> T:
    return run(RowScores(rows, solution, bread))


class _Filling(NamedTuple):
    blank: Covariance
    source: Source
    solution: Solution
    bread: Array

    def reduce[T](self, run: Callable[[RowScores], T], merge: Callable[[T, T], T]) -> T:
        found = self.source.reduce(functools.partial(_on_scores, run, self.solution, self.bread), merge)
        assert found is not None, "a solved problem has rows"
        return found

    def with_meat(self, meat: Array, blind: list[Array]) -> Covariance:
        return self.blank._replace(meat=meat, blind=np.vstack([np.empty((0, meat.shape[-1])), *blind]))

    def independent(self, kind: str) -> Covariance:
        found = self.reduce(functools.partial(RowScores.products, leverage_power=_LEVERAGE_POWERS[kind]), Scores.merged)
        factor = self.solution.nobs / self.blank.freedom if kind == "HC1" else 1
        return self.with_meat(found.sums * factor, found.blind)

    def sums_by(self, *ways: int) -> ClusterSums:
        return self.reduce(functools.partial(cluster_sums, ways), ClusterSums.merged)

    def clustered(self) -> Covariance:
        """With several ways, pairs of rows that share a cluster are counted by inclusion and exclusion."""
        if (count := self.source.ways) > _MOST_WAYS:
            raise ValueError(f"groups has {count} columns, but errors can be clustered in at most {_MOST_WAYS} ways.")
        sizes, blind, (meat, terms) = [], [], np.zeros((2, *np.shape(self.blank.meat)))
        for depth in range(1, count + 1):
            for ways in itertools.combinations(range(count), depth):
                if (found := self.sums_by(*ways)).size < 2:
                    raise ValueError('cov_type="cluster" needs rows in at least two groups, in each column of groups.')
                own, blind = found.meats() * (found.size / (found.size - 1)), found.blind
                meat, terms = meat + (own if depth % 2 else -own), terms + own
                sizes += [found.size] * (depth == 1)
        mended = _mend(meat, terms) if count > 1 else None
        absorbed = self.source.absorbed
        meat *= (self.solution.nobs - 1) / (self.blank.freedom + absorbed.total - absorbed.unnested)
        return self.with_meat(meat, blind)._replace(freedom=min(sizes) - 1, clusters=tuple(sizes), mended=mended)

    def by_row(self, maxlags: int | None) -> Covariance:
        lags = _lags_for(self.solution.nobs, maxlags, "rows")
        found = self.reduce(functools.partial(lagged_rows, lags), LaggedRows.merged)
        return self.with_meat(found.meats(), found.blind)._replace(lags=lags)

    def by_period(self, maxlags: int | None) -> Covariance:
        if (periods := self.sums_by(0)).size < 2:
            raise ValueError('cov_type="HAC" needs rows at two times or more.')
        lags = _lags_for(periods.size, maxlags, "distinct times")
        found = self.with_meat(lagged_periods(periods, lags), periods.blind)._replace(lags=lags)
        if periods.size == self.solution.nobs:
            return found
        return found._replace(freedom=min(found.freedom, periods.size - 1), clusters=(periods.size,))


def _lags_for(periods: int, maxlags: int | None, what: str) -> int:
    if maxlags is not None and maxlags >= periods:
        raise ValueError(f"maxlags is {maxlags}, but must be less than the {periods} {what} that count.")
    return usual_lags(periods) if maxlags is None else maxlags


def _mend(meats: Array, terms: Array) -> Array:
    """Set negative eigenvalues to zero, and return for which targets there were any beyond the terms' rounding."""
    mended = np.zeros(len(meats), bool)
    for target in np.flatnonzero(np.isfinite(meats).all(axis=(1, 2))):
        values, axes = np.linalg.eigh(meats[target])
        if values[0] < -64 * DOUBLE_EPSILON * np.trace(terms[target]):
            mended[target], meats[target] = True, (axes * values.clip(0)) @ axes.T
    return mended
