"""Frames and sparse matrices give the answer of the same numbers in an array."""

import datetime
import decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from support.exact import assert_exact, exact
from support.problems import dummies, plain

from fastlinreg import LinearRegression, ols, ridge


def mixed_columns(n, repeats):
    rng = np.random.default_rng(0)
    columns = {}
    for k in range(repeats):
        columns |= {
            f"float{k}": rng.normal(size=n),
            f"single{k}": rng.normal(size=n).astype(np.float32),
            f"long{k}": rng.integers(-99, 99, n),
            f"short{k}": rng.integers(99, size=n, dtype=np.uint16),
            f"flag{k}": rng.random(n) < 0.4,
        }
    return columns


def in_two_chunks(table):
    return pa.concat_tables([table[:7], table[7:]])


FRAMES = {
    "pandas": pd.DataFrame,
    "pandas, one dtype": lambda columns: pd.DataFrame(columns).astype(float).copy(),
    "pandas, object": lambda columns: pd.DataFrame(columns).astype(object),
    "pandas, nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "pandas, arrow": lambda columns: in_two_chunks(pa.table(columns)).to_pandas(types_mapper=pd.ArrowDtype),
    "pandas, sparse": lambda columns: pd.DataFrame(columns).astype(pd.SparseDtype(float, 0.0)),
    "polars": pl.DataFrame,
    "polars, chunked": lambda columns: pl.from_arrow(in_two_chunks(pa.table(columns)), rechunk=False),
    "pyarrow": pa.table,
    "pyarrow, batch": pa.record_batch,
    "pyarrow, chunked": lambda columns: in_two_chunks(pa.table(columns)),
}


@pytest.mark.parametrize(("n", "repeats"), [(40, 1), (120_000, 1), (20, 15)])
@pytest.mark.parametrize("kind", FRAMES)
def test_frames(kind, n, repeats):
    columns = mixed_columns(n, repeats)
    frame, X, y = FRAMES[kind](columns), np.column_stack(list(columns.values())), plain(n)[1]
    fit, want = ols(frame, y), ols(X, y)
    assert fit.feature_names == tuple(columns)
    assert_allclose(fit.coef, want.coef, atol=1e-13, strict=True)
    assert_allclose(fit.predict(frame), want.predict(X), atol=1e-11)
    assert_allclose(ols(X[:, :2], frame).coef, ols(X[:, :2], X).coef, atol=1e-11)


@pytest.mark.parametrize(
    "column",
    [
        list,
        pd.Series,
        lambda a: pd.Series(a, dtype="Float64"),
        pl.Series,
        pa.array,
        lambda a: pa.chunked_array([a[:3], a[3:]]),
    ],
)
def test_single_columns(column):
    x, y, weights = np.random.default_rng(0).random((3, 30))
    fit = ols(column(x), column(y), sample_weight=column(weights))
    assert_allclose(fit.coef, ols(x, y, sample_weight=weights).coef, rtol=1e-14, strict=True)


def frames_of(values):
    table = pa.table({"fine": [1.0, 2.0, 4.0, 3.0, 9.0], "odd": values})
    yield from (table, pl.from_arrow(table), table.to_pandas(), table.to_pandas(types_mapper=pd.ArrowDtype))
    yield table.to_pandas().convert_dtypes()


@pytest.mark.parametrize("values", [[1, 5, None, 2, 0], [1.0, 5, None, 2, 0], [True, False, None, True, False]])
def test_missing_values(values):
    y = np.array([1.0, 3, 2, 8, 4])
    want = ols([[1, values[0]], [2, values[1]], [3, values[3]], [9, values[4]]], y[[0, 1, 3, 4]])
    for frame in frames_of(values):
        with pytest.raises(ValueError, match="NaN at row 2, column 'odd'"):
            ols(frame, y)
        assert_allclose(ols(frame, y, nan_policy="omit").coef, want.coef)


def test_decimals():
    for frame in frames_of([decimal.Decimal(text) for text in ("1.5", "2.25", "0", "7", "3")]):
        assert_allclose(ols(frame, [4, 6.5, 4, 17, 15]).coef, [1, 2])


@pytest.mark.parametrize(
    "values",
    [
        list("12345"),
        pa.array([1, 2, 1, 2, 1]).cast(pa.string()).dictionary_encode(),
        [datetime.datetime(2020, 1, day) for day in range(1, 6)],
        [datetime.date(2020, 1, day) for day in range(1, 6)],
        [datetime.timedelta(day) for day in range(5)],
    ],
)
def test_text_categories_and_dates_are_named(values):
    for frame in frames_of(values):
        with pytest.raises(TypeError, match="Column 'odd' of X"):
            LinearRegression().fit(frame, np.arange(5))


