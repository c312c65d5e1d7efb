"""The same numbers give the same answer in any layout, dtype or sparse format; a broken structure is refused."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from support.entry_points import ENTRIES, assert_optimal, assert_same, each_entry, fit_unchanged
from support.hostile import DTYPES, LAYOUTS

import fastlinreg

SHAPES = [(37, 5), (9, 460)]


def counts(shape, seed=0):
    """Return X, y and weights that every dtype holds exactly."""
    rng = np.random.default_rng(seed)
    X = rng.integers(1, 20, shape) * (rng.random(shape) < 0.5)
    y = X[:, :3] @ [1, 2, 1] + rng.integers(0, 30, len(X))
    return X.astype(float), y.astype(float), rng.integers(1, 4, len(X)).astype(float)


def check_forms(name, seed):
    rng, weighted = np.random.default_rng(seed), "weights" in ENTRIES[name].takes
    X, y, weights = counts(SHAPES[seed % 2], seed)
    plain = [X, y, weights] if weighted and seed % 4 < 2 else [X, y]
    want = fit_unchanged(name, *plain)
    for layout in LAYOUTS.values():
        dtypes = [DTYPES[index] for index in rng.integers(len(DTYPES), size=len(plain))]
        given = [layout(values.astype(dtype)) for values, dtype in zip(plain, dtypes, strict=True)]
        assert_same(name, fit_unchanged(name, *given), want)
        if hasattr(want, "predict"):
            assert_allclose(want.predict(given[0]), want.predict(X), rtol=1e-12, atol=1e-12)
            assert_allclose(want.score(*given), want.score(*plain), rtol=1e-6, atol=1e-6)


@each_entry
def test_layouts_and_dtypes(name, seeds):
    for seed in seeds(4):
        print("seed", seed)
        check_forms(name, seed)


@each_entry
@pytest.mark.parametrize("shape", SHAPES)
def test_strides_of_zero(name, shape):
    X, y, _ = counts(shape)
    weights = np.broadcast_to(2.0, len(y)) if "weights" in ENTRIES[name].takes else None
    for features, target in [(X[:1], y), (X[:, :1], y), (X, y[:1])]:
        given = np.broadcast_to(features, shape), np.broadcast_to(target, len(y)), weights
        assert_optimal(name, fit_unchanged(name, *given), *given)


def untidy(X, kind, layout, index_dtype):
    """Return X with each entry split in two, in shuffled order within its row or column, beside stored zeros."""
    rng, major = np.random.default_rng(0), int(kind == "csc")
    places = np.tile(np.nonzero((X != 0) | (rng.random(X.shape) < 0.1)), 2)
    values = X[tuple(places)] * np.repeat([-1, 2], places.shape[1] // 2)
    order = rng.permutation(len(values))
    order = order[np.argsort(places[major, order], kind="stable")]
    places, matrix = places[:, order].astype(index_dtype), getattr(sparse, f"{kind}_array")(X)
    matrix.data = layout(values[order])
    if kind == "coo":
        matrix.coords = tuple(map(layout, places))
    else:
        starts = np.searchsorted(places[major], np.arange(X.shape[major] + 1)).astype(index_dtype)
        matrix.indices, matrix.indptr = layout(places[1 - major]), layout(starts)
    return matrix


@each_entry
@pytest.mark.parametrize("shape", SHAPES)
def test_repeated_and_unsorted_entries(name, shape):
    X, y, _ = counts(shape)
    want = fit_unchanged(name, X, y)
    for kind in ("csr", "csc", "coo"):
        assert_same(name, fit_unchanged(name, untidy(X, kind, np.array, np.int64), y), want)


@pytest.mark.parametrize("name", ["ols", "ridge-cg", "lasso", "sgd"])
@pytest.mark.parametrize("layout", sorted(LAYOUTS.keys() - {"masked", "C", "F"}))
@pytest.mark.parametrize("kind", ["csr", "csc", "coo"])
def test_sparse_arrays_in_any_layout(name, layout, kind):
    X, y, _ = counts((30, 460))
    X *= np.random.default_rng(1).random(X.shape) < 0.1
    want, tidy = fit_unchanged(name, sparse.csr_array(X), y), getattr(sparse, f"{kind}_array")(X)
    for part in ("data",) if kind == "coo" else ("data", "indices", "indptr"):
        setattr(tidy, part, LAYOUTS[layout](getattr(tidy, part)))
    for matrix in (tidy, untidy(X, kind, LAYOUTS[layout], np.int32)):
        assert_same(name, fit_unchanged(name, matrix, y), want)
        assert_allclose(want.predict(matrix), want.predict(X), rtol=1e-12)


def replacing(part, change):
    return lambda matrix: setattr(matrix, part, change(getattr(matrix, part)))


def setting(part, index, value, dtype=None):
    def change(values):
        values = np.array(values, dtype or np.asarray(values).dtype)
        values[index] = value
        return values

    return replacing(part, change)


COMPRESSED_DAMAGE = {
    "an index too large": setting("indices", 3, 10**6),
    "an index below zero": setting("indices", 3, -1),
    "an index that wraps in 32 bits": setting("indices", 3, 2**32, np.int64),
    "a fractional index": setting("indices", 3, 0.5, float),
    "a pointer that falls": setting("indptr", 2, 0),
    "a pointer past the end": setting("indptr", -1, 10**6),
    "a first pointer above zero": setting("indptr", 0, 1),
    "a last pointer below zero": setting("indptr", -1, -1),
    "too few pointers": replacing("indptr", lambda values: values[:-1]),
    "too few values": replacing("data", lambda values: values[:-1]),
    "too few indices": replacing("indices", lambda values: values[:-1]),
    "values of the wrong shape": replacing("data", lambda values: values[..., None]),
}
DAMAGE = {(kind, what): how for kind in ("csr", "csc", "bsr") for what, how in COMPRESSED_DAMAGE.items()} | {
    ("coo", "an index too large"): setting("coords", (0, 3), 10**6),
    ("coo", "an index below zero"): setting("coords", (1, 3), -1),
    ("coo", "an index that wraps in 32 bits"): setting("coords", (1, 3), 2**32, np.int64),
    ("coo", "a fractional index"): setting("coords", (1, 3), 0.5, float),
    ("coo", "too few values"): replacing("data", lambda values: values[:-1]),
    ("dia", "too few offsets"): replacing("offsets", lambda values: values[:-3]),
    ("dia", "too few diagonals"): replacing("data", lambda values: values[:-3]),
    ("dia", "a repeated offset"): replacing("offsets", lambda values: np.r_[values[1], values[1:]]),
    ("lil", "an index too large"): lambda matrix: matrix.rows[1].__setitem__(0, 10**6),
    ("lil", "an index below zero"): lambda matrix: matrix.rows[1].__setitem__(0, -1),
    ("lil", "a huge index"): lambda matrix: matrix.rows[1].__setitem__(0, 2**70),
    ("lil", "too many values"): lambda matrix: matrix.data[1].extend([1.0] * 10**5),
    ("lil", "too few values"): lambda matrix: matrix.data[1].pop(),
    ("lil", "too few rows"): replacing("rows", lambda values: values[:-1]),
    ("dok", "an index too large"): lambda matrix: matrix.setdefault((99, 0), 1.0),
    ("dok", "an index below zero"): lambda matrix: matrix.setdefault((-99, 0), 1.0),
}


def damaged(kind, what):
    X, y, _ = counts(SHAPES[0])
    matrix = sparse.csr_array(X + 1).asformat(kind)
    try:
        DAMAGE[kind, what](matrix)
    except IndexError:
        pytest.skip("this SciPy does not let it be broken so")
    return matrix, X, y


@pytest.mark.parametrize(("kind", "what"), DAMAGE)
def test_a_broken_structure_is_refused_everywhere(kind, what):
    matrix, X, y = damaged(kind, what)
    calls = [entry.fit for entry in ENTRIES.values()]
    for model in (fastlinreg.ols(X, y), fastlinreg.Ridge().fit(X, y)):
        calls += [model.score, lambda X, y, model=model: model.predict(X)]
    for call in calls:
        with pytest.raises(ValueError, match=r"^(X|a) is not a valid sparse matrix"):
            call(matrix, y)
