"""What the sweep races: a table of jobs, each with its peers and what they must reach to count."""

import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
import statsmodels.api as sm
from sklearn import linear_model
from sklearn.metrics import r2_score
from sklearn.preprocessing import StandardScaler
from statsmodels.regression.rolling import RollingOLS
from statsmodels.sandbox.regression.gmm import IV2SLS

import fastlinreg as flr
from benchmarks.suite.problems import Array
from benchmarks.sweep_cases import Case
from benchmarks.timing import AGREEMENT, OURS, Entrants, agrees

FLOAT32_AGREEMENT = 1e-4
DIRECT_AGREEMENT, DIRECT_FLOAT32_AGREEMENT = 1e-10, 1e-6  # a hundred, and about ten, times our own error
OBJECTIVE_AGREEMENT = 1e-6  # the share by which a peer's objective may exceed ours
SGD_AGREEMENT = 1e-2
_TOLS = (1e-4, 1e-7, 1e-10)  # an iterative peer gets the loosest that is enough
_RIDGE_ALPHAS = np.geomspace(0.1, 1e4, 10)
_PATH = {"alphas": 30, "eps": 1e-2}


def same_numbers(
    case: Case, theirs: Any, ours: Any, tolerances: tuple[float, float] = (AGREEMENT, FLOAT32_AGREEMENT)
) -> bool:
    """Compare the coefficients of fits or estimators, or else the results themselves."""
    theirs, ours = (getattr(found, "coef_", getattr(found, "coef", found)) for found in (theirs, ours))
    return agrees(theirs, ours, tolerances[case.y.dtype == np.float32])


same_digits = functools.partial(same_numbers, tolerances=(DIRECT_AGREEMENT, DIRECT_FLOAT32_AGREEMENT))


def _residuals(case: Case, model: Any) -> Array:
    coef, intercept = (model.coef, model.intercept) if isinstance(model, flr.Fit) else (model.coef_, model.intercept_)
    return np.asarray(case.y - case.values @ coef.astype(float) - intercept)


def same_error(case: Case, theirs: Any, ours: Any) -> bool:
    errors = [np.average(_residuals(case, model) ** 2, weights=case.weights) for model in (theirs, ours)]
    return bool(errors[0] <= errors[1] + SGD_AGREEMENT * max(errors[1], 1e-4 * case.y.var()))


def same_huber_objective(case: Case, theirs: Any, ours: Any) -> bool:
    def objective(model: Any) -> float:
        errors = np.abs(_residuals(case, model))
        clipped = np.minimum(errors, model.epsilon * model.scale_)
        losses = model.scale_ + clipped * (2 * errors - clipped) / model.scale_
        penalty = model.alpha * model.coef_ @ model.coef_
        return float(np.sum(losses * (1 if case.weights is None else case.weights)) + penalty)

    return objective(theirs) <= objective(ours) * (1 + OBJECTIVE_AGREEMENT)


class Job(NamedTuple):
    entrants: Callable[[Case], Entrants]
    takes: str = "sparse weights targets wide"
    effort: float = 1  # the slowest peer's, in least-squares fits; it limits the shapes
    judge: Callable[[Case, Any, Any], bool] = same_numbers

    def work(self, rows: int, columns: int, targets: int) -> float:
        """Return a shape's share of the most that a case may cost."""
        return self.effort * rows * (columns + 1) * (min(rows, columns) + targets + 150) / 4e9


