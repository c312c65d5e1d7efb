"""`ols`, `ridge` and `lstsq` on stacks."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.exact import exact
from support.many import KINDS, assert_fits_rows, options_for, table

from fastlinreg import StackedFit, lstsq, ols, reference, ridge


def stack(count=21, n=15, p=3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.integers(-40, 40, size=(count, n, p)).astype(float)
    return X, X.sum(axis=-1) + rng.integers(-9, 9, size=(count, n))


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("kind", KINDS)
def test_each_slice_equals_ols(kind, seed):
    rng = np.random.default_rng([seed, KINDS.index(kind)])
    count, n = int(rng.integers(1, 20)), int(rng.choice([2, 17, 40, 41, 900]))
    X, y = table(kind, count * n, rng, targets=[None, None, 2][seed % 3])
    options = options_for(X, y, rng)
    given = {"alpha": 0.0} | options
    if "sample_weight" in given:
        given["sample_weight"] = given["sample_weight"].reshape(count, n)
    fit = ridge(X.reshape(count, n, -1), y.reshape(count, n, *y.shape[1:]), **given)
    for k in range(count):
        assert_fits_rows(fit, k, X, y, slice(k * n, (k + 1) * n), **options)


def test_lanes_are_exact_and_match_their_twin():
    X, y = stack()
    fit = ols(X, y, statistics=True)
    assert isinstance(fit, StackedFit)
    assert_allclose(fit.coef, reference.stacked_ols(X, y)[0], rtol=1e-12)
    for k in (0, 20):
        want = exact(X[k], y[k])
        assert_allclose(np.r_[fit.coef[k], fit.intercept[k], fit.rss[k]], np.r_[want.coef, want[1:3]], rtol=2e-12)
        alone = ols(X[k], y[k])
        assert_allclose(fit.pvalues[k], alone.pvalues, rtol=1e-8)
        assert_allclose(fit.conf_int(0.1)[k], alone.conf_int(0.1))
        assert_allclose(fit.intercept_conf_int()[k], alone.intercept_conf_int())
        assert_allclose(fit.intercept_pvalue[k], alone.intercept_pvalue)


def test_a_singular_problem_gets_the_least_norm_and_the_rest_are_untouched():
    X, y = stack()
    before = ols(X, y)
    X[5, :, 2], X[9] = 3 * X[5, :, 0], 0
    after, others = ols(X, y), np.r_[0:5, 6:9, 10:21]
    assert_array_equal(after.coef[others], before.coef[others])
    assert_allclose(after.coef[5], exact(X[5], y[5]).coef, rtol=1e-12)
    assert after.rank[[4, 5, 9]].tolist() == [3, 2, 0]


LAYOUTS = {
    "fortran": np.asfortranarray,
    "by columns": lambda a: np.ascontiguousarray(a.swapaxes(1, -1)).swapaxes(1, -1),
    "reversed": lambda a: np.flip(np.flip(a).copy()),
    "gaps": lambda a: np.repeat(a, 2, axis=1)[:, ::2],
    "int32": lambda a: a.astype("i4"),
    "int16": lambda a: a.astype("i2"),
    "swapped": lambda a: a.astype(">f8"),
    "masked": np.ma.array,
    "list": lambda a: a.tolist(),
    "list of arrays": list,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_gives_the_same_bits(layout):
    X, y = stack()
    weights, arrange = np.abs(y), LAYOUTS[layout]
    got = ols(arrange(X), arrange(y), sample_weight=arrange(weights))
    assert_allclose(got.coef, ols(X, y, sample_weight=weights).coef, rtol=1e-14)


def test_leading_axes_shared_weights_and_overlapping_windows():
    X, y = stack(24)
    weights = np.arange(15.0)
    fit = ols(X.reshape(2, 3, 4, 15, 3), y.reshape(2, 3, 4, 15), sample_weight=weights)
    assert fit.coef.shape == (2, 3, 4, 3) and fit.intercept.shape == fit.nobs.shape == (2, 3, 4)
    assert_allclose(fit.coef[1, 2, 3], ols(X[-1], y[-1], sample_weight=weights).coef)
    windows = np.lib.stride_tricks.sliding_window_view(X.reshape(-1, 3), (10, 3))[:, 0]
    assert_allclose(ols(windows, windows @ [1, 2, 3]).coef, np.tile([1, 2, 3], (351, 1)))
    assert ols(X[:0], y[:0]).coef.shape == (0, 3)


@pytest.mark.parametrize(("n", "p"), [(5, 80), (3, 7), (60, 30), (4000, 300)])
def test_wide_and_large_problems_and_a_penalty_for_each_target(n, p):
    rng = np.random.default_rng(n)
    X, y = rng.normal(size=(2 * n, p)), rng.normal(size=(2 * n, 2))
    for alpha in (0.0, np.array([2.0, 0.5])):
        fit = ridge(X.reshape(2, n, p), y.reshape(2, n, 2), alpha, statistics=True)
        assert_fits_rows(fit, 1, X, y, slice(n, None), alpha=alpha, statistics=True)
        assert_allclose(fit.rsquared, fit.score(X.reshape(2, n, p), y.reshape(2, n, 2)))


def test_predict_and_score_each_problem():
    X, y = stack()
    fit, alone, weights = ols(X, y), ols(X[7], y[7]), np.abs(y)
    assert_allclose(fit.predict(X)[7], alone.predict(X[7]))
    assert_allclose(fit.predict(X[0])[7], alone.predict(X[0]))
    assert_allclose(fit.mse(X, y, weights)[7], alone.mse(X[7], y[7], weights[7]))
    assert_allclose(fit.score(X, y, weights)[7], alone.score(X[7], y[7], weights[7]))
    assert ols(X.astype("f4"), y).predict(X.astype("f4")).dtype == np.float32


def test_a_wide_problem_passes_through_a_very_light_row():
    X, y, weights = np.random.default_rng(0).normal(size=(3, 4)), np.arange(3.0), np.array([1, 1, 1e-34])
    for fit in (ols(X[None], y[None], sample_weight=weights), ols(X, y, sample_weight=weights)):
        assert_allclose(fit.coef.ravel(), exact(X, y, weights).coef, rtol=1e-10)


def test_one_problem_out_of_float32_range_keeps_all_in_float64():
    X, y = stack(2)
    X[1], y[1] = X[1] * 1e30, y[1] * 1e-30
    X, y = X.astype("f4"), y.astype("f4")
    assert_allclose(ols(X, y).coef, ols(X.astype(float), y).coef, rtol=1e-12, strict=True)


def test_lstsq_matches_numpy_for_each_problem():
    X, y = stack(6)
    X[2, :, 0], X[4, :, 1] = X[2, :, 1], X[4, :, 1] * 1e-4
    for b, rcond in [(y, None), (np.stack([y, y**2], axis=-1), None), (y, 1e-2)]:
        x, residuals, rank, s = lstsq(X, b, rcond)
        for k in range(6):
            want = np.linalg.lstsq(X[k], b[k], rcond)
            assert rank[k] == want[2]
            assert_allclose(x[k], want[0], rtol=1e-9, atol=1e-12)
            assert_allclose(residuals[k], want[1] if want[1].size else np.nan)
            assert_allclose(s[k], want[3], atol=1e-12)


def test_refusals_name_the_problem():
    X, y = stack(6)
    with pytest.raises(ValueError, match=r"y must have shape \(6, 15\)"):
        ols(X, y[0])
    with pytest.raises(ValueError, match="sample_weight must be a number"):
        ols(X, y, sample_weight=np.ones(6))
    with pytest.raises(ValueError, match="all zero"):
        ols(X, y, sample_weight=0)
    for keyword in ({"solver": "cg"}, {"cov_type": "HC0"}, {"basis": np.sin}):
        with pytest.raises(ValueError, match="stack"):
            ols(X, y, **keyword)
    with pytest.raises(AttributeError, match="statistics=True"):
        _ = ols(X, y).stderr
    with pytest.raises(AttributeError, match="no penalty"):
        _ = ridge(X, y, statistics=True).stderr
    X[4, 7, 1] = np.nan
    with pytest.raises(ValueError, match=r"problem \[1, 1\] of the stack: Input X contains NaN at row 7, column 1"):
        ols(X.reshape(2, 3, 15, 3), y.reshape(2, 3, 15), sample_weight=np.arange(15) != 7)
    with pytest.raises(np.linalg.LinAlgError, match="NaN"):
        lstsq(X, y)


def test_a_constant_target_has_no_r_squared_on_any_route():
    X = np.random.default_rng(0).normal(size=(2, 5, 90))  # wide, so each problem is solved alone
    assert np.isnan(ridge(X, np.full((2, 5), 3.0), statistics=True).rsquared).all()
