"""NormalEquations gives the answer for all the rows, however they were cut."""

import pickle
import weakref

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from support.exact import assert_exact, errors, exact
from support.extended import extended
from support.problems import conditioned, dummies, plain, random_problem

import fastlinreg
from fastlinreg import NormalEquations, reference
from fastlinreg._kernels import kernels


def chunks(size, *arrays):
    return [[a if a is None else a[i : i + size] for a in arrays] for i in range(0, arrays[0].shape[0], size)]


def streamed(size, *arrays, **options):
    equations = NormalEquations()
    for chunk in chunks(size, *arrays):
        equations.update(*chunk, **options)
    return equations


@pytest.mark.parametrize("seed", range(60))
def test_small_chunks_in_any_order_are_exact_on_hard_problems(seed):
    X, y, weights, alpha, fit_intercept = random_problem(seed)
    parts = chunks(1 + seed % 7, X, y, weights)
    order = np.random.default_rng(seed).permutation(len(parts))
    equations = sum(NormalEquations().update(*parts[i]) for i in order)
    fit = equations.ridge(alpha, fit_intercept=fit_intercept) if alpha else equations.ols(fit_intercept=fit_intercept)
    found = errors(fit, exact(X, y, weights, alpha, fit_intercept))
    assert found.pop("rss") < 1e-7  # a residual of 1e-10 leaves a sum of squares 12 of its 32 digits
    assert max(found.values()) < 2e-12


@pytest.mark.parametrize("size", [1, 300, 900])
@pytest.mark.parametrize("noise", [1.0, 1e-7])
@pytest.mark.parametrize("condition", [3, 40, 1e3, 1e7])
def test_any_chunk_is_as_accurate_as_qr(size, noise, condition):
    X = conditioned(900, 5, condition) + 3
    y = X @ np.arange(1.0, 6) + 7 + noise / condition * np.random.default_rng(1).normal(size=900)
    fit, want = streamed(size, X, y).ols(), exact(X, y)
    assert errors(fit, want)["coef"] < max(1e-12, 1e-14 * condition)
    assert errors(fit, want)["rss"] < max(1e-12, 1e-14 * condition / noise)
    errors_per_sigma = np.sqrt(want.inverse_diagonal) if noise / condition > 1e-13 else np.nan  # less is y's rounding
    assert_allclose(fit.stderr / fit.sigma, errors_per_sigma, rtol=max(1e-10, 1e-14 * condition))


def test_rounding_does_not_grow_with_the_number_of_chunks():
    X = conditioned(40, 4, 1e6)
    y = X.sum(axis=1) + plain(40)[1]
    once = NormalEquations().update(X, y)
    assert_allclose(sum([once] * 20_000).ols().coef, exact(X, y).coef, rtol=1e-13)


@pytest.mark.parametrize("size", [1, 250])
def test_sorted_rows_with_huge_means(size):
    X, y = plain(1000, 3)
    X[:, 0] = 1e12 + np.sort(X[:, 0])
    assert_exact(streamed(size, X, y + X[:, 0]).ols(), exact(X, y + X[:, 0]))


@pytest.mark.parametrize("size", [1, 400])
@pytest.mark.parametrize("alpha", [0.0, 5.0])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("unit, weight", [(1e-290, 1), (1e290, 1), (1, 1e-200), (1e-140, 1e250)])
def test_values_whose_squares_are_out_of_range(size, alpha, fit_intercept, unit, weight):
    X, y = plain(800, 3)
    X[:400, 1] = 0  # so that chunks come in different scales
    X[:, 1] *= unit
    weights = weight * np.geomspace(1, 1e3, 800)
    fit = streamed(size, X, y, weights).ridge(alpha, fit_intercept=fit_intercept)
    want = fastlinreg.ridge(X, y, alpha, sample_weight=weights, fit_intercept=fit_intercept)
    assert_allclose(np.r_[fit.coef, fit.intercept, fit.rss], np.r_[want.coef, want.intercept, want.rss], rtol=1e-10)