def _normal_equations(case: Case, alpha: float, dtype: Any) -> Array:
    """What people write by hand: centre, form the smaller Gram matrix, and solve. It checks nothing."""
    X: Any = case.X.astype(float) if case.sparse else np.asarray(case.X, dtype)
    y, weights = case.y, case.weights
    y = y - np.average(y, axis=0, weights=weights)
    if case.sparse:
        weights = np.ones(len(y)) if weights is None else weights
        weighted, sums = X.T.multiply(weights), X.T @ weights
        gram, right = (weighted @ X).toarray() - np.outer(sums, sums / weights.sum()), weighted @ y
    else:
        X = X - np.average(X, axis=0, weights=weights)
        if weights is not None:
            X, y = X * np.sqrt(weights)[:, None], (y.T * np.sqrt(weights)).T
        if X.shape[1] >= len(X):  # the constant lifts the direction that centring removed
            return np.asarray(np.linalg.solve(X @ X.T + (alpha * np.eye(len(X)) if alpha else 1), y).T @ X)
        gram, right = X.T @ X, X.T @ y
    gram.flat[:: len(gram) + 1] += alpha
    return np.asarray(np.linalg.solve(gram, right).T)


def by_hand(case: Case, alpha: float) -> Entrants:
    dtypes = dict.fromkeys([case.y.dtype.name, "float64"])
    return {f"NumPy by hand, {dtype}": functools.partial(_normal_equations, case, alpha, dtype) for dtype in dtypes}


def scikit_learn(case: Case, name: str, *, iterates: bool = False, **options: Any) -> Entrants:
    def fit(**more: Any) -> Any:
        return getattr(linear_model, name)(**options, **more).fit(case.X, case.y, **case.weighted)

    tighter = {f"scikit-learn, tol={tol:g}": functools.partial(fit, tol=tol) for tol in _TOLS[1:] if iterates}
    return {"scikit-learn": fit, **tighter}


def estimator(case: Case, name: str, *, iterates: bool = False, **options: Any) -> Entrants:
    return {
        OURS: lambda: getattr(flr, name)(**options).fit(case.X, case.y, **case.weighted),
        **scikit_learn(case, name, iterates=iterates, **options),
    }


def function(case: Case, name: str, peers: Entrants, **options: Any) -> Entrants:
    """Race one of our functions against an estimator's peers."""
    return peers | {OURS: lambda: getattr(flr, name)(case.X, case.y, **options, **case.weighted)}


def least_squares(case: Case) -> Entrants:
    return estimator(case, "LinearRegression", iterates=case.sparse) | by_hand(case, 0.0)


def ridge(case: Case) -> Entrants:
    return estimator(case, "Ridge", iterates=case.sparse) | by_hand(case, 1.0)


def ridge_path(case: Case) -> Entrants:
    def loop() -> Array:
        return np.stack([_normal_equations(case, alpha, float) for alpha in _RIDGE_ALPHAS], axis=-1)

    return {OURS: lambda: flr.ridge_path(case.X, case.y, _RIDGE_ALPHAS, **case.weighted)[1], "NumPy by hand": loop}


def ridge_regression(case: Case) -> Entrants:
    def run(module: Any) -> Any:
        return module.ridge_regression(case.X, case.y, 1.0, **case.weighted)

    return {OURS: functools.partial(run, flr), "scikit-learn": functools.partial(run, linear_model)}


def classifier(case: Case, name: str, **options: Any) -> Entrants:
    labels = np.argsort(np.argsort(case.y)) * 4 // len(case.y)

    def fit(module: Any) -> Any:
        return getattr(module, name)(**options).fit(case.X, labels, **case.weighted)

    return {OURS: functools.partial(fit, flr), "scikit-learn": functools.partial(fit, linear_model)}


def descent(case: Case, name: str) -> Entrants:
    return estimator(case, name, iterates=True, alpha=case.alpha())


def lstsq(case: Case) -> Entrants:
    return {
        OURS: lambda: flr.lstsq(case.X, case.y)[0],
        "NumPy": lambda: np.linalg.lstsq(case.X, case.y)[0],
        "SciPy": lambda: scipy.linalg.lstsq(case.X, case.y)[0],
    }


