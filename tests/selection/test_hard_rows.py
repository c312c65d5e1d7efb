"""Cross-validation where leverages are near 1 or rows differ vastly in size, against exact refits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.metrics import r2_score
from support.exact import exact
from support.problems import plain

from fastlinreg import RidgeCV, reference
from fastlinreg._solvers.direct.dual import Dual
from fastlinreg._solvers.direct.primal import Primal

ALPHAS = [1e-7, 1e-2, 50.0]
CASES = ["far row", "far cells", "heavy", "graded", "repeated", "repeated heavy", "dependent", "singletons", "copy"]


def hard(case, shape):
    (X, y), w = plain(*shape), np.ones(shape[0])
    if case == "far row":
        X[3] *= 1e9
    elif case == "far cells":
        X[[2, 7], 1] = 1e10, -1e6
    elif case == "heavy":
        w[[0, 4]] = 1e16, 1e9
    elif case == "graded":
        w = np.geomspace(1e-7, 1e7, len(y))
    elif case.startswith("repeated"):
        X[[1, 5]] = X[0]
        X, w[1] = 1e4 * X, 1e4 if "heavy" in case else 1
    elif case == "dependent":
        X = np.round(1e4 * X)
        X[2] = X[0] + X[1] - X[6]
    else:
        X[:, :2] = np.eye(len(y), 2)
        X[:, 2:4] = 1e12 * X[:, 2:3] if case == "copy" else X[:, 2:4]
    return X, y, w


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("shape", [(16, 5), (11, 8), (9, 9), (9, 25)])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_leave_one_out_against_exact_refits(case, shape, fit_intercept):
    X, y, w = hard(case, shape)
    want = np.empty((len(y), len(ALPHAS)))
    for i, a in np.ndindex(want.shape):
        fit = exact(*(np.delete(values, i, 0) for values in (X, y, w)), ALPHAS[a], fit_intercept)
        want[i, a] = y[i] - X[i] @ fit.coef - fit.intercept
    model = RidgeCV(ALPHAS, fit_intercept=fit_intercept, store_cv_results=True).fit(X, np.c_[y, -2 * y], w)
    assert_allclose(np.sqrt(model.cv_results_[:, 1] / w[:, None]), 2 * abs(want), rtol=1e-6, atol=1e-8)
    assert_allclose(model.score_path_, -2.5 * w @ want**2 / len(y), rtol=1e-6)


@pytest.mark.parametrize("case", ["far row", "far cells", "heavy", "graded"])
@pytest.mark.parametrize("shape", [(24, 4), (12, 30)])
def test_folds_against_exact_refits(case, shape):
    X, y, w = hard(case, shape)
    want = np.zeros(len(ALPHAS))
    for test in np.split(np.arange(len(y)), 3):
        for a, alpha in enumerate(ALPHAS):
            fit = exact(*(np.delete(values, test, 0) for values in (X, y, w)), alpha)
            want[a] += r2_score(y[test], X[test] @ fit.coef + fit.intercept, sample_weight=w[test]) / 3
    assert_allclose(1 - RidgeCV(ALPHAS, cv=3).fit(X, y, w).score_path_, 1 - want, rtol=1e-6)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, np.float32])
@pytest.mark.parametrize("shape", [(30, 100), (30, 30), (34, 30), (70, 30)])
def test_no_row_is_refitted(container, shape, monkeypatch):
    solves = []
    for kind in (Primal, Dual):
        monkeypatch.setattr(kind, "solve", lambda *given, solve=kind.solve: solves.append(1) or solve(*given))
    X, y = plain(*shape, targets=70)
    X, alphas = np.round(100 * X), np.geomspace(1e-4, 1e4, 12)
    X[:, :12] = 100 * np.eye(len(X), 12)
    X[-7:] = X[-14:-7]
    model = RidgeCV(alphas).fit(container(X), y)
    assert len(solves) <= 3
    assert_allclose(model.score_path_, [-np.mean(reference.leave_one_out(X, y, a) ** 2) for a in alphas], rtol=1e-5)


@pytest.mark.parametrize("dependent", [False, True])
def test_many_rows_of_many_features(dependent):
    X, y = plain(7000, 30, targets=2, noise=5)
    X[:, 7] = X[:, 3] if dependent else X[:, 7]
    alphas, w = np.geomspace(1, 1e5, 20), 1 + np.arange(7000) % 3
    found = RidgeCV(alphas, store_cv_results=True).fit(X, y, w).cv_results_
    for i, a in [(0, 0), (3500, 12), (6999, 19)]:
        coef, intercept = reference.ridge(np.delete(X, i, 0), np.delete(y, i, 0), alphas[a], np.delete(w, i))
        assert_allclose(found[i, :, a], w[i] * (y[i] - coef @ X[i] - intercept) ** 2, rtol=1e-9)


@pytest.mark.parametrize("count", [3, 60], ids=["by Cholesky", "by eigenvalues"])
def test_folds_of_many_features(count):
    (X, y), alphas = plain(200, 30, noise=3), np.geomspace(0.1, 1e3, count)
    halves = [(slice(100), slice(100, None)), (slice(100, None), slice(100))]
    fits = [[(reference.ridge(X[train], y[train], alpha), test) for train, test in halves] for alpha in alphas]
    want = [np.mean([r2_score(y[test], X[test] @ c + b) for (c, b), test in each]) for each in fits]
    assert_allclose(RidgeCV(alphas, cv=2).fit(X, y).score_path_, want, rtol=1e-9)
