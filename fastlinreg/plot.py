"""Pictures of paths and of cross-validation. They need matplotlib: install fastlinreg with the extra ``[plot]``."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from fastlinreg._select.lasso import standard_error

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["coefficient_path", "validation_curve"]

_MOST_NAMED = 10  # matplotlib's colours


def _axes(ax: "Axes | None", alphas: ArrayLike) -> "Axes":
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(layout="constrained")[1]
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
    labels = [str(names[j]).replace("$", r"\$") for j in order[:_MOST_NAMED]]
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
