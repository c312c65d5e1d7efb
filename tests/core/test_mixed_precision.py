"""Float32 moments, and refinement in plain float64, against exact arithmetic."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from support.exact import assert_exact, exact
from support.extended import extended
from support.optimality import kkt_violation
from support.problems import conditioned, dummies, plain

from fastlinreg import LinearRegression, Ridge, lasso, lstsq, ols, reference, ridge

KINDS = ["normal", "dummies", "repeated values", "sorted", "heavy tails", "correlated", "large means", "mixed units"]


def problem(kind, n, p, noise=0.3):
    """Only the first kind rounds at random."""
    rng = np.random.default_rng(n + p)
    X = rng.normal(size=(n, p))
    X = {
        "dummies": lambda: 0.1 * (X > 0.5),
        "repeated values": lambda: rng.choice([0.1, 0.7, 1.3], (n, p)),
        "sorted": lambda: np.round(X[np.argsort(X[:, 0])], 1),
        "heavy tails": lambda: rng.standard_t(1.5, (n, p)),
        "correlated": lambda: X + 2 * rng.normal(size=(n, 1)),
        "large means": lambda: X + 1e3,
        "mixed units": lambda: X * np.geomspace(0.1, 10, p),
    }.get(kind, lambda: X + 1)()
    signal = X @ (rng.normal(size=p) / X.std(axis=0).clip(0.01))
    return X, signal + 3 + noise * signal.std() * rng.normal(size=n)


@pytest.mark.parametrize("noise", [0.3, 1e-3])
@pytest.mark.parametrize("kind", KINDS)
def test_float32_input(kind, noise):
    """The float64 route, which other tests hold to 250 digits, is exact enough to judge 1e-5."""
    X, y = (part.astype("f4") for part in problem(kind, 20_000, 48, noise))
    fit, want = ols(X, y), ols(X.astype(float), y)
    assert "float32" not in want.method and ("float32" in fit.method or noise < 0.3 or kind == "heavy tails")
    for name in ("coef", "intercept", "rss", "stderr", "intercept_stderr", "rsquared"):
        assert_allclose(getattr(fit, name), getattr(want, name), atol=1e-5 * np.abs(getattr(want, name)).max(), rtol=0)


@pytest.fixture(scope="module", params=KINDS[1:4] + KINDS[6:7])
def wide_enough(request):
    X, y = problem(request.param, 900, 330)
    return X, y, extended(X, y, 2.0)


def test_float64_ridge_refines_a_float32_factor(wide_enough):
    X, y, want = wide_enough
    for order in "CF":
        fit = ridge(np.asarray(X, order=order), y, 2.0)
        assert fit.method == "cholesky-float32+refinement"
        assert_exact(fit, want)


@pytest.mark.parametrize("kind", KINDS)
def test_a_float32_factor_of_the_dual_form(kind):
    X, y = problem(kind, 340, 700)
    fit, want = ridge(X, y, 2.0), Ridge(2.0).partial_fit(X, y).fit_  # a tally is kept in double-double
    assert fit.method.startswith("dual") and ("float32" in fit.method or kind == "heavy tails")
    assert_allclose(fit.coef, want.coef, atol=2e-12 * np.abs(want.coef).max(), rtol=0)
    assert_allclose([fit.intercept, fit.rss], [want.intercept, want.rss], rtol=4e-12)
    X, y = X.astype("f4"), y.astype("f4")
    fit, want = ridge(X, y, 2.0), ridge(X.astype(float), y, 2.0)
    assert_allclose(fit.coef, want.coef, atol=1e-5 * np.abs(want.coef).max(), rtol=0)


@pytest.mark.parametrize("hard", ["collinear", "dummies", "huge", "tiny"])
def test_float32_moments_that_fall_short_are_summed_again(hard):
    X, y = plain(20_000, 48)
    X = {
        "collinear": lambda: conditioned(20_000, 48, 1e3),
        "dummies": lambda: np.c_[X, dummies(20_000, 3)],
        "huge": lambda: X * 1e20,
        "tiny": lambda: X * 1e-20,
    }[hard]().astype("f4")
    fit, want = ols(X, y), ols(X.astype(float), y)
    assert "float32" not in fit.method and fit.rank == want.rank
    assert_allclose(fit.coef, want.coef, atol=1e-7 * np.abs(want.coef).max())


def test_a_constant_is_found_without_an_intercept():
    X, y = plain(20_000, 48)
    for extra, constant in ((np.ones(20_000), True), (dummies(20_000, 3), True), (np.cos(np.arange(20_000)), False)):
        fit = ols(np.c_[X - X.mean(axis=0), extra].astype("f4"), y, fit_intercept=False)
        assert fit.has_constant == constant


def test_what_needs_an_exact_factor_keeps_float64_moments():
    X, y = (part.astype("f4") for part in plain(20_000, 48))
    assert "float32" in LinearRegression().fit(X, y).fit_.method
    assert "float32" not in ols(X, y, cov_type="HC3").method + Ridge().fit(X.astype(float), y).fit_.method
    assert_allclose(lstsq(X, y)[3], np.linalg.svd(X.astype(float), compute_uv=False), rtol=1e-5)


@pytest.mark.parametrize("form", ["C", "F", "weights", "no intercept"])
@pytest.mark.parametrize("noise", [1e-2, 1e-3, 1e-6])
@pytest.mark.parametrize("kind", KINDS[:3])
def test_nearly_exact_fits(kind, noise, form):
    X, y = problem(kind, 700, 6, noise)
    weights, centered = np.arange(700) % 4 if form == "weights" else None, form != "no intercept"
    fit = ols(np.asfortranarray(X) if form == "F" else X, y, sample_weight=weights, fit_intercept=centered)
    assert_exact(fit, exact(X, y, weights, fit_intercept=centered))


@pytest.mark.parametrize("form", ["plain", "weights", "dense column", "no intercept", "least squares"])
def test_few_sparse_rows_are_not_filled_in(form, monkeypatch):
    rng = np.random.default_rng(0)
    X, y = sparse.random(60, 900, 0.01, random_state=0).toarray(), rng.normal(size=60)
    X[:, 0] = 30 + rng.normal(size=60) if form == "dense column" else X[:, 0]
    options = {
        "sample_weight": np.arange(60) % 4 if form == "weights" else None,
        "fit_intercept": form != "no intercept",
    }
    alpha = 0.0 if form == "least squares" else 0.5
    monkeypatch.setattr("fastlinreg._data.sparse.SparseMatrix.read", None)
    fit = ridge(sparse.csr_array(X), y, alpha, **options)
    assert fit.method.startswith("dual-cholesky")
    want = exact(X, y, options["sample_weight"], alpha, options["fit_intercept"])
    assert_exact(fit, want if alpha else want._replace(rss=0.0))


def test_sparse_rows_with_gaps_are_omitted():
    X, y = sparse.random(60, 900, 0.01, random_state=0).toarray(), plain(60)[1]
    X[0], X[[1, 30, 59], [0, 899, 5]] = 0, np.nan
    kept = ~np.isnan(X).any(axis=1)
    assert_exact(ridge(sparse.csc_array(X), y, nan_policy="omit"), exact(X[kept], y[kept], alpha=1.0))
    with pytest.raises(ValueError, match="NaN at row 1, column 0"):
        ridge(sparse.csr_array(X), y)


def test_float32_targets_with_their_own_gaps():
    X, y = (part.astype("f4") for part in plain(20_000, 48, targets=5))
    y[np.arange(5), np.arange(5)] = np.nan
    want = ols(np.delete(X, 3, axis=0).astype(float), np.delete(y[:, 3], 3)).coef
    assert_allclose(ols(X, y, nan_policy="omit").coef[3], want, atol=1e-5 * np.abs(want).max())


REFINED = "gram-descent-float32+refinement"


def greatest_alpha(X, y):
    return np.abs((X - X.mean(axis=0)).T @ (y - y.mean())).max() / len(y)


@pytest.mark.parametrize("kind", KINDS)
def test_the_lasso_refines_float32_moments(kind):
    X, y = problem(kind, 15_000, 110)
    alpha = greatest_alpha(X, y) / 50
    fit, loose = lasso(X, y, alpha, tol=1e-10), lasso(X, y, alpha)
    assert fit.method == loose.method == REFINED
    assert kkt_violation(X, y, fit.coef, fit.intercept, alpha) < 1e-11
    assert reference.duality_gap(X, y, loose.coef, alpha) <= 1.01 * loose.dual_gap + 1e-13 * y.var()


def test_the_refined_lasso_agrees_with_its_twin():
    X, y = problem("repeated values", 15_000, 110)
    want = reference.refined_lasso(X, y, 0.1)
    assert_allclose(lasso(X, y, 0.1, tol=0).coef, want, rtol=0, atol=1e-11)
    assert np.abs(reference.refined_lasso(X, y, 0.1, rounds=1) - want).max() > 1e-9


@pytest.mark.parametrize(
    "options",
    [
        {"l1_ratio": 0.3, "positive": True},
        {"fit_intercept": False, "standardize": True},
        {"sample_weight": np.arange(15_000) % 4, "penalty_factor": np.arange(110) % 5},
    ],
)
def test_the_refined_lasso_with_options(options):
    X, y = problem("normal", 15_000, 110)
    fit = lasso(X, y, 0.05, tol=1e-10, **options)
    assert fit.method == REFINED and kkt_violation(X, y, fit.coef, fit.intercept, 0.05, **options) < 1e-11


@pytest.mark.parametrize("trouble", ["a small difference", "out of range", "huge means", "equal columns"])
def test_the_lasso_is_right_where_float32_is_not_enough(trouble):
    X, y = problem("normal", 15_000, 110)
    if trouble == "a small difference":
        X[:, 0] *= 1e6
        X[:, 1] += X[:, 0]
    elif trouble == "equal columns":
        X[:, 1:4] = X[:, :1]
    else:
        X = X * 1e30 if trouble == "out of range" else X + 1e8
    alpha = 0.05 * X[:, -1].std()
    fit = lasso(X, y, alpha, tol=1e-10)
    assert (fit.method == REFINED) == (trouble in ("huge means", "equal columns"))
    assert kkt_violation(X, y, fit.coef, fit.intercept, alpha) < 1e-9