def test_each_column_keeps_its_own_precision():
    x, y = plain(200, 1)
    frame = pd.DataFrame({"celsius": x[:, 0], "kelvin": (x[:, 0] + 273.15).astype(np.float32)})
    assert (ols(frame, y).rank, ols(frame.astype(float), y).rank) == (1, 2)


def sparse_problem(n, p, density):
    rng = np.random.default_rng(0)
    return rng.integers(1, 9, (n, p)) * (rng.random((n, p)) < density), rng.normal(size=n)


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
@pytest.mark.parametrize("problem", [(600, 50, 0.03), (60, 5, 0.7), (25, 90, 0.2)])
@pytest.mark.parametrize("form", ["csr", "csc", "coo", "bsr", "lil", "dok", "dia"])
@pytest.mark.parametrize("family", ["array", "matrix"])
def test_sparse_formats(family, form, problem):
    X, y = sparse_problem(*problem)
    matrix, weights = getattr(sparse, f"{form}_{family}")(X), np.arange(len(X)) % 4
    for solve in (ols, ridge):
        fit, want = solve(matrix, y, sample_weight=weights), solve(X, y, sample_weight=weights)
        assert_allclose(fit.coef, want.coef, atol=1e-12)
        assert_allclose(fit.predict(matrix), want.predict(X), atol=1e-11, strict=True)


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_array, sparse.coo_array])
def test_repeated_entries_add_up_and_stay_where_they_are(kind):
    X, y = sparse_problem(600, 50, 0.03)
    single = kind(X)
    data = np.repeat(single.data * 15, 4).astype(np.int8)  # the sums overflow int8
    if kind is sparse.coo_array:
        matrix = kind((data, tuple(np.repeat(axis, 4).astype(np.int64) for axis in single.coords)), shape=X.shape)
    else:
        matrix = kind(
            (data, np.repeat(single.indices, 4).astype(np.int64), 4 * single.indptr.astype(np.int64)), X.shape
        )
    assert_allclose(ols(matrix, y).coef, ols(60 * X, y).coef, atol=1e-14)
    assert_array_equal(matrix.data, np.repeat(single.data * 15, 4))


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize(("part", "value"), [("indices", 10**6), ("indices", -1), ("indptr", 10**6)])
def test_broken_sparse_structure(kind, part, value):
    X, y = sparse_problem(600, 50, 0.03)
    matrix = kind(X)
    getattr(matrix, part)[3] = value
    with pytest.raises(ValueError, match="X is not a valid sparse matrix"):
        ols(matrix, y)


@pytest.mark.parametrize("unit", [1, 1e-200, 1e200])
@pytest.mark.parametrize("gap", [1, 1e-7])
def test_sparse_dummies_beside_large_means(gap, unit):
    numbers, y = plain(300, 2)
    X = np.c_[dummies(300, 40), numbers[:, 0] + 6e4, numbers[:, 0] + gap * numbers[:, 1]]
    fit, want = ols(sparse.csr_array(X * unit), y), ols(X * unit, y)
    assert_allclose(fit.coef, want.coef, atol=1e-12 * abs(want.coef).max())
    if unit == 1:
        assert_exact(fit, exact(X, y))


def test_an_empty_sparse_matrix():
    fit = ols(sparse.csr_array((500, 60)), np.arange(500.0))
    assert (fit.rank, fit.intercept) == (0, 249.5)


@pytest.mark.parametrize("kind", ["pandas", "polars", "pyarrow", "pyarrow, batch"])
def test_estimators_refuse_reordered_columns(kind):
    columns = mixed_columns(30, 1)
    model = LinearRegression().fit(FRAMES[kind](columns), np.arange(30))
    with pytest.raises(ValueError, match="must be in the same order"):
        model.predict(FRAMES[kind](dict(reversed(columns.items()))))


@pytest.mark.parametrize("kind", ["pandas", "polars", "pyarrow"])
def test_float32_beside_dummies_gives_float32(kind):
    columns = mixed_columns(30, 1)
    frame = FRAMES[kind]({name: columns[name] for name in ("single0", "flag0", "short0")})
    assert ols(frame, np.arange(30)).coef.dtype == np.float32


def test_missing_values_and_categories_in_odd_places():
    X, y = plain(20, 2)
    assert ols(X, pd.Series([pd.NA, *y[1:]]), nan_policy="omit").nobs == 19
    with pytest.raises(ValueError, match="masked value"):
        ols(list(np.ma.masked_equal(X, X[3, 1])), y)
    with pytest.raises(TypeError, match="y holds category"):
        ols(X, pd.Categorical([1, 2] * 10))


def test_repeated_true_entries_are_true():
    matrix = sparse.coo_array((np.ones(4, bool), ([0, 0, 1, 2], [0, 0, 0, 0])), shape=(4, 1))
    assert_allclose(ols(matrix, [1, 1, 1, 0]).coef, 1)
