"""Column names, by scikit-learn's rules. Its own check is blind to some frames, and which ones varies by release."""

import warnings

import numpy as np

from fastlinreg._data.matrix import Matrix
from fastlinreg._types import Array

_MOST_LISTED = 5


def feature_names(X: Matrix) -> Array | None:
    """Only strings count as names."""
    if X.column_names is None or not any(strings := [isinstance(name, str) for name in X.column_names]):
        return None
    if not all(strings):
        raise TypeError("Feature names are only supported if all are strings. Use X.columns = X.columns.astype(str).")
    return np.array(X.column_names, object)


def check_names(estimator: str, fitted: Array | None, given: Array | None) -> None:
    """The messages are the ones that scikit-learn's checks, and users' warning filters, match."""
    if fitted is None:
        if given is not None:
            warnings.warn(f"X has feature names, but {estimator} was fitted without feature names", stacklevel=4)
    elif given is None:
        message = f"X does not have valid feature names, but {estimator} was fitted with feature names"
        warnings.warn(message, stacklevel=4)
    elif not np.array_equal(fitted, given):
        strays = {"unseen at fit time": {*given} - {*fitted}, "seen at fit time, yet now missing": {*fitted} - {*given}}
        details = "".join(f"Feature names {kind}:\n{_listed(names)}" for kind, names in strays.items() if names)
        raise ValueError(
            "The feature names should match those that were passed during fit.\n"
            + (details or "Feature names must be in the same order as they were in fit.\n")
        )


def _listed(names: set[str]) -> str:
    shown = sorted(names)[:_MOST_LISTED] + ["..."] * (len(names) > _MOST_LISTED)
    return "".join(f"- {name}\n" for name in shown)
