"""h5py's datasets and zarr's arrays give what NumPy arrays give, and are never read whole."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import make_scorer, r2_score
from sklearn.model_selection import KFold
from support.entry_points import ENTRIES, coefficients, each_entry
from support.problems import plain

import fastlinreg
from fastlinreg._data.convert import as_matrix


@pytest.fixture(params=["h5py", "zarr"])
def store(request, tmp_path, monkeypatch):
    """Return a function that stores an array. Its `reads` are the sizes of what is read from tables."""
    library, names = pytest.importorskip(request.param), map(str, itertools.count())
    kind = library.Dataset if request.param == "h5py" else library.Array

    def store(values, chunks=None):
        if request.param == "zarr":
            return library.array(values, chunks=chunks or values.shape)
        if not hasattr(store, "file"):
            store.file = library.File(tmp_path / "data.h5", "w")
            request.addfinalizer(store.file.close)
        return store.file.create_dataset(next(names), data=values, chunks=chunks)

    def recording(method):
        def read(self, *arguments, **options):
            values = method(self, *arguments, **options)
            store.reads += [values.size] * (values.ndim == 2)
            return values

        return read

    store.reads = []
    for name in ("__getitem__", "__array__"):
        monkeypatch.setattr(kind, name, recording(getattr(kind, name)))
    return store


@each_entry
def test_every_entry_point(name, store):
    entry, arrays, found = ENTRIES[name], (*plain(), np.linspace(1, 2, 120)), []
    for X, y, weights in (arrays, map(store, arrays)):
        found.append(coefficients(entry.fit(X, y, **({"sample_weight": weights} if "weights" in entry.takes else {}))))
    assert_allclose(*(np.append(*each).astype(float) for each in found), rtol=10 * entry.noise, atol=entry.noise)


@pytest.mark.parametrize("chunks", [None, (7, 3), (50, 1)])
@pytest.mark.parametrize("spare", [0, 1000])
def test_any_reads_in_any_order(store, chunks, spare, monkeypatch):
    monkeypatch.setattr("fastlinreg._data.stored.SCAN_VALUES", 64)
    monkeypatch.setattr("fastlinreg._data.stored._MOST_SPARE_VALUES", spare)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50, 11))
    matrix = as_matrix(store(X, chunks), "X")
    for _ in range(20):
        rows, columns = (slice(*sorted(rng.integers(0, length + 3, 2).tolist())) for length in X.shape)
        picked, taken = (rng.integers(0, length, rng.integers(9)) for length in X.shape)
        assert_array_equal(matrix.dense(rows, columns), X[rows, columns], strict=True)
        assert_array_equal(matrix.dense(picked, columns), X[picked, columns], strict=True)
        assert_array_equal(matrix.take(taken, picked), X[picked][:, taken].T, strict=True)


def resampled(count):
    """Return splits whose indices are unsorted and repeated."""
    return np.random.default_rng(0).integers(count, size=(2, 2, count // 3)).tolist()


MODELS = {
    "least squares": lambda count: fastlinreg.LinearRegression(),
    "ridge": lambda count: fastlinreg.Ridge(),
    "leave-one-out": lambda count: fastlinreg.RidgeCV(),
    "shuffled": lambda count: fastlinreg.RidgeCV(cv=KFold(3, shuffle=True, random_state=0)),
    "resampled": lambda count: fastlinreg.RidgeCV(cv=resampled(count), scoring=make_scorer(r2_score)),
    "classifier": lambda count: fastlinreg.RidgeClassifierCV(cv=2),
    "lasso": lambda count: fastlinreg.Lasso(0.2),
}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(("shape", "chunks"), [((60_000, 20), (5000, 20)), ((60, 20_000), (6, 2000))], ids=str)
def test_no_read_is_of_the_whole(store, name, shape, chunks):
    X = np.random.default_rng(0).normal(size=shape)
    y, weights, stored = np.sign(X[:, 0] + X[:, -1]), np.linspace(1, 2, len(X)), store(X, chunks)
    model, want = MODELS[name](len(X)).fit(stored, store(y), store(weights)), MODELS[name](len(X)).fit(X, y, weights)
    assert_allclose(model.coef_, want.coef_, atol=1e-7)
    assert_allclose(getattr(model, "score_path_", 0), getattr(want, "score_path_", 0), atol=1e-7)
    assert_allclose(model.predict(stored), want.predict(X), atol=1e-6)
    assert 0 < max(store.reads) <= X.size / 2


def test_a_pass_reads_each_chunk_once(store):
    X, y = plain(100_000, 10)
    matrix = as_matrix(store(X, (30_000, 10)), "X")
    for start in range(0, len(y), 7000):
        assert_array_equal(matrix.dense(slice(start, start + 7000)), X[start : start + 7000])
    assert store.reads == [300_000, 300_000, 300_000, 100_000]


@pytest.mark.parametrize("dtype", ["f4", "f2", ">f8", "u2", "?"])
def test_dtypes(store, dtype):
    X, y = plain()
    X = (np.abs(X - X.mean(axis=0)) * 2 // 1).astype(dtype)
    assert_allclose(fastlinreg.ols(store(X), y).coef, fastlinreg.ols(X, y).coef, rtol=1e-6, strict=True)


def test_refusals(store):
    X, y = plain()
    X[70, 2] = np.nan
    with pytest.raises(ValueError, match="X contains NaN at row 70, column 2"):
        fastlinreg.ols(store(X), y)
    assert fastlinreg.ols(store(X), y, nan_policy="omit").nobs == 119
    with pytest.raises(ValueError, match="Complex data not supported"):
        fastlinreg.ols(store(X + 1j), y)
    with pytest.raises(ValueError, match="one or two axes"):
        fastlinreg.Ridge().fit(store(X.reshape(60, 2, 4)), y[:60])
