"""lstsq beside NumPy's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.exact import exact
from support.problems import conditioned, dummies, plain

from fastlinreg import lstsq


def assert_like_numpy(a, b, rcond=None, tolerance=1e-10):
    for got, want in zip(lstsq(a, b, rcond), np.linalg.lstsq(a, b, rcond), strict=True):
        assert type(got) is type(want)
        assert_allclose(got, want, atol=tolerance * np.abs(want).max(initial=0), strict=True)


@pytest.mark.parametrize("targets", [None, 1, 3])
@pytest.mark.parametrize("shape", [(1, 1), (30, 4), (5, 5), (4, 9), (20, 90), (100_000, 20)])
@pytest.mark.parametrize("dtypes", ["dd", "ff", "fd", "df", "ll", "Dd", "fF"])
def test_results_shapes_and_dtypes(shape, targets, dtypes):
    a, b = (100 * values for values in plain(*shape, targets=targets))
    assert_like_numpy(a.astype(dtypes[0]), b.astype(dtypes[1]), 1e-12, 1e-6 if dtypes in ("ff", "fF") else 1e-10)


@pytest.mark.parametrize(("m", "n", "k"), [(0, 2, 1), (3, 0, 2), (3, 2, 0), (0, 0, 0)])
def test_empty(m, n, k):
    assert_like_numpy(np.ones((m, n)), np.ones((m, k)))


def test_lists_and_short_rank():
    assert_like_numpy([[1, 2], [3, 4], [5, 7]], [1, 2, 4])
    assert_like_numpy(np.c_[dummies(50, 4), np.ones(50)], plain(50)[1])
    assert_like_numpy(np.zeros((4, 2)), np.ones(4))


@pytest.mark.parametrize("shape", [(60, 6), (7, 80)])
@pytest.mark.parametrize("rcond", [0.5, 3e-3, 3e-5, 1e-9, 0, -1])
def test_an_explicit_rcond_cuts_unscaled_singular_values(shape, rcond):
    a = conditioned(shape[0] + 1, shape[1], 1e5)[1:]
    assert_like_numpy(a, plain(shape[0])[1], rcond, 1e-8)


def test_an_explicit_rcond_overrides_float32_rounding():
    a, b = plain(50, 2)
    a = np.c_[a, a.sum(axis=1)].astype(np.float32)
    assert (lstsq(a, b)[2], lstsq(a, b, 1e-12)[2]) == (2, 3)


def test_unix_seconds_do_not_cost_the_column_of_ones():
    seconds = 1_700_000_000 + 9.0 * np.arange(200)
    a, b = np.c_[seconds, np.ones(200)], plain(200)[1] + seconds / 50
    x, residuals, rank, _ = lstsq(a, b)
    want = exact(a, b, fit_intercept=False)
    assert rank == 2
    assert_allclose([*x, *residuals], [*want.coef, want.rss], rtol=1e-12)


@pytest.mark.parametrize("shape", [(60, 6), (7, 80)])
def test_small_singular_values_are_as_good_as_numpys(shape):
    a = conditioned(shape[0] + 1, shape[1], 1e5)[1:]
    assert_allclose(lstsq(a, a[:, 0])[3], np.linalg.svd(a, compute_uv=False), rtol=1e-10)


@pytest.mark.parametrize(
    ("a", "b", "message"),
    [
        (np.ones(3), np.ones(3), "must be two-dimensional"),
        (np.ones((3, 2)), np.ones(4), "a has 3 rows, and b has 4"),
        (np.ones((3, 2)), np.ones((3, 1, 1)), "b must be an array with one or two axes"),
        (np.ones((3, 2)), [1, np.nan, 1], "b contains NaN at row 1"),
    ],
)
def test_errors_are_numpys_kind(a, b, message):
    with pytest.raises(np.linalg.LinAlgError, match=message):
        lstsq(a, b)


@pytest.mark.parametrize("least", [[], [2e-3, 1e-3, 1e-4], [1e-4] * 3 + [4e-3, 2e-2], [1e-4] * 40, [1e-9]])
def test_singular_values_of_a_large_matrix(least):
    rng = np.random.default_rng(0)
    values = np.sort(np.r_[least, np.linspace(0.1, 1, 160 - len(least))])[::-1]
    left, right = (np.linalg.qr(rng.normal(size=(rows, 160)))[0] for rows in (170, 160))
    assert_allclose(lstsq(left * values @ right, rng.normal(size=170))[3], values, rtol=1e-10, atol=1e-15)
