"""Saying that a solver ran out of iterations."""

import sys
import warnings


def warn_not_converged(message: str) -> None:
    """Give scikit-learn's warning, which users already filter, from the line that called fastlinreg."""
    from sklearn.exceptions import ConvergenceWarning

    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(("fastlinreg.", "numpy.")):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, ConvergenceWarning, stacklevel=level)
