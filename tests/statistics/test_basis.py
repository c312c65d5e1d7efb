"""basis= equals fitting the expanded matrix."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.preprocessing import PolynomialFeatures, SplineTransformer
from support.problems import plain

from fastlinreg import lasso, ols, plot, ridge, sgd


@pytest.mark.parametrize(
    "solve", [ols, ridge, partial(lasso, alpha=0.05, tol=1e-10), partial(sgd, random_state=0, max_iter=2, tol=None)]
)
@pytest.mark.parametrize(
    ("n", "p", "basis"),
    [(300, 2, SplineTransformer()), (30_000, 3, PolynomialFeatures(3)), (30, 9, PolynomialFeatures(3))],
)
def test_transformers(solve, n, p, basis):
    X, y = plain(n, p)
    fit = solve(X, y, basis=basis)
    assert not hasattr(basis, "n_features_in_")
    expanded = fit.basis.transform(X)
    assert_allclose(pickle.loads(pickle.dumps(fit)).predict(X), solve(expanded, y).predict(expanded), atol=1e-6)


def test_a_callable_sees_slices_that_it_may_change():
    x, lengths = np.linspace(0, 9, 400_000), []

    def waves(values):
        lengths.append(len(values))
        values *= 2
        return np.c_[np.sin(values), np.cos(values)]

    fit = ols(x, 3 * np.sin(2 * x) + 1, basis=waves, cov_type="HC3")
    assert_allclose([*fit.coef, *fit.predict([np.pi / 4])], [3, 0, 4], atol=1e-12)
    assert (max(lengths) < len(x), x[-1]) == (True, 9)


def test_names_and_missing_values():
    X, y = plain(p=2)
    frame = pd.DataFrame(X, columns=["a", "b"]).copy()
    frame.loc[0, "b"] = np.nan
    fit = ols(frame, y, basis=PolynomialFeatures(), nan_policy="omit")
    assert (fit.feature_names, fit.term_names) == (("a", "b"), ("1", "a", "b", "a^2", "a b", "b^2"))
    want = ols(PolynomialFeatures(include_bias=False).fit_transform(X[1:]), y[1:])
    assert_allclose([fit.intercept_stderr, *fit.stderr[1:]], [want.intercept_stderr, *want.stderr])
    for call in (lambda: ols(frame, y, basis=PolynomialFeatures()), lambda: fit.predict(frame)):
        with pytest.raises(ValueError, match="X contains NaN at row 0, column 'b'"):
            call()


@pytest.mark.parametrize(
    ("basis", "message"),
    [
        (lambda X: X - X.mean(axis=0), "only on its own input row"),
        (lambda X: X.T, "a row for each row"),
        (lambda X: np.where(X > 3, np.inf, X), r"basis\(X\) contains infinity"),
        ("cubic", "callable or a scikit-learn transformer"),
    ],
)
def test_bad_bases(basis, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ols(*plain(), basis=basis)


@pytest.mark.parametrize("n", [100, 50_000])
def test_diagnostic_pictures(n):
    x, y = plain(n, 1)
    fit, axes = ols(x, y, basis=PolynomialFeatures()), Figure().subplots(3)
    curve = plot.fitted_curve(fit, x, y, ax=axes[0]).lines[0]
    assert_allclose(curve.get_ydata(), fit.predict(curve.get_xdata()))
    assert abs(plot.residuals(fit, x, y, ax=axes[1]).lines[1].get_ydata()).max() < 0.5
    drawn = plot.normal_quantiles(fit, x, y, ax=axes[2]).lines[0].get_ydata()
    assert len(drawn) <= 3000
    assert_allclose(drawn[[0, -1]], np.sort(y - fit.predict(x))[[0, -1]])


@pytest.mark.parametrize("n", [40, 400_000])
@pytest.mark.parametrize(
    "column",
    [
        lambda x: np.arange(len(x)),
        lambda x: np.arange(len(x)) % 7 == 0,
        lambda x: 1.6e9 + np.arange(len(x)) / 1000,
        lambda x: np.cumsum(x),
        lambda x: np.r_[0, np.diff(x)],
        lambda x: x - x.mean(),
        lambda x: np.full(len(x), len(x)),
    ],
)
def test_a_basis_that_looks_beyond_its_row_is_refused_at_any_size(column, n):
    x = np.sin(np.arange(n))
    with pytest.raises(ValueError, match="depend only on its own input row"):
        ols(x, x, basis=lambda x: np.c_[x, column(x)])


@pytest.mark.parametrize("start", [1000, 350_000])
def test_a_dummy_for_later_rows_is_refused(start):
    x = np.sin(np.arange(400_000))
    with pytest.raises(ValueError, match="pass a row's number as a column"):
        ols(x, x, basis=lambda x: np.c_[x, np.arange(len(x)) >= start])


@pytest.mark.parametrize("seed", range(8))
def test_a_basis_that_rounds_in_float32_is_accepted(seed):
    rng = np.random.default_rng(seed)
    X, layer = rng.normal(100, 1, size=(500, 3)), rng.normal(size=(3, 30)).astype("f4")
    assert ols(X, X[:, 0], basis=lambda x: np.tanh(x.astype("f4") @ layer).astype(float)).nobs == 500