def standard_errors(case: Case, cov_type: str, **lags: Any) -> Entrants:
    def theirs() -> Any:
        X = sm.add_constant(np.asarray(case.X, float), has_constant="add")
        model = sm.OLS(case.y, X) if case.weights is None else sm.WLS(case.y, X, case.weights)
        return model.fit(cov_type=cov_type, cov_kwds=lags).bse[1:]

    def ours() -> Any:
        return flr.ols(case.X, case.y, sample_weight=case.weights, cov_type=cov_type, **lags).stderr

    return {OURS: ours, "statsmodels": theirs}


def instrumented(case: Case) -> Entrants:
    """The first column is the instrument, and moves a noisy copy of itself."""
    X, Z, y = case.values[:, 1:], case.values[:, :1], case.y
    endog = Z[:, 0] + Z.std() * np.random.default_rng(0).normal(size=len(y))

    def two_regressions() -> Array:
        fitted = (given := _with_ones(case.values)) @ np.linalg.solve(given.T @ given, given.T @ endog)
        A = _with_ones(np.column_stack([X, fitted]))
        return np.asarray(np.linalg.solve(A.T @ A, A.T @ y)[:-1])

    def statsmodels() -> Any:
        return IV2SLS(y, _with_ones(np.column_stack([X, endog])), _with_ones(case.values)).fit().params[:-1]

    return {OURS: lambda: flr.iv(X, y, endog, Z).coef, "NumPy by hand": two_regressions, "statsmodels": statsmodels}


def nested(case: Case) -> Entrants:
    X, y = case.values, case.y

    def theirs() -> Any:
        return sm.OLS(y, _with_ones(X)).fit().compare_f_test(sm.OLS(y, _with_ones(X[:, :-1])).fit())[0]

    return {OURS: lambda: flr.compare([flr.ols(X[:, :-1], y), flr.ols(X, y)]).fvalue[1], "statsmodels": theirs}


def path(case: Case, name: str) -> Entrants:
    def run(module: Any, **options: Any) -> Any:
        return getattr(module, name)(case.X, case.y, **_PATH, **options)[1]

    peers = {f"scikit-learn, tol={tol:g}": functools.partial(run, linear_model, tol=tol) for tol in _TOLS}
    return {OURS: functools.partial(run, flr), **peers}


def lars_path(case: Case) -> Entrants:
    return {
        OURS: lambda: flr.lars_path(case.X, case.y, max_iter=50)[2],
        "scikit-learn": lambda: linear_model.lars_path(np.asarray(case.X, float), case.y, Gram="auto", max_iter=50)[2],
    }


def using(case: Case, method: str, *, as_estimator: bool) -> Entrants:
    """Race `predict` or `score`. All the linear models share them, so one stands for all."""
    X, y, ours, theirs = case.X, case.y, flr.Ridge().fit(case.X, case.y), linear_model.Ridge()
    vars(theirs).update({name: value for name, value in vars(ours).items() if name.endswith("_")})
    model: Any = ours if as_estimator else ours.fit_

    def product() -> Any:
        return (X if case.sparse else np.asarray(X)) @ ours.coef_.T + ours.intercept_

    if method == "predict":
        return {OURS: lambda: model.predict(X), "scikit-learn": lambda: theirs.predict(X), "NumPy by hand": product}
    return {
        OURS: lambda: np.mean(model.score(X, y, **case.weighted)),
        "scikit-learn": lambda: r2_score(y, product(), **case.weighted),
    }


def stochastic(case: Case) -> Entrants:
    def standardized() -> Any:
        """scikit-learn's schedule needs scaled data, so it is also run on that, and the answer is scaled back."""
        scaler, y_mean, y_unit = StandardScaler(with_mean=not case.sparse), case.y.mean(), case.y.std()
        X, y = scaler.fit_transform(case.X), (case.y - y_mean) / y_unit
        model = linear_model.SGDRegressor(random_state=0, tol=1e-4).fit(X, y, **case.weighted)
        model.coef_ = model.coef_ * y_unit / scaler.scale_
        model.intercept_ = model.intercept_ * y_unit + y_mean - (0 if case.sparse else scaler.mean_ @ model.coef_)
        return model

    return estimator(case, "SGDRegressor", random_state=0) | {"scikit-learn, standardized": standardized}