@pytest.mark.parametrize("size", [1, 30, 300])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_the_rank_rule_is_that_of_ols(size, dtype):
    X, y = plain(900, 2)
    X = np.column_stack([X, X[:, 0] + 273.15, np.full(900, 0.1), dummies(900, 4)]).astype(dtype)
    fit, want = streamed(size, X, y).ols(), fastlinreg.ols(X, y)
    assert fit.rank == want.rank == 5
    assert fit.coef[3] == 0
    assert_allclose(fit.coef, want.coef, rtol=1e-9 if dtype == np.float64 else 1e-5, strict=True)
    assert_array_equal(np.isnan(fit.stderr), np.isnan(want.stderr))


@pytest.mark.parametrize("count", [1, 2, 6])
@pytest.mark.parametrize("alpha", [0.0, 0.1])
def test_fewer_rows_than_columns(count, alpha):
    X, y = plain(count, 90)
    assert_allclose(streamed(2, X, y).ridge(alpha).coef, exact(X, y, alpha=alpha).coef, atol=1e-13)


@pytest.mark.parametrize("targets", [None, 1, 3])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_statistics_and_shapes_are_those_of_ols(targets, fit_intercept):
    X, y = plain(700, targets=targets)
    weights = np.arange(700.0) % 5
    fit = streamed(260, X, y, weights).ols(fit_intercept=fit_intercept)
    want = fastlinreg.ols(X, y, sample_weight=weights, fit_intercept=fit_intercept)
    for name in ("coef", "intercept", "rss", "nobs", "stderr", "intercept_stderr", "rsquared", "fvalue", "llf"):
        assert_allclose(getattr(fit, name), getattr(want, name), rtol=1e-10, strict=True)
    assert_allclose(fit.prediction_interval(X[:3]), want.prediction_interval(X[:3]), rtol=1e-10)


@pytest.mark.parametrize("alpha", [0.0, 2.0])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_against_the_reference(alpha, fit_intercept):
    X, y = plain(40, targets=2)
    weights = np.arange(40.0) % 3
    fit = streamed(9, X, y, weights).ridge(alpha, fit_intercept=fit_intercept)
    coef, intercept = reference.normal_equations(chunks(9, X, y, weights), alpha, fit_intercept)
    assert_allclose(np.c_[fit.coef, fit.intercept], np.c_[coef, intercept], rtol=1e-12)


@pytest.mark.parametrize("shape", [(300, 6), (20, 400)])
@pytest.mark.parametrize(
    "options", [{}, {"l1_ratio": 0.3, "standardize": True}, {"positive": True, "fit_intercept": False}]
)
def test_lasso(shape, options):
    X, y = plain(*shape)
    fit, want = streamed(7, X, y).lasso(0.1, tol=1e-12, **options), fastlinreg.lasso(X, y, 0.1, tol=1e-12, **options)
    assert_allclose(np.r_[fit.coef, fit.intercept], np.r_[want.coef, want.intercept], atol=1e-8)


@pytest.mark.parametrize("alphas", [12, [0.5, 0.01, 0]])
def test_lasso_path_is_that_of_the_centred_rows(alphas):
    X, y = plain(200)
    if alphas != 12:  # at short rank, the end of a path is the answer nearest to the last
        X = np.c_[X, X[:, 0] + X[:, 1]]
    equations = streamed(30, X, y)
    got = equations.lasso_path(alphas=alphas, tol=1e-12)
    want = fastlinreg.lasso_path(X - X.mean(axis=0), y - y.mean(), alphas=alphas, tol=1e-12)
    assert_allclose(got[0], want[0])
    assert_allclose(got[1], want[1], atol=1e-9)
    assert_allclose(np.r_[equations.x_means, equations.y_means], np.r_[X.mean(axis=0), y.mean()])
    uncentred = equations.lasso_path(fit_intercept=False, l1_ratio=0.5, alphas=[0.1], tol=1e-12)
    assert_allclose(uncentred[1], fastlinreg.enet_path(X, y, alphas=[0.1], tol=1e-12)[1], atol=1e-9)


