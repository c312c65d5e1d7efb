"""`rolling_ols` with many targets that each have their own gaps."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.exact import exact
from support.many import KINDS, table
from support.problems import plain

from fastlinreg import ols, rolling_ols
from fastlinreg._kernels import kernels

OMIT = {"nan_policy": "omit"}


def with_gaps(Y, rng, share=0.05):
    """Each target is also listed late, or delisted early."""
    rows, spans = np.arange(len(Y))[:, None], np.sort(rng.integers(-len(Y) // 2, 2 * len(Y), (2, Y.shape[1])), axis=0)
    return np.where((rng.random(Y.shape) < share) | (rows < spans[0]) | (rows > spans[1] + len(Y) // 2), np.nan, Y)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", KINDS)
def test_each_target_is_fitted_as_if_alone(kind, seed):
    rng = np.random.default_rng([seed, KINDS.index(kind), 2])
    X, Y = table(kind, 300, rng, targets=11)
    Y, X[rng.integers(300), 0] = with_gaps(Y, rng), np.nan
    alphas = rng.choice([0.0, 0.5, 3.0], 11) * (seed == 1)
    options = {
        "window": [40, None, 25, 30.5][seed],
        "times": np.cumsum(rng.integers(3, size=300)) if seed == 3 else None,
        "halflife": rng.choice([None, 15]),
        "groups": np.where(rng.random(300) < 0.02, np.nan, rng.integers(2, size=300)) if rng.random() < 0.5 else None,
        "sample_weight": rng.uniform(0, 2, 300) if rng.random() < 0.5 else None,
        "min_periods": rng.choice([None, 2]),
        "fit_intercept": bool(rng.random() < 0.8),
    } | {"statistics": True, "residuals": True, **OMIT}
    fit = rolling_ols(X, np.asfortranarray(Y) if seed % 2 else Y, alpha=alphas, **options)
    names = ["coef", "intercept", "nobs", "rank", "identified", "rss", "has_constant", "residuals"]
    for target in range(11):
        want = rolling_ols(X, Y[:, target], alpha=alphas[target], **options)
        for name in names + ["stderr", "df_resid"] * (seed != 1):
            got, floor = getattr(fit, name)[:, target], 1e-9 * (name == "residuals")
            assert_allclose(got, getattr(want, name), 2e-7 if kind == "float32" else 1e-10, floor, err_msg=name)


@pytest.mark.parametrize(("mean", "gaps"), [(0, 0.02), (3, 0.02), (3, 0)])
@pytest.mark.parametrize(("window", "halflife"), [(250, None), (250, 60), (None, 16)])
def test_the_lanes_settle_betas_and_their_small_intercepts(window, halflife, mean, gaps, monkeypatch):
    made, make, rng = [], kernels.Many, np.random.default_rng(0)
    monkeypatch.setattr(kernels, "Many", lambda *args, **kwargs: made.append(make(*args, **kwargs)) or made[-1])
    X = rng.normal(mean, size=(20_000, 3))
    Y = np.where(rng.random((20_000, 20)) < gaps, np.nan, X @ rng.normal(size=(3, 20)) + rng.normal(size=(20_000, 20)))
    fit = rolling_ols(X, Y, window, halflife=halflife, **OMIT)
    assert len(made) == 1 and made[0].decided < Y.size / 500
    for end, target in zip(*np.unravel_index(np.abs(fit.intercept).argsort(axis=None)[:6], Y.shape), strict=True):
        rows = end - np.flatnonzero(~np.isnan(Y[end::-1, target][: window or 1100]))
        want = exact(X[rows], Y[rows, target], 0.5 ** ((end - rows) / (halflife or np.inf)))
        assert abs(fit.intercept[end, target] - want.intercept) < 5 * np.finfo(float).eps * Y[rows, target].std()
        assert_allclose(fit.coef[end, target], want.coef, atol=1e-12 * np.abs(want.coef).max(), rtol=0)


@pytest.mark.parametrize("features", [2, 8])
def test_a_first_window_starts_at_the_first_value(features):
    X, Y = plain(100, features, targets=12)
    Y[:30, 1:6] = Y[31:35, 1:6] = Y[:95, 6:] = np.nan
    fit = rolling_ols(X, Y, 20, **OMIT)
    assert np.isnan(fit.intercept).sum(axis=0).tolist() == [19] + [49] * 5 + [100] * 6
    assert fit.nobs[48:50, 1].tolist() == [0, 16]
    assert_allclose(fit.coef[49, 1], ols(X[30:50], Y[30:50, 1], **OMIT).coef)
    assert np.isnan(rolling_ols(X, Y[:, 1], 20, **OMIT).intercept).sum() == 49
    assert np.isnan(rolling_ols(X, Y[:, 1], 20, min_periods=10, **OMIT).intercept).sum() == 43


def test_each_group_has_its_own_first_value():
    X, y = plain(40, 1)
    y[[0, 2, 4, 8, 7]] = np.nan
    fit = rolling_ols(X, y, 4, groups=np.arange(40) % 2, **OMIT)
    assert np.flatnonzero(np.isnan(fit.intercept)).tolist() == [0, 1, 2, 3, 4, 5, 6, 8, 10]


def test_frames_and_pickles():
    X, Y = plain(60, 2, targets=3)
    Y = pd.DataFrame(with_gaps(Y, np.random.default_rng(3), 0.1), columns=["a", "b", "c"]).astype({"b": "Float32"})
    fit = pickle.loads(pickle.dumps(rolling_ols(X, Y, 10, **OMIT)))
    assert_array_equal(fit.to_frame().xs("b", level="target"), rolling_ols(X, Y.b, 10, **OMIT).to_frame())
    assert_array_equal(fit.predict(X)[:, 2], rolling_ols(X, Y.c, 10, **OMIT).predict(X))


def test_bad_values_are_named():
    X, Y = plain(60, 2, targets=3)
    Y[5, 0], Y[40, 2] = np.nan, np.inf
    with pytest.raises(ValueError, match=r"y .*row 40"):
        rolling_ols(X, Y, 10, **OMIT)
    Y[40, 2] = 0
    with pytest.raises(ValueError, match="ends at row 9, for target 1"):
        rolling_ols(X * 1e-200, Y * [1, 1e200, 1], 10, **OMIT)
