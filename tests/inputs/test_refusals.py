"""Bad input gets an error that names the cause, and nan_policy="omit" leaves rows out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from support.problems import plain

from fastlinreg import ols, ridge

X, y = plain(20, 3)
SHAPES = [(30, 3), (150_000, 20), (30, 90)]  # one call, the thread pool, the dual form


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("bad", "word"), [(np.nan, "NaN"), (np.inf, "infinity"), (-np.inf, "infinity")])
@pytest.mark.parametrize("where", ["X", "y", "sample_weight"])
def test_a_bad_value_is_located(where, bad, word, shape):
    data = dict(zip("Xy", plain(*shape), strict=True), sample_weight=np.ones(shape[0]))
    row = shape[0] - 2
    data[where][(row, 2) if where == "X" else row] = bad
    place = f"row {row}, column 2" if where == "X" else f"row {row}"
    with pytest.raises(ValueError, match=rf"Input {where} contains {word} at {place}\."):
        ols(**data)
    if word == "infinity":
        with pytest.raises(ValueError, match=word):
            ridge(**data, nan_policy="omit")


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(300, 60), (30, 90)])
def test_bad_weights_and_nan_under_a_zero_weight(shape, container):
    X, y = plain(*shape)
    X[abs(X) < 3] = 0
    weights = np.ones(len(X))
    with pytest.raises(ValueError, match="all zero"):
        ols(container(X), y, sample_weight=0 * weights)
    weights[5] = -1e-3
    with pytest.raises(ValueError, match=r"-0\.001 at row 5\. Weights must be zero or more"):
        ols(container(X), y, sample_weight=weights)
    weights[5], X[5, 1] = 0, np.nan
    with pytest.raises(ValueError, match="NaN at row 5, column 1"):
        ols(container(X), y, sample_weight=weights)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"y": y[1:]}, ValueError, "X has 20 rows, and y has 19"),
        ({"sample_weight": np.ones(3)}, ValueError, "sample_weight has 3"),
        ({"sample_weight": np.ones((20, 1))}, ValueError, "must be 1D"),
        ({"X": X[:0], "y": y[:0]}, ValueError, "X has no rows"),
        ({"y": np.empty((20, 0))}, ValueError, "y has no columns"),
        ({"y": None}, ValueError, "y must be an array"),
        ({"X": [[1, 2], [3]]}, ValueError, "not a rectangular table"),
        ({"X": X.astype(str)}, TypeError, "X holds text"),
        ({"X": np.array([[1, "2.5"]] * 20, object)}, TypeError, "Column 1 of X holds text"),
        ({"X": np.array([[1, {}]] * 20, object)}, TypeError, "not a float64 number"),
        ({"y": np.arange(20).astype("datetime64[D]")}, TypeError, "y holds datetime64"),
        ({"X": X + 1j}, ValueError, "Complex"),
        ({"y": np.ma.masked_array(y, np.arange(20) == 4)}, ValueError, 'masked value at row 4.*nan_policy="omit"'),
        ({"alpha": -1.0}, ValueError, "not negative"),
        ({"alpha": np.nan}, ValueError, "finite"),
        ({"alpha": np.inf}, ValueError, "finite"),
        ({"alpha": "1"}, TypeError, "alpha must be a number"),
        ({"alpha": [1.0, 2.0]}, ValueError, "2 != 1"),
        ({"fit_intercept": "no"}, TypeError, "fit_intercept must be True or False"),
        ({"nan_policy": None}, ValueError, "nan_policy must be 'raise' or 'omit'"),
        ({"solver": "fast"}, ValueError, "solver must be"),
        ({"y": y * np.nan, "nan_policy": "omit"}, ValueError, "No rows are left"),
        ({"X": X * 1e-300, "y": y * 1e300, "alpha": 0}, ValueError, "out of float64's range"),
        ({"X": X * 1e300, "y": y * 1e-300, "alpha": 0}, ValueError, "out of float64's range"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        ridge(**{"X": X, "y": y, **arguments})


@pytest.mark.parametrize("shape", [(10**7, 10**6), (10**6, 10**7)])
def test_a_problem_too_large_is_refused_at_once(shape):
    with pytest.raises(MemoryError, match=rf"{shape[0]:,} rows x {shape[1]:,} columns needs about 40,000\.0 GB"):
        ols(np.broadcast_to(1.0, shape), np.broadcast_to(1.0, shape[0]))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("form", ["nan", "mask", "sparse", "collinear"])
def test_omit_equals_dropping_the_rows(form, shape):
    X, y = plain(*shape, targets=2, noise=1e-7)
    if form == "sparse":
        X[abs(X) < 3] = 0
    elif form == "collinear":
        X[:, 1] = X[:, 0] + 1e-6 * X[:, 1]
    weights, kept = np.linspace(1, 2, len(X)), ~np.isin(np.arange(len(X)), [0, 9, 29])
    want = ols(X[kept], y[kept], sample_weight=weights[kept])
    X[0, 1] = y[9] = weights[29] = np.nan
    if form == "mask":
        X, y, weights = (np.ma.masked_array(np.nan_to_num(a, nan=-9999), np.isnan(a)) for a in (X, y, weights))
    fit = ols(sparse.csr_array(X) if form == "sparse" else X, y, sample_weight=weights, nan_policy="omit")
    assert fit.nobs == want.nobs == kept.sum()
    assert_allclose(fit.coef, want.coef, atol=1e-11 * abs(want.coef).max())
    assert_allclose(fit.rss, want.rss, rtol=1e-11)


def test_a_mask_that_hides_nothing_is_accepted():
    assert_allclose(ols(np.ma.masked_array(X, False), y).coef, ols(X, y).coef)