CONTAINERS = [
    sparse.csr_array,
    sparse.csc_matrix,
    np.asfortranarray,
    np.ndarray.tolist,
    lambda X: X.astype(np.int16),
    pd.DataFrame,
    pl.DataFrame,
    lambda X: pa.table({f"column_{j}": column for j, column in enumerate(X.T)}),
]


@pytest.mark.parametrize("size", [3, 400])
@pytest.mark.parametrize("dependent", [False, True])
def test_each_chunk_may_come_in_its_own_container(size, dependent):
    rng = np.random.default_rng(0)
    X = rng.integers(1, 9, (400 * len(CONTAINERS), 60)) * (rng.random((400 * len(CONTAINERS), 60)) < 0.04) * 1.0
    X[:, 1] = X[:, 0] if dependent else X[:, 1]
    y, equations = rng.normal(size=len(X)), NormalEquations()
    for number, (rows, target) in enumerate(chunks(size, X, y)):
        equations.update(CONTAINERS[number % len(CONTAINERS)](rows), target)
    assert_allclose(equations.ols().coef, reference.ols(X, y)[0], atol=1e-12)


@pytest.mark.parametrize("size", [1, 300])
def test_omitted_and_weightless_rows(size):
    X, y = plain(900)
    weights, kept = np.ones(900), np.arange(900) >= 302
    X[:300, 1], y[300], X[301], weights[301] = np.nan, np.nan, 1e308, 0
    for values in (X, np.ma.masked_array(np.nan_to_num(X), np.isnan(X))):
        fit = streamed(size, values, y, weights, nan_policy="omit").update(X[:0], y[:0]).ols()
        assert fit.nobs == kept.sum()
        assert_exact(fit, exact(X[kept], y[kept]))


def test_float32_only_if_every_row_was():
    X, y = plain()
    equations = NormalEquations().update(X[:0], y[:0]).update(X.astype(np.float32), y)
    assert equations.ols().coef.dtype == np.float32
    assert equations.update(X, y).ols().coef.dtype == np.float64


def test_a_refused_or_interrupted_chunk_changes_nothing(monkeypatch):
    X, y = plain()
    frame = pd.DataFrame(X, columns=list("abcd"))
    equations = NormalEquations().update(X, y).update(frame, y)
    before = pickle.dumps(equations)
    for arguments, message in [
        ((frame.assign(c=np.nan), y), "NaN at row 0, column 'c'"),
        ((X, y + np.inf), "infinity"),
        ((X, y, -np.ones(120)), "Negative"),
        ((X[:, :3], y), r"X has 3 column\(s\), but the earlier rows had 4"),
        ((X[0], y[:4]), "reshape"),
        ((X, np.c_[y, y]), "y has 2 column"),
        ((frame[list("bacd")], y), "Column 0 of X is 'b', but it was 'a'"),
        ((X, y[1:]), "inconsistent numbers"),
    ]:
        with pytest.raises(ValueError, match=message):
            equations.update(*arguments)

    class Interrupted(kernels.Tallies):
        def merged(self, first, second):
            super().merged(first, second)
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(kernels, "Tallies", Interrupted)
        equations.update(X, y)
    assert pickle.dumps(equations) == before
    assert equations.ols().feature_names == tuple("abcd")


def test_sums_are_independent_of_their_terms():
    X, y = plain()
    first, second = NormalEquations().update(X[:50], y[:50]), NormalEquations().update(X[50:], y[50:])
    total, alone = first + second + NormalEquations(), sum([first])
    alone.update(X, y)
    assert (first.nobs, second.nobs, total.nobs, alone.nobs) == (50, 70, 120, 170)
    assert_exact(first.ols(), exact(X[:50], y[:50]))
    with pytest.raises(TypeError):
        first + 1
    with pytest.raises(ValueError, match="earlier rows had 4"):
        first + NormalEquations().update(X[:, :2], y)


