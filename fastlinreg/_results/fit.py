"""The kinds of fit."""

import operator
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from fastlinreg._data.basis import BasisMatrix
from fastlinreg._data.coding import Coding
from fastlinreg._data.layout import Layout
from fastlinreg._data.matrix import Matrix
from fastlinreg._inference.covariance import Covariance, bread_of
from fastlinreg._inference.gathering import Parts, gathered
from fastlinreg._inference.statistics import Inference
from fastlinreg._kernels.results import Factor, Solution
from fastlinreg._passes.rounding import in_float32, may_round
from fastlinreg._passes.source import Source
from fastlinreg._results.effects import Effect, joined_effects, sorted_effects
from fastlinreg._results.frames import terms_frame
from fastlinreg._results.prediction import Predictor
from fastlinreg._results.storage import opened, public, stamped
from fastlinreg._results.table import Summary, summarize
from fastlinreg._solvers.bounded.limits import Limits
from fastlinreg._solvers.solution import Answer, Iterated
from fastlinreg._types import Array

_OF_TARGETS = ("coef", "intercept", "rss", "dual_gap", "n_iter")  # with a value for each
_OF_ROWS = ("nobs", "rank", "rcond")  # with one value for all the targets that have the same rows


@public
class Fit(Predictor):
    """A fitted linear model. It never keeps the data.

    Attributes
    ----------
    coef : ndarray of shape (features,) or (targets, features)
        float32 if X was and rounding does not harm the predictions, and otherwise float64.
    intercept : float or ndarray of shape (targets,)
        Zero if none was fitted.
    method : str
        How the answer was reached, such as ``"cholesky"`` or ``"qr+refinement"``.
    nobs : int
        The rows that counted: those of non-zero weight that were not omitted. If the targets omitted
        different rows, this is an array with a count for each.
    feature_names : tuple of str, or None
        X's column names, if it had them. `predict` holds a data frame to them.
    basis : callable, fitted transformer or None
        What `predict` applies to X first.
    term_names : tuple of str, or None
        The name of each coefficient: `feature_names`, with ``name[level]`` for a category's terms; or those of the
        basis's outputs.
    levels : dict
        Each category's levels, in order and with any base, by the name of its column.
    effects : dict
        For each column of `absorb`, by its name or position: a named tuple of its sorted `levels` and their `values`.
    formula : str or None
        With one, `predict` and the other methods take the raw frame as X.
    """

    method: str
    nobs: Any
    _target_name: str | None = None  # of a y that was one named column
    _library = "pandas"  # of `to_frame`

    _evidence: Sequence[str] = ("method", "nobs")

    @property
    def term_names(self) -> tuple[str, ...] | None:
        if self._coding is not None:
            return Coding(*self._coding).term_names
        return self.feature_names if self.basis is None else self._inputs[2]

    @property
    def levels(self) -> dict[Any, Array]:
        if self._coding is None:
            return {}
        coding = Coding(*self._coding)
        return {(coding.column_names or ["x0"])[j]: levels for j, levels in coding.categories.items()}

    @property
    def effects(self) -> dict[Any, Effect]:
        return sorted_effects(self._effects or [], one_target=self.coef.ndim == 1)

    @property
    def formula(self) -> str | None:
        return None if self._formula is None else str(self._formula["text"])

    def to_frame(self) -> Any:
        """Return a data frame with a row for each term, the intercept first, and the column "coef".

        It is in the library that X came in, or else in pandas. With several targets, each has its own rows.
        """
        return terms_frame(self, {"coef": (self.intercept, self.coef)}, with_intercept=True)

    def _joined(self, parts: Parts, targets: int) -> Self:
        """Return a fit like this one, which is a part, for all the targets."""
        fit = object.__new__(type(self))
        vars(fit).update(vars(self), method=", ".join(sorted({part.method for _, part in parts})))
        for name in (name for name in _OF_TARGETS + _OF_ROWS if name in vars(self)):
            read = operator.attrgetter(name)
            setattr(fit, name, gathered(parts, targets, read, axis=self.intercept.ndim - 1, shared=name in _OF_ROWS))
        if self._effects is not None:
            fit._effects = joined_effects(parts, targets)
        return fit

    def _matched_to(self, rows: Source, rounds: bool) -> Self:
        """Take the columns' names, and X's float dtype if the answer `rounds` harmlessly."""
        X: Matrix | Layout = rows.X
        if rows.targets > 1 and (labels := rows.y.names or rows.y.labels):
            self._target_labels = labels
        elif name := (rows.y.names[0] if rows.y.names else getattr(rows.y, "title", None)):
            self._target_name = name
        given = X.source if isinstance(X, BasisMatrix) else X
        if isinstance(given, Matrix) and (library := given.numbers.library) not in (None, "pandas"):
            self._library = str(library)
        if isinstance(X, BasisMatrix):
            self.basis, self._inputs = X.basis, (X.source.shape[1], X.as_vector, X.names)
            X = X.source
        elif (coding := rows.coding) is not None:
            self._coding, X = tuple(coding), coding.layout
        self.feature_names = X.names
        if X.labels:
            self._labels = X.labels
        return self._in_float32() if rounds and X.is_float32 else self

    def _in_float32(self) -> Self:
        self.coef, self.intercept = in_float32(self.coef, self.intercept)
        return self

    def __repr__(self) -> str:
        def show(value: Any, indent: int) -> str:
            if isinstance(value, str | int):
                return repr(value)
            layout = {"float_kind": "{:.6g}".format}
            options: dict[str, Any] = {"threshold": 12, "prefix": " " * indent, "formatter": layout}
            return np.array2string(np.asarray(value), separator=", ", max_line_width=100, **options)

        evidence = ", ".join(f"{name}={show(getattr(self, name), 4)}" for name in self._evidence)
        lines = [f"coef={show(self.coef, 9)}", f"intercept={show(self.intercept, 14)}", evidence]
        return f"{type(self).__name__}(\n" + "".join(f"    {line},\n" for line in lines) + ")"

    def __getstate__(self) -> dict[str, Any]:
        return stamped({"feature_names": None, **vars(self)})

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(opened(state))


