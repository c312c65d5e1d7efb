"""SGD: explicit schedules step for step, and the automatic one against the optimum."""

import copy

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import sklearn.linear_model
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from support.problems import plain

from fastlinreg import SGDRegressor, lasso, ols, reference, ridge, sgd

IN_ORDER = {"shuffle": False, "tol": None, "max_iter": 3}


def mostly_zero(n=300, p=40):
    X, y = plain(n, p)
    return X * (np.random.default_rng(0).random((n, p)) < 0.08), y


def excess(model, X, y, weights=None):
    """Return how far the squared error is above the least possible, as a share of that."""
    return (
        np.average(np.square(model.predict(X) - y), weights=weights)
        / ols(X, y, sample_weight=weights).mse(X, y, weights)
        - 1
    )


@pytest.mark.parametrize("container", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("batch", [1, 7, 1000])
@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize(("l1", "l2"), [(0, 0), (0, 3.0), (0.05, 0), (0.05, 0.15)])
def test_the_textbook_update(container, batch, average, l1, l2):
    X, y = mostly_zero()
    penalty = {"penalty": "elasticnet", "alpha": l1 + l2, "l1_ratio": l1 / (l1 + l2 or 1)}
    fit = sgd(container(X), y, eta0=0.03, batch_size=batch, average=average, **penalty, **IN_ORDER)
    coef, intercept = reference.sgd(X, y, 0.03, 0.25, batch, 3, l1, l2, average)
    assert_allclose([*fit.coef, fit.intercept], [*coef, intercept], atol=1e-11)


@pytest.mark.parametrize(
    "options",
    [
        {"learning_rate": "invscaling", "loss": "huber", "average": 100},
        {"learning_rate": "constant", "loss": "epsilon_insensitive"},
        {"learning_rate": "adaptive", "loss": "squared_epsilon_insensitive", "tol": 0.1, "max_iter": 200},
        {"learning_rate": "optimal", "loss": "huber", "alpha": 0.1},
        {"learning_rate": "invscaling", "power_t": 0.4, "tol": 1e-2, "max_iter": 200},
    ],
)
def test_explicit_schedules_and_losses_are_scikit_learns(options):
    (X, y), options = plain(), IN_ORDER | {"penalty": None} | options
    weights = np.linspace(0.5, 1, 120) if options["tol"] is None else None  # theirs stops on the unweighted loss
    ours, theirs = (
        kind(**options).fit(X, y, sample_weight=weights) for kind in (SGDRegressor, sklearn.linear_model.SGDRegressor)
    )
    assert (ours.n_iter_, ours.t_) == (theirs.n_iter_, theirs.t_)
    assert_allclose([*ours.coef_, *ours.intercept_], [*theirs.coef_, *theirs.intercept_], atol=1e-9)


@pytest.mark.parametrize("schedule", ["pa1", "pa2"])
def test_passive_aggressive_steps(schedule):
    fit = sgd(
        [[3.0, 4.0]],
        [5.1],
        loss="epsilon_insensitive",
        penalty=None,
        learning_rate=schedule,
        eta0=1,
        max_iter=1,
        tol=None,
    )
    assert_allclose(fit.coef, np.array([3, 4]) * 5 / (25 if schedule == "pa1" else 25.5))


@pytest.mark.parametrize("unit", [10, 1e4, 1e200])
def test_divergence_is_an_error(unit):
    X, y = plain()
    with pytest.raises(ValueError, match=r"diverged.*Lower eta0"):
        sgd(X * unit, y, learning_rate="constant", max_iter=2)


def raw(n, case):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 6))
    if case == "correlated":
        X += 4 * rng.normal(size=(n, 1))
    elif case == "heavy tails":
        X = np.exp(1.5 * X)
    y = X @ rng.normal(size=6) + rng.normal(size=n) * (1e-2 if case == "precise" else 2)
    order = np.argsort({"sorted by y": y, "sorted by x": X[:, 0]}.get(case, np.arange(n)))
    return X[order] * [1, 1e5, 30, 1, 7, 1e3] + [0, 0, 1e9, -50, 0, 0], 1e4 * y[order] + 1e7