def _with_ones(X: Any) -> Array:
    X = np.asarray(X, float)
    return np.concatenate([X, np.ones((*X.shape[:-1], 1))], axis=-1)


def _rows_in_each(case: Case) -> int:
    """Of a stack's problems, of groups and of windows: it follows from the case, and leaves rows to spare."""
    rows, columns = case.X.shape
    return int(min(rows, (columns + 2) * (3 + rows % 29)))


def _solve_each(A: Array, y: Array) -> Array:
    return np.asarray(np.linalg.solve(A.mT @ A, A.mT @ y[..., None])[:, :-1, 0])


def stacked(case: Case) -> Entrants:
    size = _rows_in_each(case)
    count = len(case.y) // size
    X, y = case.values[: count * size].reshape(count, size, -1), case.y[: count * size].reshape(count, size)
    return {
        OURS: lambda: flr.ols(X, y).coef,
        "NumPy by hand": lambda: _solve_each(_with_ones(X), y),
        "NumPy pinv": lambda: np.linalg.pinv(X - X.mean(axis=1, keepdims=True, dtype=float)) @ y[..., None],
    }


def grouped(case: Case) -> Entrants:
    labels = np.random.default_rng(0).permutation(len(case.y)) % (len(case.y) // _rows_in_each(case))

    def loop(solve: Callable[[Array, Array], Array]) -> Array:
        order, bounds = np.argsort(labels), np.cumsum(np.bincount(labels))[:-1]
        parts = np.split(_with_ones(case.X)[order], bounds), np.split(case.y[order].astype(float), bounds)
        return np.array(list(map(solve, *parts, strict=True)))[:, :-1]

    return {
        OURS: lambda: flr.grouped_ols(case.X, case.y, labels).coef,
        "NumPy by hand": lambda: loop(lambda A, y: np.linalg.solve(A.T @ A, A.T @ y)),
        "NumPy lstsq": lambda: loop(lambda A, y: np.linalg.lstsq(A, y)[0]),
    }


def rolling(case: Case) -> Entrants:
    window = _rows_in_each(case)

    def running_sums() -> Array:
        Z = np.column_stack([_with_ones(case.X), case.y])
        sums = np.cumsum(Z[:, :-1, None] * Z[:, None, :], axis=0)
        sums[window:] -= sums[:-window].copy()
        return np.asarray(np.linalg.solve(sums[window - 1 :, :, :-1], sums[window - 1 :, :, -1:])[:, :-1, 0])

    def statsmodels() -> Any:
        model = RollingOLS(case.y.astype(float), _with_ones(case.X), window)
        return model.fit(params_only=True).params[window - 1 :, :-1]

    return {
        OURS: lambda: flr.rolling_ols(case.X, case.y, window).coef[window - 1 :],
        "NumPy by hand": running_sums,
        "statsmodels": statsmodels,
    }


def streamed(case: Case) -> Entrants:
    cuts = np.linspace(0, len(case.y), 2 + min(len(case.y) // 2000, 50)).astype(int)
    chunks = [(case.values[start:stop], case.y[start:stop]) for start, stop in itertools.pairwise(cuts)]

    def ours() -> Any:
        equations = flr.NormalEquations()
        for X, y in chunks:
            equations.update(X, y)
        return equations.ols()

    def by_sums() -> Array:
        gram: Any = 0
        right: Any = 0
        for X, y in chunks:
            A = _with_ones(X)
            gram, right = gram + A.T @ A, right + A.T @ y
        return np.asarray(np.linalg.solve(gram, right)[:-1].T)

    return {OURS: ours, "NumPy by hand": by_sums}


JOBS = {
    "ols": Job(lambda c: function(c, "ols", least_squares(c)), judge=same_digits),
    "ridge": Job(lambda c: function(c, "ridge", ridge(c)), judge=same_digits),
    "ridge_path": Job(ridge_path, effort=10, judge=same_digits),
    "ridge_regression": Job(ridge_regression, "weights targets wide", judge=same_digits),
    "lstsq": Job(lstsq, "targets wide", judge=same_digits),
    "ols.stderr": Job(lambda c: standard_errors(c, "nonrobust"), "weights", 3),
    "ols.stderr HC3": Job(lambda c: standard_errors(c, "HC3"), "weights", 5),
    "ols.stderr HAC": Job(lambda c: standard_errors(c, "HAC", maxlags=2), "weights", 5),
    "iv": Job(instrumented, "", 3),
    "compare": Job(nested, "", 5),
    "ols stack": Job(stacked, "", 2, same_digits),
    "grouped_ols": Job(grouped, "", 4, same_digits),
    "rolling_ols": Job(rolling, "", 100, same_digits),
    "NormalEquations": Job(streamed, "targets", judge=same_digits),
    "lasso": Job(lambda c: function(c, "lasso", descent(c, "Lasso"), alpha=c.alpha()), effort=8),
    "lasso_path": Job(lambda c: path(c, "lasso_path"), "sparse wide", 15),
    "enet_path": Job(lambda c: path(c, "enet_path"), "sparse wide", 15),
    "lars_path": Job(lars_path, "wide", 2),
    "sgd": Job(lambda c: function(c, "sgd", stochastic(c), random_state=0), "sparse weights", 20, same_error),
    "Fit.predict": Job(lambda c: using(c, "predict", as_estimator=False)),
    "Fit.score": Job(lambda c: using(c, "score", as_estimator=False)),
    "LinearRegression": Job(least_squares, judge=same_digits),
    "LinearRegression positive": Job(lambda c: estimator(c, "LinearRegression", positive=True), "weights", 5),
    "Ridge": Job(ridge, judge=same_digits),
    "Ridge.predict": Job(lambda c: using(c, "predict", as_estimator=True)),
    "Ridge.score": Job(lambda c: using(c, "score", as_estimator=True)),
    "RidgeCV": Job(lambda c: estimator(c, "RidgeCV", alphas=_RIDGE_ALPHAS), "weights targets wide", 5),
    "RidgeCV folds": Job(lambda c: estimator(c, "RidgeCV", alphas=_RIDGE_ALPHAS, cv=5), "targets wide", 30),
    "RidgeClassifier": Job(lambda c: classifier(c, "RidgeClassifier"), "weights wide"),
    "RidgeClassifierCV": Job(lambda c: classifier(c, "RidgeClassifierCV", alphas=_RIDGE_ALPHAS), "weights wide", 5),
    "Lasso": Job(lambda c: descent(c, "Lasso"), effort=8),
    "ElasticNet": Job(lambda c: descent(c, "ElasticNet"), effort=8),
    "LassoCV": Job(lambda c: estimator(c, "LassoCV", iterates=True, **_PATH), "sparse weights wide", 60),
    "ElasticNetCV": Job(lambda c: estimator(c, "ElasticNetCV", iterates=True, **_PATH), "sparse weights wide", 60),
    "Lars": Job(lambda c: estimator(c, "Lars", n_nonzero_coefs=30), "targets wide", 3),
    "LassoLars": Job(lambda c: estimator(c, "LassoLars", alpha=c.alpha()), "targets wide", 3),
    "SGDRegressor": Job(stochastic, "sparse weights", 20, same_error),
    "BayesianRidge": Job(lambda c: estimator(c, "BayesianRidge", iterates=True), "weights wide", 4),
    "HuberRegressor": Job(
        lambda c: estimator(c, "HuberRegressor", iterates=True, max_iter=1000),
        "sparse weights",
        40,
        same_huber_objective,
    ),
}
