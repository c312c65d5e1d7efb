"""Two-stage least squares, against its definition in NumPy, exact arithmetic and statsmodels."""

import pickle
from decimal import localcontext

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from statsmodels.sandbox.regression.gmm import IV2SLS
from support.exact import DIGITS, decimals, solve

from fastlinreg import iv, ols, reference


def market(count=600, seed=0):
    """A shock moves both d and y. The true slopes are 1 for x, 2 for d and -1 for e."""
    rng = np.random.default_rng(seed)
    x, z, v, w, shock, *noise = rng.normal(size=(8, count))
    firm, year = rng.integers(25, size=count), rng.integers(12, size=count)
    d, e = z + 0.5 * v + 0.3 * x + shock + noise[0] + firm / 10, w - 0.5 * v + shock + noise[1]
    columns = {"x": x, "z": z, "v": v, "w": w, "d": d, "e": e, "firm": firm, "year": year}
    zone, weight = rng.choice(["east", "north", "west"], count), rng.uniform(0.5, 2, count)
    return pd.DataFrame(columns | {"zone": zone, "weight": weight, "y": 3 + x + 2 * d - e + shock + noise[2]})


def arrays(frame):
    return [frame[names].to_numpy(copy=True) for names in (["x"], "y", ["d", "e"], ["z", "v", "w"])]


def terms(fit):
    return np.r_[fit.intercept, fit.coef]


def test_real_data_agree_with_statsmodels():
    frame = sm.datasets.macrodata.load_pandas().data
    A, given = (sm.add_constant(frame[["tbilrate", *names]]) for names in (["realdpi"], ["realgovt", "realinv"]))
    want, fit = IV2SLS(frame.realcons, A, given).fit(), iv("realcons ~ tbilrate | realdpi ~ realgovt + realinv", frame)
    assert_allclose(fit.to_frame()[["coef", "stderr", "pvalue"]].T, [want.params, want.bse, want.pvalues], rtol=1e-9)
    assert_allclose([fit.rsquared, fit.rss], [want.rsquared, want.ssr], rtol=1e-9)
    assert_allclose(fit.predict(frame[["tbilrate", "realdpi"]]), want.fittedvalues, rtol=1e-9)
    first = sm.OLS(frame.realdpi, given).fit().f_test("realgovt = 0, realinv = 0")
    assert_allclose([*fit.first_stage_fvalue, *fit.first_stage_pvalue], [first.fvalue, first.pvalue], rtol=1e-9)
    assert f"first stage's F: realdpi {first.fvalue:.4g}" in str(fit.summary())
    assert "likelihood" not in str(fit.summary())