CASES = ["plain", "correlated", "heavy tails", "precise", "sorted by y", "sorted by x"]


@pytest.mark.parametrize("n", [200, 20_000, 300_000])
@pytest.mark.parametrize("case", CASES)
def test_defaults_converge_on_raw_data(case, n):
    X, y = raw(n, case)
    assert excess(sgd(X, y, random_state=0), X, y) < 0.01


@pytest.mark.parametrize(
    ("case", "n", "chunk"),
    [("plain", 2000, 1), *((case, 40_000, 500) for case in ("plain", "correlated", "heavy tails", "sorted by x"))],
)
def test_partial_fit_converges_on_raw_data(case, n, chunk):
    (X, y), model = raw(n, case), SGDRegressor(random_state=0)
    for first in range(0, n, chunk):
        model.partial_fit(X[first : first + chunk], y[first : first + chunk])
    assert (model.t_, len(model.loss_curve_)) == (n + 1, n // chunk)
    assert excess(model, X, y) < 0.03


def test_containers_and_weights():
    X, y = raw(80_000, "sorted by y")
    weights, want = np.arange(len(y)) % 4 * 1e3, sgd(X, y, random_state=0)
    table = pa.table(dict(zip("abcdef", X.T, strict=True)))
    for form in (np.asfortranarray(X), pd.DataFrame(X, dtype="Float64"), pa.concat_tables([table[:5], table[5:]])):
        assert_allclose(sgd(form, y, random_state=0).coef, want.coef, rtol=1e-9)
    assert_array_equal(sgd(X, y, random_state=0).coef, want.coef)
    assert not np.array_equal(sgd(X, y, random_state=1).coef, want.coef)
    y[weights == 0] = 1e30
    fit = sgd(X, y, sample_weight=weights, random_state=0)
    assert excess(fit, X, y, weights) < 0.01
    X[weights == 0] = np.nan
    assert_allclose(sgd(X, y, sample_weight=weights, nan_policy="omit", random_state=0).coef, fit.coef, rtol=0.05)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_the_objective_is_in_the_callers_units(container, l1_ratio):
    X = mostly_zero(20_000)[0] * np.geomspace(0.05, 20, 40)
    X[:, 0] = 1e6 + plain(20_000, 1)[0][:, 0]
    y = X[:, ::3] @ np.geomspace(3, 0.1, 14) + np.random.default_rng(1).normal(size=20_000)

    def objective(fit):
        return fit.mse(X, y) / 2 + 0.1 * (l1_ratio * abs(fit.coef) + (1 - l1_ratio) / 2 * fit.coef**2).sum()

    fit = sgd(container(X), y, penalty="elasticnet", alpha=0.1, l1_ratio=l1_ratio, random_state=0)
    best = lasso(X, y, 0.1, l1_ratio=l1_ratio)
    assert objective(fit) < 1.01 * objective(best)
    assert np.count_nonzero(fit.coef) <= np.count_nonzero(best.coef) + 3


def test_many_sparse_columns():
    rng = np.random.default_rng(0)
    X = sparse.csr_array(sparse.random(20_000, 3000, 0.004, "csr", float, rng)) * 10 ** rng.uniform(0, 3, 3000)
    y = X @ (rng.normal(size=3000) / X.max(axis=0).toarray().ravel()) + 100 + rng.normal(size=20_000)
    assert sgd(X, y, random_state=0).mse(X, y) < 1.02 * ridge(X, y, 2.0).mse(X, y)


@pytest.mark.parametrize("loss", ["huber", "epsilon_insensitive"])
@pytest.mark.parametrize("unit", [1, 1e5])
def test_robust_losses_ignore_outliers_in_any_units(loss, unit):
    X, y = plain(5000)
    clean = ols(X, y).coef
    y[::10] += 1000
    assert_allclose(sgd(X, y * unit, loss=loss, penalty=None, random_state=0).coef / unit, clean, atol=0.06)


def test_stopping_and_the_loss_curve(capsys):
    X, y = plain(2000)
    stopped = sgd(X, y, early_stopping=True, random_state=0, verbose=True)
    assert 5 < stopped.n_iter < 20
    assert "epoch" in capsys.readouterr().err
    assert stopped.loss_curve[0] > stopped.loss_curve[-1] == pytest.approx(ols(X, y).mse(X, y) / 2, rel=0.25)
    with pytest.warns(ConvergenceWarning, match="Maximum number of iteration"):
        sgd(X[:20], y[:20], max_iter=2)


def test_warm_start_and_a_refused_chunk():
    X, y = plain()
    model = SGDRegressor(warm_start=True, learning_rate="constant", **IN_ORDER).fit(X, y).fit(X, y)
    assert_allclose(model.coef_, reference.sgd(X, y, power_t=0, epochs=6, l2=1e-4)[0])
    before = copy.deepcopy(model)
    for bad in (X * np.nan, X[:, :2]):
        with pytest.raises(ValueError, match=r"NaN|expecting 4 features"):
            model.partial_fit(bad, y)
    assert_array_equal(model.partial_fit(X, y).coef_, before.partial_fit(X, y).coef_)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("loss", ["squared_error", "huber"])
@pytest.mark.parametrize("gap", [0.01, 0.1])
def test_the_default_follows_a_narrow_valley(gap, loss, seed):
    Z = np.random.default_rng(seed).standard_normal((2000, 3))
    X, y = np.c_[Z[:, 0], Z[:, 0] + gap * Z[:, 1]], Z[:, 1] + 0.1 * Z[:, 2]
    least = np.linalg.lstsq(np.c_[X, np.ones(2000)], y)[1][0] / 2000
    assert sgd(X, y, loss=loss, penalty=None, random_state=seed).mse(X, y) < 1.01 * least


def test_the_default_converges_with_large_means_and_no_intercept():
    X, y = plain(2000, 5)
    least = np.linalg.lstsq(X + 100, y)[1][0] / 2000
    assert sgd(X + 100, y, penalty=None, fit_intercept=False, random_state=0).mse(X + 100, y) < 1.01 * least


@pytest.mark.parametrize("count", [1, 2])
def test_the_default_stops_on_very_few_rows(count):
    X, y = plain(count, 5)
    assert_allclose(sgd(X, y, penalty=None, random_state=0).predict(X), y, rtol=1e-6)


def test_a_stable_stream_of_single_rows_is_not_called_divergent():
    X = np.random.default_rng(0).standard_normal((600, 5))
    y = (X @ [1, 2, 0, 0, -1] > 0) * 1.0
    model = SGDRegressor(learning_rate="constant", eta0=0.01, average=True, random_state=0)
    for row in range(600):
        model.partial_fit(X[row : row + 1], y[row : row + 1])
    assert model.score(X, y) > 0.5


def test_a_chunk_without_weight_changes_nothing():
    X, y = plain(200, 3)
    want, model = SGDRegressor(random_state=0), SGDRegressor(random_state=0)
    assert not model.partial_fit(X, y, 0).predict(X).any()
    for chunk in (slice(100), slice(100, None)):
        want.partial_fit(X[chunk], y[chunk])
        model.partial_fit(X[chunk], y[chunk]).partial_fit(X * 1e9, -y, np.zeros(200))
        assert np.array_equal(model.predict(X), want.predict(X)) and model.t_ == want.t_
    with pytest.raises(ValueError, match="NaN"):
        model.partial_fit(X, y * np.nan, 0)


def test_sparsify_and_densify():
    X, y = plain(200, 3)
    X = np.c_[X, np.zeros(200)]
    want, model = (SGDRegressor(random_state=0, warm_start=True).fit(X, y) for _ in range(2))
    assert model.sparsify().sparsify().coef_.nnz == 3
    assert np.array_equal(model.predict(X), want.predict(X)) and model.score(X, y) == want.score(X, y)
    assert np.array_equal(model.densify().coef_, want.coef_)
    for method in ("partial_fit", "fit"):
        assert np.array_equal(getattr(model.sparsify(), method)(X, y).coef_, getattr(want, method)(X, y).coef_)
    with pytest.raises(ValueError, match="not fitted"):
        SGDRegressor().sparsify()
