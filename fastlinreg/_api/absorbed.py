"""Fitting with fixed effects: any fit of the rows that are left once those are taken out."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastlinreg._api.gaps import on_own_rows
from fastlinreg._data.absorbed import effect_columns, effect_levels
from fastlinreg._data.categories import Category, gaps_in
from fastlinreg._data.clusters import Clusters, are_rising, cluster_columns, read_clusters, unlabelled
from fastlinreg._data.coding import Bases
from fastlinreg._data.lazy import is_lazy
from fastlinreg._data.operator import OperatorMatrix
from fastlinreg._data.pairing import check_pairing
from fastlinreg._data.text import refuse_lookalikes
from fastlinreg._passes.decision import Passes, correlations
from fastlinreg._passes.reading import read_rows, rows_in_memory
from fastlinreg._passes.rows import Rows
from fastlinreg._passes.source import Source
from fastlinreg._passes.spreads import spreads
from fastlinreg._passes.tallied import Tallied
from fastlinreg._passes.tally import Tally, tally_of
from fastlinreg._results.fit import Fit, LeastSquaresFit
from fastlinreg._solvers.effects.projection import Projection
from fastlinreg._types import Array, Data

# Fits those rows, which hold those targets, with an intercept if it is told to.
type Fitter[F] = Callable[[Source, Array | slice, bool], F]


def _length(X: Data) -> int:
    return int(X.shape[0] if hasattr(X, "shape") else len(X))


def read_effects(X: Data, y: Data, sample_weight: Data, absorb: Data, nan_policy: str) -> dict[Any, Category]:
    if absorb is None:
        return {}
    columns = effect_columns(absorb)
    check_pairing(X=X, y=y, sample_weight=sample_weight, **{f"absorb[{name!r}]": own for name, own in columns.items()})
    effects = effect_levels(columns, _length(X))
    for effect in effects:
        if effect.is_text:
            refuse_lookalikes(effect.groups.labels, effect.what)
        if nan_policy != "omit":
            effect.refuse_gaps(', or pass nan_policy="omit"')
    return dict(zip(columns, effects, strict=True))


class Design:
    """A regression's rows, and their effects to absorb and their clusters, if there are any."""

    rows: Source

    def __init__(
        self,
        X: Data,
        y: Data,
        sample_weight: Data,
        absorb: Data,
        nan_policy: str,
        basis: Any,
        bases: Bases,
        **labels: Data,
    ) -> None:
        """`labels` is the groups or the times of a robust covariance."""
        self.effects: dict[Any, Category] = {}
        self.lazy_names: list[Any] = []  # of the effect, if the rows are on Dask
        bases = bases if absorb is None or bases is Bases.NONE else Bases.ALL
        if isinstance(X, Tallied) or is_lazy(X):
            by_partition = {}
            if absorb is not None:
                from fastlinreg._solvers.effects.partitioned import one_effect  # imports Dask

                name, by_partition["absorb"] = one_effect(absorb)
                self.lazy_names = [name]
            self.rows = read_rows(X, y, sample_weight, nan_policy, basis, bases=bases, **by_partition)
            self.rows = self.rows.in_clusters(**labels) if labels else self.rows
        else:
            self.effects = read_effects(X, y, sample_weight, absorb, nan_policy)
            gaps = gaps_in(self.effects.values())
            clusters: Clusters = ()
            if labels:
                check_pairing(X=X, y=y, sample_weight=sample_weight, **cluster_columns(**labels))
            if labels and not are_rising(labels.get("times"), _length(X)):
                clusters = read_clusters(_length(X), nan_policy == "omit", self.effects.values(), **labels)
            omitted = unlabelled(clusters, gaps)
            rows = rows_in_memory(X, y, sample_weight, nan_policy, basis, bases=bases, omitted=omitted)
            if self.effects and isinstance(rows.X, OperatorMatrix):
                raise TypeError("absorb needs the entries of X, which a LinearOperator does not give.")
            self.rows = rows.without(gaps).with_clusters(clusters) if clusters else rows.without(gaps)

    def fit[F: Fit](self, fitter: Fitter[F], *, centered: bool) -> F:
        return self.fit_then(fitter, lambda fit: fit, centered)

    def fit_then[F: Fit, G: Fit](self, fitter: Fitter[F], finish: Callable[[F], G], centered: bool) -> G:
        """`finish` gets the fit of each set of targets that share their rows, once it has its effects."""

        def fit(rows: Any, targets: Array | slice) -> G:
            if not (self.lazy_names or self.effects):
                return finish(fitter(rows, targets, centered))
            return finish((self._on_dask if self.lazy_names else self._absorbed)(rows, targets, fitter, centered))

        return on_own_rows(self.rows.as_rows() if self.effects else self.rows, fit)

    def _absorbed[F: Fit](self, rows: Rows, targets: Array | slice, fitter: Fitter[F], centered: bool) -> F:
        projection = Projection(rows, [effect.groups for effect in self.effects.values()])
        projection.refine_for(1.0)
        fit = fitter(projection.within, targets, False)
        if projection.refine_for(_least_share(fit, projection.within)):
            fit = fitter(projection.within, targets, False)
        found = _completed(fit, projection, rows, centered)
        fit._effects = [
            (name, effect.groups.labels, *_labelled(effect, *own))
            for (name, effect), own in zip(self.effects.items(), found, strict=True)
        ]
        return fit

    def _on_dask[F: Fit](self, rows: Any, targets: Array | slice, fitter: Fitter[F], centered: bool) -> F:
        from fastlinreg._solvers.effects.partitioned import PartitionedProjection

        projection = PartitionedProjection(rows)
        fit = fitter(projection.within, targets, False)
        fit._effects = [(*self.lazy_names, projection.labels, *_completed(fit, projection, rows, centered)[0])]
        return fit

    def x_spreads(self) -> Array:
        """Return those of X itself, and not of what the effects leave of it."""
        if not self.lazy_names:
            return spreads(self.rows.as_rows(), centered=True).unscaled().units[: self.rows.features]
        tally = self.rows.reduce(tally_of, Tally.merged) or self.rows.refuse_no_weight()
        return correlations(Tallied(tally), centered=True).x_units


