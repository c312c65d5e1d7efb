"""Every model predicts from narrow data as well as from the same numbers in float64."""

import numpy as np
import pytest
from support.problems import plain

import fastlinreg

MODELS = {
    "Ridge": {"alpha": 1e-6},
    "LinearRegression": {"positive": True},
    "Lasso": {"alpha": 1e-6},
    "ElasticNet": {"alpha": 1e-6},
    "Lars": {},
    "LassoLars": {"alpha": 1e-6},
    "RidgeCV": {},
    "LassoCV": {"alphas": [1e-6, 1e-5]},
    "BayesianRidge": {},
    "HuberRegressor": {},
    "SGDRegressor": {"random_state": 0},
}


def steps(kind):
    rng = np.random.default_rng(0)
    X, step = rng.normal(size=(500, 3)), rng.integers(3, size=500)
    level, unit, dtype = {"years": (2019, 1, "f2"), "seconds": (1.6e9, 128, "f4")}[kind]
    return np.c_[X, level + unit * step].astype(dtype), X[:, 0] + 3.3 * step + 0.1 * rng.normal(size=500)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("kind", ["years", "seconds"])
def test_steps_as_small_as_the_rounding(kind, name):
    X, y = steps(kind)
    narrow, wide = (getattr(fastlinreg, name)(**MODELS[name]).fit(A, y).score(A, y) for A in (X, X.astype(float)))
    assert narrow == pytest.approx(wide, abs=1e-5)


@pytest.mark.parametrize("kind", ["years", "seconds"])
def test_conjugate_gradients(kind):
    X, y = steps(kind)
    assert fastlinreg.ols(X, y, solver="cg").score(X, y) > 0.998


@pytest.mark.parametrize("name", [name for name in MODELS if name != "HuberRegressor"])
@pytest.mark.parametrize(("level", "dtype"), [(0, np.float32), (500, np.float32), (1e7, np.float64)])
def test_the_answer_is_rounded_where_that_is_harmless(level, dtype, name):
    X, y = plain(300, 3)
    model = getattr(fastlinreg, name)(**MODELS[name]).fit(X.astype("f4"), y + level)
    assert model.coef_.dtype == model.predict(X.astype("f4")).dtype == dtype
