"""The panels, the pieces that threads share, and the blocked Cholesky, against their NumPy twins."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.problems import plain

from fastlinreg import ols, reference, ridge
from fastlinreg._kernels import kernels
from fastlinreg._passes import driver
from fastlinreg._passes.rows import Rows
from fastlinreg._results.fit import bare_fit
from fastlinreg._runtime import crossovers, pool

FORMS = {
    "C": lambda X: X,
    "F": np.asfortranarray,
    "float32": lambda X: X.astype("f4"),
    "int8": lambda X: X.astype("i1"),
    "int16, F": lambda X: np.asfortranarray(X, "i2"),
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "backwards": lambda X: X[::-1].copy()[::-1],
    "frame": lambda X: pd.DataFrame({j: X[:, j].astype(["f8", "f4", "i4"][j % 3]) for j in range(X.shape[1])}),
}


def check_moments(given, X, y, weights=None, *, centered=True, quick=False, nan_policy=None):
    rows = Rows(given, y, weights, nan_policy)
    result = rows.run(kernels.Pass(kernels.PassKind.MOMENTS, rows.features, rows.width, centered, quick=quick))
    found = kernels.unpack_summary(result[: len(result) - quick * rows.width], rows.features, rows.width)
    Z = np.column_stack([X, y])
    kept = ~np.isnan(Z).any(axis=1)
    means, want = reference.moments(Z[kept], None if weights is None else weights[kept], centered)
    norms = np.sqrt(np.diag(want)) + 1e-300
    assert_allclose(found.means, means, atol=1e-12)
    assert_allclose(found.squares, np.diag(want), rtol=1e-13)
    errors = np.abs(found.cross - np.tril(want, -1)[:, : rows.features]) / norms[:, None] / norms[: rows.features]
    assert errors.max() <= (4e-6 if quick else 1e-13)


@pytest.mark.parametrize("quick", [False, True])
@pytest.mark.parametrize("form", FORMS)
def test_panels_at_every_edge(form, quick):
    rng = np.random.default_rng(0)
    for p in (*rng.integers(1 if quick else 44, 100, 8), 385, 391):
        n, targets = rng.choice([3, 8, 127, 128, 131, 300]), rng.choice([1, 2, 19])
        X, y = rng.integers(-20, 99, (n, p)).astype(float), rng.normal(size=(n, targets))
        check_moments(FORMS[form](X), X, y, rng.random(n) if p % 2 else None, centered=p % 3 > 0, quick=quick)


def test_a_gradient_reads_a_part_that_holds_both_x_and_y():
    rng = np.random.default_rng(0)
    table, fits = rng.normal(size=(5000, 23)), np.zeros((20, 2, 4))
    fits[:, 0, :3] = rng.normal(size=(20, 3))
    request = kernels.Pass(kernels.PassKind.GRADIENT, 3, 23, False, None, None, np.arange(3, 23), fits, quick=True)
    request.add(result := request.empty_result(), kernels.View([table], None, np.zeros(3)))
    residuals = table[:, 3:] - table[:, :3] @ fits[:, 0, :3].T
    assert_allclose(result.reshape(20, 2, 5).sum(axis=1)[:, :3], residuals.T @ table[:, :3], rtol=1e-9)


def test_float32_moments_are_no_worse_than_their_twin():
    X, y = plain(3000, 60)
    rows, exact = Rows(X, y), reference.moments(X)[1]
    result = rows.run(kernels.Pass(kernels.PassKind.MOMENTS, 60, 61, True, quick=True))
    error = np.abs(kernels.unpack_summary(result[:-61], 60, 61).gram() - exact).max()
    assert 1e-12 * exact.max() < error <= 2 * np.abs(reference.single_moments(X)[1] - exact).max()


@pytest.fixture(params=[1, 2, 5, 32])
def threads(request, monkeypatch):
    """Cut the work as for that many threads, and into pieces even if it is narrow."""
    monkeypatch.setattr(driver, "thread_count", lambda: request.param)
    monkeypatch.setattr(crossovers, "LEAST_SHARED_FEATURES", 50)
    monkeypatch.setattr(crossovers, "MOST_PIECE_COLUMNS", 100)


@pytest.mark.parametrize(("p", "targets"), [(50, 1), (97, 150), (203, 3)])
def test_pieces(p, targets, threads, monkeypatch):
    X, y = plain(4500, p, targets=targets)
    weights = np.arange(4500.0) % 5
    check_moments(X, X, y, quick=True)
    check_moments(pd.DataFrame(X), X, y, weights, centered=False)
    monkeypatch.setattr(crossovers, "BRIEF_TASK_WORK", 1)
    X[::7, 3], X[1::11, -1], y[2::13] = np.nan, np.nan, np.nan
    check_moments(X, X, y, weights, nan_policy="omit")


def test_pieces_rescale_and_refuse(threads):
    X, y = plain(900, 200)
    assert_allclose(ols(X * 2.0**600, y).coef * 2.0**600, reference.ols(X, y)[0], atol=1e-11)
    wide = plain(200, 900)
    assert_allclose(ridge(*wide).coef, reference.ridge(*wide, 1.0)[0], atol=1e-12)
    X[800, 150] = np.nan
    with pytest.raises(ValueError, match="NaN at row 800, column 150"):
        ols(X, y)


def solved(rows, moments, lender):
    decision = kernels.PrimalDecision(
        rows.features, rows.width, centered=True, chosen=np.arange(1), needs_factor=True, lender=lender
    )
    decision.advance(moments)
    while decision.status == kernels.Status.NEEDS_PASS:
        decision.advance(rows.run(decision.request()))
    return decision.solution()


@pytest.mark.parametrize("p", [128, 129, 223, 513, 1031])
def test_blocked_cholesky_is_the_same_on_any_threads(p):
    X, y = plain(p + 300, p)
    rows = Rows(X, y)
    moments = rows.run(kernels.Pass(kernels.PassKind.MOMENTS, p, p + 1, True))
    alone = solved(rows, moments, None)
    shared = solved(rows, moments, kernels.Lender(pool.offer, 9))
    assert_allclose(alone.factor.root, np.linalg.cholesky(reference.moments(X)[1] / len(X)).T, atol=1e-12)
    assert_allclose(alone.coef[0], reference.ols(X, y)[0], atol=1e-11)
    assert_array_equal(shared.factor.root, alone.factor.root)
    assert_array_equal(shared.coef, alone.coef)


def test_an_error_while_waking_the_pool_is_not_lost():
    def interrupted(work, helpers):
        raise KeyboardInterrupt

    rows = Rows(*plain(900, 600))
    moments = rows.run(kernels.Pass(kernels.PassKind.MOMENTS, 600, 601, True))
    with pytest.raises(KeyboardInterrupt):
        solved(rows, moments, kernels.Lender(interrupted, 99))


@pytest.mark.parametrize("form", FORMS)
def test_predictions_for_many_targets(form):
    rng = np.random.default_rng(1)
    for n, p, targets in (
        (1, 99, 101),
        (7, 300, 30),
        (20, 200, 61),
        (48, 16, 16),
        (97, 129, 17),
        (333, 255, 50),
        (1001, 131, 103),
    ):
        X, coef = rng.integers(-20, 99, (n, p)).astype(float), rng.normal(size=(targets, p))
        assert_allclose(bare_fit(coef, coef[:, 0]).predict(FORMS[form](X)), X @ coef.T + coef[:, 0], atol=1e-10)


@pytest.mark.parametrize("targets", [1, 40])
@pytest.mark.parametrize("kind", ["plain", "repeated values", "cancelling", "tiny", "huge"])
def test_float32_predictions_are_right_to_their_range(kind, targets):
    rng = np.random.default_rng(2)
    X, coef = rng.normal(size=(1503, 300)), rng.normal(size=(targets, 300))
    if kind == "repeated values":
        X, coef = 0.1 * (X > 0), np.full(coef.shape, 0.7)
    elif kind == "cancelling":
        X, coef = X + 1e4, coef - coef.mean(axis=1, keepdims=True)
    elif kind != "plain":
        X, coef = (X * 1e-19, coef * 1e-19) if kind == "tiny" else (X * 1e19, coef * 1e17)
    X, coef = X.astype("f4"), coef.astype("f4")
    got, want = bare_fit(coef, np.zeros(targets, "f4")).predict(X), X.astype(float) @ coef.T.astype(float)
    assert got.dtype == np.float32 and (np.abs(got - want) <= 5e-6 * np.ptp(want, axis=0)).all()
    X[700, 200] = np.inf
    with pytest.raises(ValueError, match="infinity at row 700"):
        bare_fit(coef, np.zeros(targets, "f4")).predict(X)


@pytest.mark.parametrize("p", [29, 30, 31, 95, 301])
def test_qr_is_the_same_on_any_threads(p):
    X, y = plain(p + 300, p, targets=4)
    Z = np.c_[X, y]
    request = kernels.Pass(kernels.PassKind.FACTOR, p, p + 4, True, None, Z.mean(axis=0))
    alone, shared = request.empty_result(), request.empty_result()
    request.add(alone, Rows(X, y).view(slice(None)))
    request.add(shared, Rows(X, y).view(slice(None)), 0, kernels.Lender(pool.offer, 9))
    assert_array_equal(shared, alone)
    assert_allclose(
        np.abs(kernels.unpack_triangle(alone, p, p + 4)[0]), np.abs(reference.householder_factor(Z)[:p]), atol=1e-10
    )
