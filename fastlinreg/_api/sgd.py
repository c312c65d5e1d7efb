"""Stochastic gradient descent."""

from typing import Any, Literal

import numpy as np

from fastlinreg._api.formula import fit_formula
from fastlinreg._data.coding import Bases
from fastlinreg._data.parameters import (
    FLAG,
    NAN_POLICIES,
    NONE,
    as_generator,
    check_choice,
    check_integer,
    check_number,
    check_start,
    integer,
    number,
    one_of,
)
from fastlinreg._passes.reading import rows_in_memory
from fastlinreg._passes.rounding import Sizes, may_round
from fastlinreg._passes.rows import Rows
from fastlinreg._results.fit import SGDFit
from fastlinreg._runtime.warn import warn_not_converged
from fastlinreg._solvers.sgd.epochs import LOSSES, SGDOptions, SGDRun
from fastlinreg._solvers.sgd.memory import Memory, fresh_memory
from fastlinreg._solvers.units import refuse_overflow
from fastlinreg._types import Data

OPTION_RULES = {
    "loss": one_of(*LOSSES),
    "penalty": NONE | one_of("l2", "l1", "elasticnet"),
    "alpha": number(),
    "fit_intercept": FLAG,
    "max_iter": integer(1),
    "tol": NONE | number(),
    "shuffle": FLAG,
    "epsilon": number(),
    "learning_rate": one_of("auto", "constant", "optimal", "invscaling", "adaptive", "pa1", "pa2"),
    "eta0": NONE | number(),
    "power_t": number(),
    "early_stopping": FLAG,
    "validation_fraction": number(0, 1),
    "n_iter_no_change": integer(1),
    "average": one_of("auto") | FLAG | integer(0),
    "batch_size": one_of("auto") | integer(1),
}


def sgd(
    X: Data,
    y: Data,
    *,
    loss: str = "squared_error",
    penalty: str | None = "l2",
    alpha: float = 1e-4,
    l1_ratio: float | None = 0.15,
    epsilon: float = 0.1,
    sample_weight: Data = None,
    fit_intercept: bool = True,
    learning_rate: str = "auto",
    eta0: float | None = None,
    power_t: float = 0.25,
    batch_size: int | Literal["auto"] = "auto",
    average: bool | int | Literal["auto"] = "auto",
    shuffle: bool = True,
    random_state: Any = None,
    max_iter: int = 1000,
    tol: float | None = 1e-3,
    n_iter_no_change: int = 5,
    early_stopping: bool = False,
    validation_fraction: float = 0.1,
    coef_init: Data = None,
    intercept_init: Data = None,
    verbose: bool | int = False,
    basis: Any = None,
    nan_policy: Literal["raise", "omit"] = "raise",
) -> SGDFit:
    """Fit one target by mini-batch stochastic gradient descent. It minimises scikit-learn's objective::

        mean(weight * loss(X @ coef + intercept - y)) + alpha * penalty(coef)

    With the default schedule it needs no tuning and no scaling of the data.

    Parameters
    ----------
    X, y, sample_weight, fit_intercept, basis, nan_policy
        As for `ols`. X may be a formula, and y its frame.
    loss : {"squared_error", "huber", "epsilon_insensitive", "squared_epsilon_insensitive"}
    penalty : {"l2", "l1", "elasticnet", None}, default "l2"
        ``|coef|² / 2``, ``|coef|₁``, or their mix by `l1_ratio`.
    alpha, l1_ratio : float
    epsilon : float, default 0.1
        The threshold of the last three losses, in y's units.
    learning_rate : {"auto", "constant", "optimal", "invscaling", "adaptive", "pa1", "pa2"}, default "auto"
        "auto" scales the data implicitly and takes the rate from it. The others are scikit-learn's, on the
        data as it is. Giving `eta0` with "auto" means "invscaling".
    eta0 : float, optional
        The first rate of an explicit schedule; 0.01 if not given.
    power_t : float, default 0.25
        For "invscaling": the rate is ``eta0 / t ** power_t`` at the t-th row.
    batch_size : int or "auto", default "auto"
        "auto" takes it from the data, or is 1 with an explicit schedule.
    average : bool, int or "auto", default "auto"
        Return the average of the iterates; an int starts it after that many rows. "auto" averages only
        with the automatic schedule.
    shuffle : bool, default True
    random_state : int, RandomState or Generator, optional
    max_iter : int, default 1000
        The most epochs.
    tol : float or None, default 1e-3
        With "auto", stop once the latter half of the run has changed the fit by less than `tol` times the
        objective. Otherwise, once the objective has not fallen by `tol` for `n_iter_no_change` epochs.
        None runs all the epochs.
    n_iter_no_change : int, default 5
        With "auto", it scales the least number of rows to see before stopping.
    early_stopping : bool, default False
        Hold out `validation_fraction` of the rows, and stop once their R² has not risen by `tol` for
        `n_iter_no_change` epochs.
    validation_fraction : float, default 0.1
    coef_init, intercept_init : optional
        Where to start.
    verbose : bool, default False
        Show a progress bar.

    Returns
    -------
    SGDFit

    Raises
    ------
    ValueError
        If an explicit schedule diverges.

    Examples
    --------
    >>> import numpy as np
    >>> from fastlinreg import sgd
    >>> X = np.random.default_rng(0).normal([2000, 40], [5, 1000], size=(10_000, 2))
    >>> sgd(X, X @ [3, 2], random_state=0).coef.round(2)
    array([3., 2.])
    """
    if type(X) is str:
        return fit_formula(sgd, locals(), penalised=True)
    check_choice(nan_policy, "nan_policy", NAN_POLICIES)
    arguments, rows = dict(locals()), rows_in_memory(X, y, sample_weight, nan_policy, basis, bases=Bases.NONE)
    fit, _ = fit_sgd(rows, check_options(arguments), start_at(coef_init, intercept_init, rows), random_state)
    return fit


