"""Which coefficients a group or a window can identify, and groups that are too small."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.problems import plain

from fastlinreg import grouped_ols, ols, rolling_ols


def identified(X, fit_intercept):
    """A coefficient is identified if its column adds to the others' rank. Constant columns give way to an intercept."""
    rank, design = np.linalg.matrix_rank, np.c_[np.ones(len(X)), X * X.std(axis=0)] if fit_intercept else X
    return [rank(np.delete(design, j, axis=1)) < rank(design) for j in range(design.shape[1])]


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("route", ["stack", "groups", "windows", "decay"])
@pytest.mark.parametrize("seed", range(3))
def test_the_mask_is_that_of_the_ranks(seed, route, fit_intercept):
    rng, size = np.random.default_rng(seed), [4, 8, 200][seed]
    X = (rng.random((30 * size, 5)) < np.array([1, 2, 1.5, 3, 0]) / size) * 1.0
    X[:, 4] = np.where(np.arange(len(X)) < len(X) // 2, 1 - X[:, 3], rng.integers(9, size=len(X)))
    y, options = rng.normal(size=(len(X), 2)), {"fit_intercept": fit_intercept}
    if route == "stack":
        fit, ends = ols(X.reshape(30, size, 5), y.reshape(30, size, 2), **options), slice(None)
    elif route == "groups":
        fit, ends = grouped_ols(X, y, np.arange(len(X)) // size, **options), slice(None)
    else:
        fit = rolling_ols(X, y, size, halflife=size if route == "decay" else None, **options)
        ends = slice(size - 1, None, size)
        assert not fit.identified[0].any() and not fit.intercept_identified[0].any()
    want = [identified(own, fit_intercept) for own in np.split(X, 30)]
    got = np.dstack([fit.intercept_identified, fit.identified])[..., 1 - fit_intercept :]
    assert_array_equal(got[ends, 1], want)
    assert_array_equal(fit.to_frame().notna(), got.reshape(-1, got.shape[-1]))


def test_targets_with_their_own_gaps_have_their_own_masks():
    X, Y = plain(40, 2, targets=2)
    X[:, 1], Y[25, 1] = np.arange(40) % 20 == 5, np.nan
    fit = grouped_ols(X, Y, np.arange(40) // 20, nan_policy="omit")
    assert np.argwhere(~fit.identified).tolist() == [[1, 1, 1]] and fit.intercept_identified.all()


def test_a_column_that_the_effect_explains():
    X, y = plain(60, 2)
    X[:30, 1] = np.arange(30) % 3 / 7
    fit = grouped_ols(X, y, np.arange(60) // 30, absorb=np.arange(60) % 3)
    assert fit.identified.tolist() == [[True, False], [True, True]]


@pytest.mark.parametrize("absorb", [False, True])
@pytest.mark.parametrize("features", [2, 30])
def test_small_groups_get_no_fit(features, absorb):
    X, y = plain(200, features)
    groups, y[0] = np.repeat([0, 1, 2, 3], [50, 50, 97, 3]), np.nan
    effect = {"absorb": np.arange(200) % 2} if absorb else {}
    options = {"nan_policy": "omit", "statistics": True, "residuals": True} | effect
    fit, want = (grouped_ols(X, y, groups, min_periods=least, **options) for least in (50, None))
    assert fit.nobs.tolist() == [49, 50, 97, 3]
    assert np.isnan(np.c_[fit.coef, fit.intercept, fit.stderr, fit.rss][[0, 3]]).all()
    assert_allclose(fit.coef[1:3], want.coef[1:3])
    assert_array_equal(np.isnan(fit.residuals), groups % 3 == 0)
    assert_array_equal(np.isnan(fit.predict(X, groups, **effect)), groups % 3 == 0)
    with pytest.raises(ValueError, match="min_periods"):
        grouped_ols(X, y, groups, min_periods=0, **options)
