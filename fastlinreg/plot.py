"""Pictures of fits, paths and searches. They need matplotlib: install fastlinreg with the extra ``[plot]``."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from fastlinreg._data.lazy import refuse_lazy
from fastlinreg._data.pairing import check_pairing
from fastlinreg._data.parameters import check_integer
from fastlinreg._passes.rows import Rows
from fastlinreg._passes.statistics import standard_error
from fastlinreg._results.batched import ManyFits
from fastlinreg._results.comparison import named_fits, term_places
from fastlinreg._results.fit import Fit
from fastlinreg._results.frames import beside_intercept, index_of
from fastlinreg._types import Array, Data

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = [
    "coefficient_path",
    "coefficients",
    "fitted_curve",
    "influence",
    "normal_quantiles",
    "residuals",
    "validation_curve",
]

_MOST_NAMED = 10  # matplotlib has ten default colours, after which they repeat.
_MOST_POINTS = 3000  # More points than this merge into a blot.


def _new_axes(ax: "Axes | None") -> "Axes":
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(layout="constrained")[1]
    return ax


def _as_text(name: Any) -> str:
    """matplotlib would read what lies between dollar signs as mathematics."""
    return str(name).replace("$", r"\$")


def _axes(ax: "Axes | None", alphas: ArrayLike) -> "Axes":
    ax = _new_axes(ax)
    ax.set(xlabel="alpha", xscale="log" if np.min(np.asarray(alphas)) > 0 else "linear")
    return ax


def coefficient_path(
    alphas: ArrayLike, coefs: ArrayLike, feature_names: Sequence[Any] | None = None, *, ax: "Axes | None" = None
) -> "Axes":
    """Draw each coefficient against alpha. The ten that grow largest are named, and the rest are grey.

    Parameters
    ----------
    alphas, coefs : arrays of shape (n_alphas,) and (n_features, n_alphas)
        As `lasso_path`, `enet_path` and `lars_path` return them.
    feature_names : sequence, optional
    ax : matplotlib Axes, optional
        By default, a new figure's.
    """
    alphas, coefs = np.asarray(alphas), np.asarray(coefs)
    names = [f"x{j}" for j in range(len(coefs))] if feature_names is None else list(feature_names)
    if coefs.shape != (len(names), len(alphas)):
        raise ValueError(
            f"coefs must have a row for each of {len(names)} features and a column for each of {len(alphas)} alphas."
        )
    ax, sizes = _axes(ax, alphas), np.abs(coefs).max(axis=1)
    order = np.argsort(-sizes)[: np.count_nonzero(sizes)]
    if len(order) > _MOST_NAMED:
        ax.plot(alphas, coefs[order[_MOST_NAMED:]].T, color="0.8", linewidth=0.8)
    lines = [ax.plot(alphas, coefs[j])[0] for j in order[:_MOST_NAMED]]
    labels = [_as_text(names[j]) for j in order[:_MOST_NAMED]]
    ax.axhline(0, color="black", linewidth=0.5)
    ax.set_ylabel("coefficient")
    ax.legend(lines, labels, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    return ax


def validation_curve(model: Any, *, target: int = 0, ax: "Axes | None" = None) -> "Axes":
    """Draw the held-out error or score against alpha, with a band of one standard error and the chosen alpha.

    Parameters
    ----------
    model : a fitted LassoCV, ElasticNetCV or RidgeCV
    target : int, default 0
        Which target to show, with `alpha_per_target`.
    ax : matplotlib Axes, optional
        By default, a new figure's.
    """
    if not hasattr(model, "alpha_"):
        raise TypeError("validation_curve takes a fitted LassoCV, ElasticNetCV or RidgeCV.")
    if hasattr(model, "mse_path_"):
        ratios = np.ravel(getattr(model, "l1_ratio", 1.0))
        errors = np.reshape(model.mse_path_, (len(ratios), model.alphas_.shape[-1], -1))
        grids, labels = np.broadcast_to(model.alphas_, errors.shape[:2]), [f"l1_ratio {ratio:g}" for ratio in ratios]
        curves = list(zip(grids, errors.mean(axis=2), standard_error(errors), strict=True))
        measure, chosen = "mean squared error", model.alpha_
    else:
        order = np.argsort(np.ravel(model.alphas))
        mean, spread = (
            np.reshape(values, (len(order), -1))[order, target] for values in (model.score_path_, model.score_se_)
        )
        by_error = model.scoring is None and model.cv is None
        curves, labels = [(np.ravel(model.alphas)[order], -mean if by_error else mean, spread)], [""]
        measure = "mean squared error" if by_error else "R²" if model.scoring is None else "score"
        chosen = np.ravel(model.alpha_)[target]
    ax = _axes(ax, [grid.min() for grid, _, _ in curves])
    for (grid, mean, spread), label in zip(curves, labels, strict=True):
        (line,) = ax.plot(grid, mean, label=label if len(curves) > 1 else "mean ± standard error")
        ax.fill_between(grid, mean - spread, mean + spread, color=line.get_color(), alpha=0.2, linewidth=0)
    ax.axvline(chosen, color="black", linestyle="--", linewidth=1, label=f"chosen alpha, {chosen:.3g}")
    ax.set_ylabel(f"held-out {measure}")
    ax.legend(frameon=False)
    return ax


def _fitted_and_residuals(model: Any, X: Data, y: Data, target: int, absorb: Data) -> tuple[Array, Array]:
    if isinstance(model, ManyFits):
        raise TypeError("This draws one fit, not the many fits of a stack, groups or windows.")
    refuse_lazy(X, "X")
    if isinstance(model, Fit):
        rows, fitted = model._beside(X, y, None, absorb, omit=False)
    else:
        check_pairing(X=X, y=y)
        rows = Rows(model.predict(X), y)
        fitted = rows.X.dense()
    return fitted[:, target], rows.counted()[1][:, target] - fitted[:, target]


def _points(ax: "Axes", x: Array, y: Array) -> None:
    """Many points would be one blot, so they become a map of their density, on which a lone one still shows."""
    if len(x) <= _MOST_POINTS:
        ax.scatter(x, y, s=10, color="0.35", alpha=0.5, linewidths=0)
    else:
        from matplotlib import colormaps
        from matplotlib.colors import ListedColormap

        greys = ListedColormap(colormaps["Greys"](np.linspace(0.3, 0.9, 64)))
        ax.hexbin(x, y, gridsize=90, bins="log", mincnt=1, cmap=greys, linewidths=0)


def residuals(
    model: Any, X: Data, y: Data = None, *, target: int = 0, absorb: Data = None, ax: "Axes | None" = None
) -> "Axes":
    """Draw the residuals against the fitted values, with their running median and 10% and 90% quantiles.

    A bend shows a missing term, and a funnel shows unequal variance. `model` is a fit or an estimator.
    X, y and `absorb` are as for a fit's `residuals`, so one from a formula needs only the frame.
    """
    fitted, errors = _fitted_and_residuals(model, X, y, target, absorb)
    ax = _new_axes(ax)
    _points(ax, fitted, errors)
    groups = np.array_split(np.argsort(fitted), max(1, min(40, len(fitted) // 30)))
    middles = [np.median(fitted[group]) for group in groups]
    low, median, high = np.transpose([np.quantile(errors[group], [0.1, 0.5, 0.9]) for group in groups])
    ax.axhline(0, color="black", linewidth=0.6)
    ax.plot(middles, median, color="C3", label="median")
    ax.plot(middles, low, "--", middles, high, "--", color="C3", linewidth=1)[0].set_label("10% and 90%")
    ax.set(xlabel="fitted value", ylabel="residual")
    ax.legend(loc="upper left", frameon=False)
    return ax


def normal_quantiles(
    model: Any, X: Data, y: Data = None, *, target: int = 0, absorb: Data = None, ax: "Axes | None" = None
) -> "Axes":
    """Draw the residuals' quantiles against a normal distribution's. Heavy tails bend away from the line."""
    from scipy.special import ndtr, ndtri

    errors = np.sort(_fitted_and_residuals(model, X, y, target, absorb)[1])
    count, ranks = len(errors), np.arange(len(errors))
    if count > _MOST_POINTS:  # thin out the middle, and keep the tails
        reach = ndtri(0.5 / count)
        ranks = np.unique((ndtr(np.linspace(reach, -reach, _MOST_POINTS)) * count).astype(int).clip(0, count - 1))
    ax, (low, high) = _new_axes(ax), np.quantile(errors, [0.25, 0.75])
    ax.plot(ndtri((ranks + 0.5) / count), errors[ranks], ".", color="0.35", markersize=4)
    ax.axline((0, (low + high) / 2), slope=(high - low) / (2 * ndtri(0.75)), color="C3", linewidth=1)
    ax.set(xlabel="normal quantile", ylabel="residual")
    return ax


def fitted_curve(fit: Any, x: Data, y: Data, *, alpha: float = 0.05, ax: "Axes | None" = None) -> "Axes":
    """Draw the data, the curve, and its confidence and prediction bands.

    `fit` is from `ols` on one variable and one target, usually with a `basis`.
    """
    if isinstance(fit, Fit) and (fit.formula or fit.levels or fit.effects):
        raise ValueError("fitted_curve takes a fit to one column of numbers, with no formula, categories or effects.")
    rows = Rows(x, y)
    if not hasattr(fit, "confidence_interval") or rows.width != 2:
        raise ValueError("fitted_curve takes a fit from ols, to one column of x and one of y.")
    values, ax = rows.X.dense()[:, 0], _new_axes(ax)
    grid = np.linspace(values.min(), values.max(), 300)
    _points(ax, values, rows.y.dense()[:, 0])
    for band, name, shade in (
        (fit.prediction_interval, "a new point", 0.15),
        (fit.confidence_interval, "the mean", 0.4),
    ):
        low, high = band(grid, alpha).reshape(-1, 2).T
        ax.fill_between(grid, low, high, color="C0", alpha=shade, linewidth=0, label=f"{1 - alpha:.0%} for {name}")
    ax.plot(grid, fit.predict(grid), color="C0", label="fit")
    ax.legend(loc="upper right", frameon=False)
    return ax


def coefficients(
    fits: Any, terms: Sequence[str] | None = None, *, alpha: float = 0.05, ax: "Axes | None" = None
) -> "Axes":
    """Draw each coefficient with its confidence interval. One that has no standard error is a hollow dot.

    Parameters
    ----------
    fits : a fit from `ols` or `iv`, or a list or dict of them
    terms : sequence of str, optional
        The terms to draw, as `summary` names them, which may include "intercept". By default, all but that.
    alpha : float, default 0.05
    ax : matplotlib Axes, optional
        By default, a new figure's.
    """
    named = named_fits(fits)
    places = [term_places(fit) for fit in named.values()]
    keys = list(dict.fromkeys(key for own in places for key, place in own.items() if place or terms is not None))
    if terms is not None:
        terms = [terms] if isinstance(terms, str) else terms
        if unknown := [name for name in terms if (name, 0) not in keys]:
            raise ValueError(f"No fit has the term {unknown[0]!r}.")
        keys = [key for name in terms for key in keys if key[0] == name]
    is_new, ax, handles = ax is None, _new_axes(ax), []
    for k, (fit, own) in enumerate(zip(named.values(), places, strict=True)):
        rows, chosen = np.array([(row, own[key]) for row, key in enumerate(keys) if key in own], int).reshape(-1, 2).T
        heights = rows + 0.6 * ((k + 0.5) / len(named) - 0.5)
        values = beside_intercept(fit.intercept, fit.coef)[chosen]
        low, high = np.vstack([fit.intercept_conf_int(alpha), fit.conf_int(alpha)])[chosen].T
        ax.hlines(heights, low, high, color=f"C{k}")
        handles += ax.plot(values[known := np.isfinite(low)], heights[known], "o", color=f"C{k}")
        ax.plot(values[~known], heights[~known], "o", color=f"C{k}", fillstyle="none")
    ax.axvline(0, color="black", linewidth=0.6)
    ax.set_yticks(range(len(keys)), [_as_text(name) for name, _ in keys])
    ax.set(ylim=(max(len(keys), 1) - 0.5, -0.5), xlabel=f"coefficient, with its {100 * (1 - alpha):g}% interval")
    if is_new:  # Each label needs a line of its own.
        ax.figure.set(figheight=float(np.clip(1.2 + len(keys) * (0.14 + 0.08 * len(named)), 2.4, 40)))
    if len(named) > 1:
        ax.legend(handles, [*map(_as_text, named)], loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    return ax


def influence(
    fit: Any,
    X: Data,
    y: Data = None,
    sample_weight: Data = None,
    *,
    nan_policy: str = "raise",
    labelled: int = 5,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw each row's studentized residual against its leverage, and label those of the greatest Cook's distance.

    `fit` is from `ols`, and the other arguments are those of its `influence`. `labelled` rows get their number, or
    their label in a pandas index. One whose residual cannot be studentized, as at a leverage of 1, is a cross at zero.
    """
    (fit,), labelled = named_fits([fit]).values(), check_integer(labelled, "labelled", least=0)
    leverage, studentized, distance = fit.influence(X, y, sample_weight, nan_policy=nan_policy)
    rows, ax, index = np.flatnonzero(np.isfinite(studentized)), _new_axes(ax), index_of(X)
    _points(ax, leverage[rows], studentized[rows])
    alone = np.isfinite(leverage) & ~np.isfinite(studentized) & (np.isinf(studentized) | (leverage > 0.999))
    heights, distance = np.where(alone, 0, studentized), np.where(alone, np.inf, distance)
    worst = np.argsort(-distance)[: min(labelled, len(rows) + alone.sum())]
    ax.scatter(leverage[worst], heights[worst], s=24, color="C3", linewidths=0)
    if alone.any():
        ax.plot(leverage[alone], heights[alone], "x", color="black", label="its residual has no standard error")
        ax.legend(frameon=False)
    for row in worst:
        name = _as_text(row if index is None else index[row])
        ax.annotate(name, (leverage[row], heights[row]), (4, 4), textcoords="offset points", color="C3")
    ax.margins(0.08)
    ax.axhline(0, color="black", linewidth=0.6)
    ax.set(xlabel="leverage", ylabel="studentized residual")
    return ax