def check_options(given: dict[str, Any]) -> SGDOptions:
    """`given` has the arguments of `sgd` by name, as an estimator's parameters do."""
    for name, rule in OPTION_RULES.items():
        rule.check(given[name], name)
    loss, penalty, schedule, eta0 = (given[name] for name in ("loss", "penalty", "learning_rate", "eta0"))
    alpha, l1_share = float(given["alpha"]), float(penalty == "l1")
    if penalty == "elasticnet":
        if given["l1_ratio"] is None:
            raise ValueError("l1_ratio must be set when penalty is 'elasticnet'.")
        l1_share = check_number(given["l1_ratio"], "l1_ratio", most=1)
    if eta0 is not None:
        schedule = "invscaling" if schedule == "auto" else schedule
        if float(eta0) == 0 and schedule != "optimal":
            raise ValueError("eta0 must be more than zero.")
    if schedule == "optimal" and alpha == 0:
        raise ValueError("alpha must be > 0 since learning_rate is 'optimal', which divides by it.")
    if schedule in ("pa1", "pa2") and loss != "epsilon_insensitive":
        raise ValueError(f"Learning rate '{schedule}' only works with loss 'epsilon_insensitive'.")
    average, batch = schedule == "auto" if given["average"] == "auto" else given["average"], given["batch_size"]
    return SGDOptions(
        loss=loss,
        epsilon=float(given["epsilon"]),
        l1=alpha * l1_share,
        l2=0.0 if penalty is None else alpha * (1 - l1_share),
        alpha=alpha,
        centered=bool(given["fit_intercept"]),
        learning_rate=schedule,
        eta0=0.01 if eta0 is None else float(eta0),  # This is scikit-learn's default.
        power_t=float(given["power_t"]),
        batch_size=None if batch == "auto" else check_integer(batch, "batch_size", least=1),
        average_from=float(check_integer(int(average), "average", least=0)) or np.inf,
        shuffle=bool(given["shuffle"]),
        max_iter=check_integer(given["max_iter"], "max_iter", least=1),
        tol=None if given["tol"] is None else float(given["tol"]),
        n_iter_no_change=check_integer(given["n_iter_no_change"], "n_iter_no_change", least=1),
        validation_fraction=float(given["validation_fraction"]) if given["early_stopping"] else 0.0,
        verbose=bool(given["verbose"]),
    )


def start_at(coef: Data, intercept: Data, rows: Rows) -> Memory:
    if rows.targets != 1:
        raise ValueError(f"SGD fits one target: y should be a 1d array, but has shape {rows.y.shape}.")
    offset = np.ravel(0.0 if intercept is None else intercept).astype(float)
    if offset.shape != (1,) or not np.isfinite(offset[0]):
        raise ValueError("Provided intercept_init does not match dataset: it must be one finite number.")
    start = np.zeros(rows.features) if coef is None else check_start(coef, 1, rows.features, "coef_init")[0]
    return fresh_memory(start, offset[0])


@np.errstate(all="ignore")  # what overflows is caught as divergence
def fit_sgd(rows: Rows, options: SGDOptions, memory: Memory, random_state: Any) -> tuple[SGDFit, Memory]:
    descent = SGDRun(rows, options, memory, as_generator(random_state))
    stopped = descent.run()
    answer, memory = descent.finish()
    refuse_overflow(answer)
    if not stopped and options.tol is not None:
        warn_not_converged("Maximum number of iteration reached before convergence. Raise max_iter, or tol.")
    fit = SGDFit(answer[:-1], float(answer[-1]), np.array(descent.losses), descent.nobs)
    rounds = may_round(rows, fit.coef, fit.intercept, Sizes(memory.means, memory.units, memory.weight))
    return fit._matched_to(rows, rounds), memory