def plain_fit(answer: Answer | Iterated, rows: Source, limits: Limits | None = None) -> Fit:
    """The answer stays in float64 if rounding would break the `limits`."""
    if isinstance(answer, Iterated):
        return IterativeFit(answer)._matched_to(rows, answer.may_round)
    fit, (coef, intercept) = Fit(), answer[:2]
    fit.coef, fit.intercept = (coef[0], intercept.item()) if rows.y.is_vector else (coef, intercept)
    fit.method, fit.nobs = answer.method, answer.nobs
    allowed = rows.X.is_float32 and (limits is None or limits.survive_float32(coef))
    return fit._matched_to(rows, allowed and may_round(rows, coef, intercept))


def bare_fit(coef: Any, intercept: Any) -> Fit:
    """Return a fit that can only predict and score. It holds copies, so that a lazy result cannot change."""
    fit = Fit()
    fit.coef, fit.intercept = np.array(coef), np.array(intercept)
    return fit


class _DirectFit(Fit):
    rss: Any
    rank: Any
    rcond: Any

    _evidence: Sequence[str] = ("method", "nobs", "rank", "rcond", "rss")


@public
class LeastSquaresFit(_DirectFit, Inference):
    """What `ols` returns: a `Fit`, with this evidence.

    Attributes
    ----------
    rss : float or ndarray of shape (targets,)
        The weighted residual sum of squares.
    rank : int
        Of X, centred if there is an intercept. If it is short, `coef` is the minimum-norm answer.
    rcond : float
        An estimate of the reciprocal condition number of X's independent columns, once they are centred
        and scaled: 1 for orthogonal columns, near 0 for nearly collinear ones.
    stderr, tvalues, pvalues : ndarray of the shape of `coef`
        Computed when asked for, as are `conf_int`, `summary` and the rest that docs/statistics.md lists.
    """

    def __init__(self, solution: Solution, robust: Covariance | None = None) -> None:
        self.coef, self.intercept, self.rss = solution.coef, solution.intercept, solution.rss
        self.method, self.rank, self.rcond = solution.method, solution.rank, solution.rcond
        self.nobs, self._record = solution.nobs, solution.record
        if robust is not None:
            self._robust = robust

    def summary(self, alpha: float = 0.05) -> Summary:
        """Return the table of results. It prints as text, and shows as HTML in a notebook."""
        return summarize(self, alpha)

    def to_frame(self, alpha: float = 0.05) -> Any:
        """Return the numbers of `summary` as a data frame, with a row for each term and any intercept first.

        Its columns are coef, stderr, tvalue, pvalue, and the bounds conf_low and conf_high at confidence 1 - alpha.
        It is in the library that X came in, or else in pandas. With several targets, each has its own rows.
        """
        own, slopes = self.intercept_conf_int(alpha), self.conf_int(alpha)
        columns = {
            "coef": (self.intercept, self.coef),
            "stderr": (self.intercept_stderr, self.stderr),
            "tvalue": (self.intercept_tvalue, self.tvalues),
            "pvalue": (self.intercept_pvalue, self.pvalues),
            "conf_low": (own[..., 0], slopes[..., 0]),
            "conf_high": (own[..., 1], slopes[..., 1]),
        }
        part = self._parts[0][1] if self._parts else self
        return terms_frame(self, columns, with_intercept=bool(part._factor.centered) and self._effects is None)

    def _joined(self, parts: Parts, targets: int) -> Self:
        fit = super()._joined(parts, targets)
        fit._parts, fit._record, fit._robust = parts, None, None
        return fit

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        state.pop("_errors", None)  # only a cache
        if self._robust is not None:  # the bread follows from the factor
            own = self._robust
            fields = own.meat, own.freedom, own.blind, own.clusters, own.lags, own.mended
            state |= {"cov_type": self.cov_type, "_robust": fields}
        return state if self._parts else state | {"_record": self._factor._asdict()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        kind, robust = vars(self).pop("cov_type", None), vars(self).get("_robust")
        if not self._parts:
            self._record = Factor(**self._record)
        if robust is not None:
            meat, freedom, *rest = robust
            self._robust = Covariance(bread_of(self._record), freedom, kind, meat, *rest)


@public
class RidgeFit(_DirectFit):
    """What `ridge` returns: a `Fit`, with this evidence.

    Attributes
    ----------
    alpha : float or ndarray of shape (targets,)
    rss : float or ndarray of shape (targets,)
        The weighted residual sum of squares, without the penalty.
    rank : int
        Of the penalised problem: the number of features, unless alpha is lost in rounding.
    rcond : float
        As for `LeastSquaresFit`, with the penalty. With several alphas, `method`, `rank` and `rcond`
        describe the smallest.
    """

    _evidence = ("alpha", *_DirectFit._evidence)
    # For `Ridge.partial_fit`, and not stored: the solution, a copy of its `coef`, and whether it was centred.
    _kept: tuple[Solution, Array, bool] | None = None

    def __init__(self, solution: Solution, alpha: Any) -> None:
        self.coef, self.intercept, self.rss = solution.coef, solution.intercept, solution.rss
        self.method, self.rank, self.rcond = solution.method, solution.rank, solution.rcond
        self.nobs, self.alpha = solution.nobs, alpha

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_kept"}


@public
class LassoFit(Fit):
    """What `lasso` returns: a `Fit`, with this evidence.

    Attributes
    ----------
    alpha, l1_ratio : float
    dual_gap : float or ndarray of shape (targets,)
        The objective is at most this far above its minimum.
    n_iter : int or ndarray of shape (targets,)
        The most sweeps that one set of columns needed at this alpha.
    """

    _evidence = ("alpha", "l1_ratio", "method", "nobs", "n_iter", "dual_gap")

    def __init__(self, answer: tuple[Any, ...], alpha: float, l1_ratio: float) -> None:
        self.coef, self.intercept, self.dual_gap, self.n_iter, self.method, self.nobs = answer
        self.alpha, self.l1_ratio = alpha, l1_ratio


@public
class IterativeFit(Fit):
    """What `ols` and `ridge` return from an iterative solver: a `Fit`, with this evidence.

    Attributes
    ----------
    rss : float or ndarray of shape (targets,)
        The weighted residual sum of squares, without any penalty.
    n_iter : int or ndarray of shape (targets,)
        The most iterations that one linear solve needed; for "sparse-cholesky", its rounds of refinement.
    """

    _evidence = ("method", "nobs", "n_iter", "rss")

    def __init__(self, answer: tuple[Any, ...]) -> None:
        self.coef, self.intercept, self.rss, self.n_iter, self.method, self.nobs = answer[:6]


@public
class SGDFit(Fit):
    """What `sgd` returns: a `Fit`, with this evidence.

    Attributes
    ----------
    n_iter : int
        The epochs run.
    loss_curve : ndarray of shape (n_iter,)
        The objective during each epoch: each row's loss as the iterate met it, plus the penalty at the end.
        An averaged answer does better than this.
    """

    _evidence = ("method", "nobs", "n_iter")

    def __init__(self, coef: Array, intercept: float, loss_curve: Array, nobs: int) -> None:
        self.coef, self.intercept, self.method, self.nobs = coef, intercept, "sgd", nobs
        self.loss_curve, self.n_iter = loss_curve, len(loss_curve)