def _completed(fit: Fit, projection: Any, rows: Source, centered: bool) -> Any:
    """Make a fit of what the effects leave into one of the rows, and return each effect's values and components."""
    intercept, found = projection.effects_for(np.atleast_2d(fit.coef), centered=centered)
    fit.intercept = intercept.item() if rows.y.is_vector else intercept
    if isinstance(fit, LeastSquaresFit):
        fit._absorbed = (projection.absorbed.total, projection.y_spreads)
    fit._matched_to(rows, False)
    return found


@np.errstate(all="ignore")
def _least_share(fit: Fit, within: Any) -> float:
    """Estimate the least that a combination of the columns of [X y] can be, as a share of its terms."""
    if not hasattr(fit, "rcond") or fit.rank < within.features:  # type: ignore[attr-defined]
        return 0.0
    moments = Passes(within, centered=False).correlations()
    terms = np.hypot(np.linalg.norm(np.atleast_2d(fit.coef) * moments.x_units / moments.y_units[:, None], axis=1), 1)
    residuals = np.sqrt(fit.rss / moments.weight_sum) / moments.y_units  # type: ignore[attr-defined]
    return float(np.nan_to_num(min(np.min(residuals / terms), fit.rcond), posinf=0))


def _labelled(effect: Category, values: Array, components: tuple[Any, ...]) -> tuple[Array, tuple[Any, ...]]:
    """Leave out the entries of missing labels."""
    own = slice(None) if effect.groups.labelled.all() else effect.groups.in_order
    return values[:, own], tuple(each if each is None else each[:, own] for each in components)
