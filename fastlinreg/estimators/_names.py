"""Column names, by scikit-learn's rules. Its own check is blind to some frames, and which ones varies by release."""

import numpy as np

from fastlinreg._data.layout import Layout
from fastlinreg._data.matrix import Matrix
from fastlinreg._runtime.warn import warn_caller
from fastlinreg._types import Array

_MOST_LISTED = 5  # scikit-learn's message lists this many names.


def refuse_mixed_names(X: Matrix) -> None:
    labels, given = (X.labels, X.column_names) if X.coding is None else (X.coding.layout.labels, X.coding.column_names)
    if labels and any(isinstance(name, str) for name in given or ()):
        raise TypeError("Feature names are only supported if all are strings. Use X.columns = X.columns.astype(str).")


def feature_names(X: Matrix | Layout) -> Array | None:
    return np.array(X.names, object) if X.names else None


def check_names(estimator: str, fitted: Array | None, given: tuple[str, ...] | None) -> None:
    """The messages are the ones that scikit-learn's checks, and users' warning filters, match."""
    if fitted is None:
        if given:
            warn_caller(f"X has feature names, but {estimator} was fitted without feature names", UserWarning)
    elif not given:
        warn_caller(f"X does not have valid feature names, but {estimator} was fitted with feature names", UserWarning)
    elif tuple(fitted) != given:
        strays = {"unseen at fit time": {*given} - {*fitted}, "seen at fit time, yet now missing": {*fitted} - {*given}}
        details = "".join(f"Feature names {kind}:\n{_listed(names)}" for kind, names in strays.items() if names)
        raise ValueError(
            "The feature names should match those that were passed during fit.\n"
            + (details or "Feature names must be in the same order as they were in fit.\n")
        )


def _listed(names: set[str]) -> str:
    shown = sorted(names)[:_MOST_LISTED] + ["..."] * (len(names) > _MOST_LISTED)
    return "".join(f"- {name}\n" for name in shown)
