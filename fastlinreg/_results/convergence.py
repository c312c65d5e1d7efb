from fastlinreg._runtime.warn import warn_caller


def warn_not_converged(message: str) -> None:
    from sklearn.exceptions import ConvergenceWarning  # slow to import

    warn_caller(message, ConvergenceWarning)
