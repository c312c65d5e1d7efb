"""Warnings that point at the user's own line, however deep in the library they arise."""

import sys
import warnings


def warn_caller(message: str, category: type[Warning]) -> None:
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(("fastlinreg.", "numpy.", "sklearn.")):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def warn_not_converged(message: str) -> None:
    """Give scikit-learn's warning, which users already filter."""
    from sklearn.exceptions import ConvergenceWarning  # slow to import

    warn_caller(message, ConvergenceWarning)
