"""The same numbers in any layout or dtype give the same answer, and are left as they were."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastlinreg import ols, reference, ridge

DTYPES = ["f8", "f4", "f2", "g", "i8", "i4", "i2", "i1", "u8", "u4", "u2", "u1", ">f8", ">f4", ">i4", "O"]


def unaligned(values):
    moved = np.empty(values.nbytes + 1, np.uint8)[1:].view(values.dtype).reshape(values.shape)
    moved[...] = values
    return moved


LAYOUTS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "reversed rows": lambda a: a[::-1].copy()[::-1],
    "reversed columns": lambda a: a[..., ::-1].copy()[..., ::-1],
    "every other row": lambda a: np.repeat(a, 2, axis=0)[::2],
    "every third column": lambda a: np.repeat(a, 3, axis=-1)[..., ::3],
    "unaligned": lambda a: a if a.dtype == object else unaligned(a),
}


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(
    st.integers(1, 420),
    st.sampled_from([*range(1, 20), 70]),
    st.tuples(*[st.tuples(st.sampled_from(DTYPES), st.sampled_from(list(LAYOUTS)))] * 3),
    st.booleans(),
)
def test_any_dtype_and_layout(n, p, forms, fit_intercept):
    rng = np.random.default_rng(n * 100 + p)
    numbers = [rng.integers(1, 100, size=shape).astype(float) for shape in ((n, p), n, n)]
    X, y, weights = given_arrays = [
        LAYOUTS[layout](values.astype(dtype)) for values, (dtype, layout) in zip(numbers, forms, strict=True)
    ]
    for array in given_arrays:
        array.flags.writeable = False
    fit = ridge(X, y, 100.0, sample_weight=weights, fit_intercept=fit_intercept)
    coef, intercept = reference.ridge(numbers[0], numbers[1], 100.0, numbers[2], fit_intercept)
    single = X.dtype.kind == "f" and X.dtype.itemsize == 4
    assert fit.coef.dtype == fit.predict(X).dtype == (np.float32 if single else np.float64)
    assert_allclose(fit.coef, coef, atol=1e-6 if single else 1e-9)
    assert_allclose(fit.predict(X), numbers[0] @ coef + intercept, atol=1e-3 if single else 1e-7)
    for array, values in zip(given_arrays, numbers, strict=True):
        assert_array_equal(array.astype(float), values)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_does_not_change_a_bit(layout):
    X = np.random.default_rng(0).normal(size=(1001, 11))
    assert_array_equal(ols(LAYOUTS[layout](X), X[:, 0] ** 2).coef, ols(X, X[:, 0] ** 2).coef)


def test_read_only_memmap(tmp_path):
    X = np.random.default_rng(0).normal(size=(4096, 3))  # ends on a page boundary: an overrun would crash
    X.tofile(tmp_path / "x")
    mapped = np.memmap(tmp_path / "x", np.float64, "r", shape=X.shape)
    assert_array_equal(ols(mapped, X[:, 0] ** 2).predict(mapped), ols(X, X[:, 0] ** 2).predict(X))


@pytest.mark.parametrize(("dtype", "top"), [("?", 2), ("u1", 256), ("i2", 30_000), ("i4", 2 * 10**9), ("i8", 2**53)])
def test_integers_whose_squares_overflow(dtype, top):
    table = np.random.default_rng(0).integers(top, size=(100, 4)).astype(dtype)
    floats = table.astype(float)
    assert_allclose(ols(table[:, :3], table[:, 3]).coef, ols(floats[:, :3], floats[:, 3]).coef, rtol=1e-13)


@pytest.mark.parametrize("rows", [1, 31, 77, 600])
def test_several_targets_are_predicted_from_strided_rows(rows):
    rng = np.random.default_rng(rows)
    fit = ols(rng.normal(size=(40, 11)), rng.normal(size=(40, 3)))
    for X in (rng.normal(size=(rows, 22))[:, ::2], rng.integers(9, size=(rows, 11), dtype="i4")[::-1]):
        assert_allclose(fit.predict(X), X @ fit.coef.T + fit.intercept, atol=1e-13)
