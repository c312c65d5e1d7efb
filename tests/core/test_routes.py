"""Which route runs. The answers would be right even if every fast route declined, so only these tests would notice."""

import numpy as np
import pytest
from scipy import sparse
from support.problems import conditioned, dummies, plain

from fastlinreg import NormalEquations, grouped_ols, lasso, ols, ridge, rolling_ols
from fastlinreg._kernels import kernels


@pytest.mark.parametrize("shape", [(20, 90), (150, 4000)])  # in one call, and on the pool
def test_wide_data(shape):
    X, y = plain(*shape)
    assert ols(X, y).method.startswith("dual-cholesky") and ridge(X, y).method.startswith("dual-cholesky")
    assert ols(conditioned(*shape, 1e8), y).method.startswith("dual-qr")
    X[1] = X[0]
    assert ols(X, y).method == "row-space"


@pytest.mark.parametrize("dtype", ["f8", "f2"])
def test_a_wide_stream(dtype):
    X, y = plain(20, 200)
    assert NormalEquations().update(X.astype(dtype), y).ols().method.startswith("dual")


def test_sparse_data_iterates_only_with_many_columns():
    y = plain(3000)[1]
    few, many = (sparse.csr_array(dummies(3000, levels)) for levels in (200, 1500))
    assert (ridge(few, y).method[:8], ridge(many, y).method) == ("cholesky", "cg")


def test_the_lasso():
    assert (lasso(*plain(500, 20), 0.1).method, lasso(*plain(50, 2000), 1.0).method) == (
        "gram-descent",
        "working-set-descent",
    )


MANY = {
    "stack": lambda X, y, **options: ols(X.reshape(200, 40, -1), y.reshape(200, 40), **options),
    "groups": lambda X, y, **options: grouped_ols(X, y, np.arange(8000) % 200, **options),
    "runs": lambda X, y, **options: grouped_ols(X, y, np.arange(8000) // 40, **options),
    "windows": lambda X, y, **options: rolling_ols(X[:239], y[:239], 40, **options),
}


@pytest.fixture
def whole_decisions(monkeypatch):
    """Return a function that counts the problems that the lanes have handed on."""
    made, make = [], kernels.Many
    monkeypatch.setattr(kernels, "Many", lambda *args, **kwargs: made.append(make(*args, **kwargs)) or made[-1])
    return lambda: sum(kernel.decided for kernel in made)


@pytest.mark.parametrize("statistics", [False, True])
@pytest.mark.parametrize("p", [1, 4, 9])
@pytest.mark.parametrize("route", MANY)
def test_lanes_settle_ordinary_problems(route, p, statistics, whole_decisions):
    MANY[route](*plain(8000, p), statistics=statistics)
    assert whole_decisions() <= 10


@pytest.mark.parametrize("route", MANY)
def test_lanes_find_a_column_of_ones(route, whole_decisions):
    X, y = plain(8000, 2)
    fit = MANY[route](np.c_[X - X.mean(axis=0), np.ones(8000)], y, fit_intercept=False, statistics=True)
    assert whole_decisions() <= 10 and fit.has_constant[-1]


@pytest.mark.parametrize("route", MANY)
def test_lanes_hand_on_dependent_columns(route, whole_decisions):
    X, y = plain(8000, 2)
    MANY[route](np.c_[X, X.sum(axis=1)], y)
    assert whole_decisions() == 200