@pytest.mark.parametrize("kind", ["nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster", "ways", "HAC", "times"])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("X_names", [["x"], ["x", "zone"]])
def test_each_covariance_is_that_of_the_fitted_values_with_the_true_residuals(kind, fit_intercept, X_names):
    frame = market()
    options = {
        "cluster": {"cov_type": "cluster", "groups": frame.firm},
        "ways": {"cov_type": "cluster", "groups": [frame.index % 60, frame.index // 10]},
        "times": {"cov_type": "HAC", "times": frame.year},
    }.get(kind, {"cov_type": kind}) | {"sample_weight": frame.weight, "fit_intercept": fit_intercept}
    fit = iv(frame[X_names], frame.y, frame[["d", "e"]], frame[["z", "v", "w"]], **options)
    firsts = [ols(given := frame[[*X_names, "z", "v", "w"]], frame[name], **options) for name in "de"]
    fitted = frame[X_names].assign(d=firsts[0].predict(given), e=firsts[1].predict(given))
    second, own = ols(fitted, frame.y, **options), frame[[*X_names, "d", "e"]]
    assert_allclose(terms(fit), terms(second), rtol=1e-10)
    want = ols(fitted, second.predict(fitted) + fit.residuals(own, frame.y), **options)
    assert_allclose(fit.cov_params(with_intercept=True), want.cov_params(with_intercept=True), rtol=1e-8)
    assert_allclose([fit.f_pvalue, *fit.pvalues], [want.f_pvalue, *want.pvalues], rtol=1e-7)
    assert_allclose(fit.first_stage_fvalue, [first.wald_test("z, v, w").statistic for first in firsts], rtol=1e-8)
    assert (fit.term_names, fit.has_constant) == (want.term_names, want.has_constant)


@pytest.mark.parametrize(
    "container", [np.asarray, np.asfortranarray, pd.DataFrame, sparse.csr_array, np.ndarray.tolist]
)
@pytest.mark.parametrize("count", [20, 70_000])
def test_any_container(container, count):
    X, y, D, Z = arrays(market(count))
    want, covariance = reference.iv(X, y, D, Z)
    for fit in (iv(container(X), y, container(D), container(Z)), iv(container(X), y, D, pl.DataFrame(Z))):
        assert_allclose(terms(fit), want, rtol=1e-10)
        assert_allclose(fit.cov_params(with_intercept=True), covariance, rtol=1e-9)
        assert_allclose(fit.predict(np.c_[X, D][:5]), want[0] + np.c_[X, D][:5] @ want[1:], rtol=1e-9)


@pytest.mark.parametrize(("shift", "unit", "closeness"), [(1e9, 1, 1), (0, 1e-200, 1), (0, 1e180, 1), (0, 1, 1e-5)])
def test_against_exact_arithmetic(shift, unit, closeness):
    X, y, D, Z = arrays(market(40))
    X, D, Z = X + shift, D * [unit, 1] + shift, (X + closeness * Z) * [1, unit, 1] + shift
    with localcontext(prec=DIGITS):
        A, W = (decimals(np.c_[np.ones(40), X, own]) for own in (D, Z))
        fitted = W @ solve(W.T @ W, W.T @ A)
        want = solve(fitted.T @ fitted, fitted.T @ decimals(y))[:, 0].astype(float)
    assert_allclose(terms(iv(X, y, D, Z)), want, rtol=1e-9)


@pytest.mark.parametrize("effects", ["firm", "firm + year"])
@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1"])
def test_absorbed_effects_are_dummies(effects, cov_type):
    frame, options = market(), {"cov_type": cov_type, "sample_weight": "weight"}
    fit = iv(f"y ~ x | {effects} | d + e ~ z + v + w", frame, **options)
    dummies = " + ".join(f"C({name})" for name in effects.split(" + "))
    want = iv(f"y ~ x + {dummies} | d + e ~ z + v + w", frame, **options)
    assert_allclose(fit.to_frame(), want.to_frame().loc[["x", "d", "e"]], rtol=1e-8)
    assert_allclose([fit.rsquared, *fit.first_stage_fvalue], [want.rsquared, *want.first_stage_fvalue], rtol=1e-9)
    stored, new = pickle.loads(pickle.dumps(fit)), frame.drop(columns=["z", "v", "w"])
    assert_allclose(stored.predict(new), want.predict(new), rtol=1e-9)
    assert str(stored.summary()) == str(fit.summary())


@pytest.mark.parametrize("formula", ["y ~ x + zone | d ~ z + v", "y ~ x | firm | d + d:zone ~ z + z:zone"])
def test_dask(formula):
    frame, options = market(), {"cov_type": "cluster", "groups": "firm"}
    fit, want = iv(formula, dd.from_pandas(frame, 4), **options), iv(formula, frame, **options)
    assert_allclose(fit.to_frame(), want.to_frame(), rtol=1e-7)
    assert_allclose(fit.first_stage_fvalue, want.first_stage_fvalue, rtol=1e-8)


def test_formulas():
    frame = market().rename(columns={"z": "a|b~c"})
    fit = iv("y ~ x | d ~ x + `a|b~c` + I((v > 0) | (w > 0)) + zone", frame)
    Z = np.c_[frame["a|b~c"], (frame.v > 0) | (frame.w > 0), frame.zone == "north", frame.zone == "west"]
    assert_allclose(terms(fit), reference.iv(frame.x, frame.y, frame.d, Z)[0], rtol=1e-10)
    assert (fit.term_names, fit.levels) == (("x", "d"), {})
    assert iv("y ~ . | d ~ v", frame[["y", "x", "d", "v", "w"]]).term_names == ("x", "w", "d")
    assert_allclose(iv("y ~ 1 | d ~ v", frame).coef, np.cov(frame.y, frame.v)[0, 1] / np.cov(frame.d, frame.v)[0, 1])


def test_targets_keep_their_own_rows():
    X, y, D, Z = arrays(market())
    Y = np.c_[y, y**2]
    Y[:50, 1] = Z[100, 0] = D[101, 1] = np.nan
    fit = iv(X, Y, D, Z, nan_policy="omit", cov_type="HC1")
    for k, target in enumerate(Y.T):
        kept = np.isfinite(np.c_[target, D, Z]).all(axis=1)
        want = iv(X[kept], target[kept], D[kept], Z[kept], cov_type="HC1")
        for name in ("coef", "stderr", "first_stage_fvalue", "rsquared"):
            assert_allclose(getattr(fit, name)[k], getattr(want, name), rtol=1e-9)
    assert str(fit.summary()).count("Two-stage least squares, target") == 2


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_redundant_columns_change_nothing(dtype):
    X, y, D, Z = (own.astype(dtype) for own in arrays(market()))
    want = iv(X, y, D, Z)
    fit = iv(np.c_[X, 3 * X, np.ones_like(X)], y, D, np.c_[Z, Z[:, 0] + Z[:, 1], X])
    assert_allclose([fit.coef[3:], fit.stderr[3:]], [want.coef[1:], want.stderr[1:]], rtol=1e-5)
    assert_allclose(fit.first_stage_fvalue, want.first_stage_fvalue, rtol=1e-5)
    assert np.isnan(fit.stderr[:3]).all()


def test_columns_that_are_their_own_instruments_give_least_squares():
    X, y, D, _ = arrays(market())
    fit, want = iv(X, y, D, 2 * D + X), ols(np.c_[X, D], y)
    assert_allclose([fit.coef, fit.stderr], [want.coef, want.stderr], rtol=1e-10)
    assert_array_equal(fit.first_stage_fvalue, [np.nan, np.nan])
    assert "A first stage has no F" in str(fit.summary())


def test_weak_instruments_are_noted():
    assert "instruments are weak" in str(iv("y ~ x | d ~ weight", market()).summary())
    assert "weak" not in str(iv("y ~ x | d ~ z", market()).summary())


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x | d + e ~ z", "too few instruments: endog has 2 term"),
        ("y ~ x | zone ~ z", "too few instruments: endog has 2 term"),
        ("y ~ x | d ~ 1", "too few instruments"),
        ("y ~ x | d + e ~ z + I(2 * z + 1)", "too few instruments.* only 1"),
        ("y ~ x | d ~ I(x / 3)", "too few instruments.* only 0"),
        ("y ~ x | firm | d ~ np.sqrt(firm)", "too few instruments.* only 0"),
        ("y ~ x + d | d ~ z", "an endogenous term is also"),
        ("y ~ x | firm", "endog ~ instruments"),
    ],
)
def test_refused_formulas(formula, message):
    with pytest.raises(ValueError, match=message):
        iv(formula, market())


def test_other_refusals():
    X, y, D, Z = arrays(frame := market())
    with pytest.raises(ValueError, match="for no other function"):
        ols("y ~ x | d ~ z", frame)
    with pytest.raises(ValueError, match="X has 600, endog has 599"):
        iv(X, y, D[1:], Z)
    with pytest.raises(ValueError, match="different orders"):
        iv(frame.x, frame.y, frame.d, frame.z[::-1])
    with pytest.raises(TypeError, match="needs endog and instruments"):
        iv(X, y, D)
    with pytest.raises(TypeError, match="influence is for ols"):
        iv(X, y, D, Z).influence(np.c_[X, D], y)
    with pytest.raises(ValueError, match="row 7, column 'z'"):
        iv(frame.x, frame.y, frame.d, frame.z.mask(frame.index == 7))


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1"])
def test_intervals_cover(cov_type):
    rng, covered = np.random.default_rng(0), []
    for z, shock, noise in rng.normal(size=(1500, 3, 400)):
        errors = (shock + noise) * (1 if cov_type == "nonrobust" else np.abs(z))
        covered.append(iv(None, errors, z + shock, z, cov_type=cov_type).pvalues[0] > 0.05)
    assert 0.93 <= np.mean(covered) <= 0.97