def test_a_pickle_resumes_bit_for_bit_and_holds_no_rows():
    X, y = plain(3000)
    X[:, 0] *= 1e200
    stopped = streamed(500, X[:1000], y[:1000])
    resumed = pickle.loads(pickle.dumps(stopped))
    assert len(pickle.dumps(stopped)) < 1500
    assert_array_equal(*(equations.update(X[1000:], y[1000:]).ols().coef for equations in (stopped, resumed)))
    assert pickle.loads(pickle.dumps(NormalEquations())).nobs == 0


def test_what_cannot_be_solved_says_why():
    X, y = plain()
    for equations in (NormalEquations(), NormalEquations().update(X, y, 0)):
        with pytest.raises(ValueError, match="no rows to fit"):
            equations.ols()
    with pytest.raises(TypeError, match="in update"):
        streamed(50, X, y).lasso(sample_weight=y)
    with pytest.raises(TypeError, match="one column of y at a time"):
        streamed(50, X, np.c_[y, y]).lasso_path()


@pytest.mark.parametrize("noise", [1.0, 1e-5], ids=["moments", "qr"])
@pytest.mark.parametrize("container", [np.asarray, np.asfortranarray, pl.DataFrame, lambda X: X[::-1].copy()[::-1]])
def test_a_chunk_that_threads_share(noise, container, monkeypatch):
    X, y = plain(20_001, 30, noise=noise)
    weights = np.arange(20_001) % 3
    monkeypatch.setattr("fastlinreg._passes.driver.thread_count", lambda: 3)
    fits = [NormalEquations().update(container(X), y, weights).ols() for _ in range(20)]
    monkeypatch.setattr("fastlinreg._runtime.pool.offer", lambda work, helpers: None)  # as if the pool were busy
    alone = NormalEquations().update(container(X), y, weights).ols()
    assert alone.nobs == np.count_nonzero(weights)
    assert_allclose(alone.coef, reference.ols(X, y, weights)[0], rtol=1e-10)
    for fit in fits:
        assert_array_equal(fit.coef, alone.coef)


def test_a_helper_that_comes_late_holds_no_rows(monkeypatch):
    queued = []
    monkeypatch.setattr("fastlinreg._passes.driver.thread_count", lambda: 2)
    monkeypatch.setattr("fastlinreg._runtime.pool.offer", lambda work, helpers: queued.append(work))
    X, y = plain(20_000, 30)
    equations, alive = NormalEquations().update(X, y), weakref.ref(X)
    del X
    assert alive() is None
    queued[0]()
    assert equations.nobs == 20_000


@pytest.mark.parametrize("size", [20, 150, 400])
def test_a_sound_sum_lets_short_chunks_add_their_moments(size):
    """Alone, a chunk with fewer rows than columns would need exact products or QR."""
    X, y = plain(2400, 200, noise=10)
    equations = streamed(size, X, y)
    assert equations._tally.allowance is not None
    assert_exact(equations.ols(), extended(X, y))
    assert pickle.loads(pickle.dumps(equations)).update(X[:150], y[:150])._tally.allowance is not None


@pytest.mark.parametrize("change", ["large and collinear", "large and exact", "a constant starts to vary"])
def test_chunks_that_outgrow_the_allowance_are_taken_with_care(change):
    X, y = plain(1000, 170, noise=10)
    rng = np.random.default_rng(1)
    if change == "a constant starts to vary":
        X[:, :2] = 0
        X[900:, :2] = rng.normal(size=(100, 1)) + 1e-5 * rng.normal(size=(100, 2))
    else:
        X[900:, :2] += 1e5 * rng.normal(size=(100, 1 if change == "large and collinear" else 2))
    y += X[:, 0] + X[:, 1]
    equations = NormalEquations().update(X[:900], y[:900])
    assert equations._tally.allowance is not None
    fit = equations.update(X[900:], y[900:]).ols()
    assert max(errors(fit, extended(X, y)).values()) < 1e-9  # the moments would leave 1e-6
