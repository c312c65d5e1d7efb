"""The lasso and the elastic net, by their optimality conditions, closed forms and the reference."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from support.exact import exact
from support.optimality import kkt_violation, random_lasso
from support.problems import conditioned, dummies, plain

from fastlinreg import enet_path, lasso, lasso_path, ols, reference

SHAPES = [(80, 10), (40, 500)]  # by the Gram matrix, and by working sets
each_shape = pytest.mark.parametrize("shape", SHAPES)


def assert_optimal(X, y, fit, alpha, bound=3e-6, **options):
    assert kkt_violation(X, y, fit.coef, fit.intercept, alpha, **options) <= bound


@pytest.mark.parametrize("seed", range(100, 300))
def test_random_problems(seed):
    X, y, alpha, options = random_lasso(seed)
    assert_optimal(X, y, lasso(sparse.csc_array(X) if seed % 3 == 0 else X, y, alpha, **options), alpha, **options)


@pytest.mark.parametrize("seed", range(40))
def test_random_paths(seed):
    X, y, _, options = random_lasso(seed)
    options = {"l1_ratio": 1.0, **options}
    options["l1_ratio"] = options["l1_ratio"] or 0.3
    del options["fit_intercept"]
    X, y = X - np.round(X.mean(axis=0)), y - 3
    alphas, coefs, _ = enet_path(sparse.csr_array(X) if seed % 3 == 0 else X, y, alphas=20, eps=1e-2, **options)
    for alpha, coef in zip(alphas, coefs.T, strict=True):
        assert kkt_violation(X, y, coef, 0, alpha, fit_intercept=False, **options) < 3e-6


@each_shape
def test_the_grid_starts_where_the_first_penalised_feature_enters(shape):
    X, y = plain(*shape)
    factors = np.arange(shape[1]) > 1
    first = lasso_path(X, y, penalty_factor=factors)[0][0]
    coefs = lasso_path(X, y, alphas=[first * 1.0001, first * 0.999], penalty_factor=factors)[1]
    assert_allclose(coefs[:2, 0], ols(X[:, :2], y, fit_intercept=False).coef, rtol=1e-7)
    assert np.count_nonzero(coefs[2:], axis=0).tolist() == [0, 1]


def test_an_orthonormal_design_is_soft_thresholded():
    n, alpha = 60, 0.03
    X, y = conditioned(n, 9, 1) / np.sqrt(n), plain(n)[1]
    free = ols(X, y).coef
    want = np.sign(free) * np.maximum(abs(free) - n * alpha, 0)
    assert 0 < np.count_nonzero(want) < 9
    assert_allclose(lasso(X, y, alpha).coef, want, atol=1e-12)


@each_shape
@pytest.mark.parametrize("l1_ratio", [1.0, 0.4])
def test_agrees_with_the_reference(shape, l1_ratio):
    X, y = plain(*shape)
    weights, alpha = np.linspace(0.5, 2, len(y)), 0.1 * y.std()
    coef, intercept = reference.lasso(X, y, alpha, l1_ratio, weights, sweeps=300)
    fit = lasso(X, y, alpha, l1_ratio=l1_ratio, sample_weight=weights, tol=1e-10)
    assert_allclose([*fit.coef, fit.intercept], [*coef, intercept], atol=1e-6)


@each_shape
def test_the_gap_is_the_true_one_and_running_out_warns(shape):
    X, y = plain(*shape)
    X = X.cumsum(axis=1)
    with pytest.warns(ConvergenceWarning, match=r"duality gap: \d"):
        stopped = lasso(X, y, 0.05, max_iter=1)
    assert stopped.n_iter == 1
    assert_allclose(stopped.dual_gap, reference.duality_gap(X, y, stopped.coef, 0.05), rtol=1e-7)
    for tol in (1e-1, 1e-4, 1e-9, 0):
        fit = lasso(X, y, 0.05, tol=tol)
        assert fit.dual_gap <= (tol + 1e-11) * y.var()
        assert_allclose(fit.dual_gap, reference.duality_gap(X, y, fit.coef, 0.05), atol=1e-9 * y.var())


@pytest.mark.parametrize("p", [160, 1000])
def test_a_tiny_alpha_on_wide_data_finds_the_planted_answer(p):
    X, alpha, want = np.random.default_rng(1).normal(size=(120, p)), 1e-6, np.zeros(p)
    want[[40, 90, 150]] = 2.0, -1.0, 1.5
    A = X[:, want != 0] - X[:, want != 0].mean(axis=0)
    y = X @ want + len(X) * alpha * A @ np.linalg.solve(A.T @ A, np.sign(want[want != 0]))
    assert_allclose(lasso(X, y, alpha).coef, want, atol=1e-6)


@each_shape
@pytest.mark.parametrize("container", [np.asarray, sparse.csc_array])
def test_huge_means_do_not_disturb_it(shape, container):
    X, y = plain(*shape)
    X = np.round(X * 1024) / 1024
    shifted = X + 2.0**27 * (np.arange(shape[1]) % 2)
    assert_allclose(lasso(container(shifted), y, 0.3, tol=1e-10).coef, lasso(X, y, 0.3, tol=1e-10).coef, atol=1e-7)


@each_shape
@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e-200, 1), (1e200, 1), (1, 1e-200), (1e100, 1e140), (1e-9, 1e9)])
def test_extreme_magnitudes(shape, x_unit, y_unit):
    X, y = plain(*shape)
    scaled = lasso(X * x_unit, y * y_unit, 0.3 * x_unit * y_unit, tol=1e-10)
    assert_allclose(scaled.coef * x_unit / y_unit, lasso(X, y, 0.3, tol=1e-10).coef, atol=1e-8)


@each_shape
def test_standardize_equals_scaling_by_hand(shape):
    X, y = plain(*shape)
    X *= np.geomspace(1e-5, 1e5, shape[1])
    want = lasso(X / X.std(axis=0), y, 0.3, l1_ratio=0.7, tol=1e-10).coef / X.std(axis=0)
    assert_allclose(lasso(X, y, 0.3, l1_ratio=0.7, standardize=True, tol=1e-10).coef, want, rtol=1e-6)


@each_shape
def test_no_penalty_is_least_squares_and_no_l1_is_ridge(shape):
    X, y = plain(*shape)
    assert_array_equal(lasso(X, y, 0).coef, ols(X, y).coef)
    near, end = lasso_path(X, y, alphas=[0, 1e-6])[1].T
    assert_allclose(X @ end, ols(X, y, fit_intercept=False).predict(X), atol=1e-10)
    assert_allclose(end, near, atol=1e-4)
    assert_allclose(lasso(X, y, 0.5, l1_ratio=0).coef, exact(X, y, alpha=0.5 * len(y)).coef, atol=1e-5)


@each_shape
def test_a_flat_target_and_an_empty_column(shape):
    X, y = plain(*shape)
    X[:, 1] = 0
    assert_optimal(X, y, lasso(X, y, 0.1), 0.1)
    flat = lasso(X, np.full(len(y), 4.0), 0.1)
    assert (flat.coef.any(), flat.intercept, flat.dual_gap) == (False, 4, 0)


@each_shape
def test_targets_are_independent(shape):
    X, y = plain(*shape, targets=3)
    fit = lasso(X, y, 0.2, tol=1e-10)
    assert fit.dual_gap.shape == fit.n_iter.shape == fit.intercept.shape == (3,)
    assert_allclose(fit.coef, [lasso(X, target, 0.2, tol=1e-10).coef for target in y.T], atol=1e-8)


@each_shape
def test_containers_and_omitted_rows(shape):
    X, y = plain(*shape)
    X = np.round(X * 8)
    want = lasso(X[1:], y[1:], 2.0, tol=1e-10).coef
    frame = pd.DataFrame({j: column.astype("Int16" if j % 2 else "Float64") for j, column in pd.DataFrame(X).items()})
    for form in (np.asfortranarray(X), X.astype("i2"), X.astype("f4"), frame, sparse.coo_array(X)):
        assert_allclose(lasso(form, y, 2.0, tol=1e-10, sample_weight=np.arange(len(y)) > 0).coef, want, atol=1e-6)
    X[0, 3] = np.nan
    for form in (X, sparse.csr_array(X)):
        assert_allclose(lasso(form, y, 2.0, tol=1e-10, nan_policy="omit").coef, want, atol=1e-8)
        with pytest.raises(ValueError, match="NaN at row 0, column 3"):
            lasso(form, y, 2.0)


@each_shape
def test_a_warm_start_and_a_random_order_reach_the_same_answer(shape):
    X, y = plain(*shape)
    cold = lasso(X, y, 0.2, tol=1e-10)
    start = cold.coef.copy()
    assert lasso(X, y, 0.2, coef_init=start).n_iter == 0
    assert_array_equal(start, cold.coef)
    assert_allclose(lasso(X, y, 0.2, coef_init=np.ones(shape[1]), tol=1e-10).coef, cold.coef, atol=1e-8)
    first, again, other = (lasso(X, y, 0.2, tol=0.1, selection="random", random_state=s).coef for s in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)
    assert_allclose(lasso(X, y, 0.2, selection="random", tol=1e-10).coef, cold.coef, atol=1e-8)


def test_a_given_gram_matrix_is_used_checked_or_recomputed():
    X, y = plain()
    centered, want = X - X.mean(axis=0), lasso(X, y, 0.1).coef
    gram = centered.T @ centered
    for given in (gram, gram.astype(np.float32)):
        assert_allclose(lasso(X, y, 0.1, precompute=given).coef, want, atol=1e-12)
    with pytest.warns(UserWarning, match="recomputing"):
        assert_allclose(lasso(X, y, 0.1, precompute=X.T @ X).coef, want, atol=1e-12)
    with pytest.raises(ValueError, match="did not pass validation"):
        lasso(centered, y, 0.1, precompute=gram + 1)
    with pytest.raises(ValueError, match="has shape"):
        lasso(X, y, 0.1, precompute=gram[1:])


@pytest.mark.parametrize("alpha", [1.5, 0.01])  # by working sets, and by the Gram matrix
def test_tall_data_with_many_columns(alpha):
    X, y = plain(3000, 1100)
    assert_optimal(X, y, lasso(X, y, alpha), alpha)


def test_sparse_dummies_with_a_large_support():
    X = np.column_stack([dummies(3000, 400, seed=seed) for seed in range(3)])
    y = X @ np.random.default_rng(0).normal(size=1200) + plain(3000)[1]
    assert_optimal(X, y, lasso(sparse.csr_array(X), y, 1e-5), 1e-5)


def test_an_elastic_net_whose_support_is_too_large_for_a_gram_matrix():
    X, y = plain(20, 6000)
    fit = lasso(X, y, 30.0, l1_ratio=1e-4)
    assert np.count_nonzero(fit.coef) > 5000
    assert_optimal(X, y, fit, 30.0, l1_ratio=1e-4)


def test_a_path_for_several_targets_is_the_multi_task_one():
    X, y = plain(targets=3)
    alphas, coefs, _ = lasso_path(X, y, alphas=5, eps=0.1)
    assert coefs.shape == (3, 4, 5)
    assert_array_equal((coefs != 0).all(axis=0), (coefs != 0).any(axis=0))
    assert_allclose(alphas[0], np.linalg.norm(X.T @ y, axis=1).max() / len(y))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"alpha": -1}, ValueError, "alpha must be a finite number, 0 or more, not -1"),
        ({"alpha": [1, 2]}, TypeError, "alpha must be a finite number"),
        ({"l1_ratio": 1.5}, ValueError, "l1_ratio must be a number from 0 to 1"),
        ({"penalty_factor": [1, 1]}, ValueError, "one number for each of the 4 features"),
        ({"penalty_factor": [1, 1, -1, 1]}, ValueError, "zero or more"),
        ({"coef_init": [0, 0]}, ValueError, "coef_init must hold finite coefficients"),
        ({"max_iter": 0}, ValueError, "max_iter must be an integer, 1 or more"),
        ({"selection": "greedy"}, ValueError, "selection must be"),
    ],
)
def test_bad_arguments(options, error, message):
    with pytest.raises(error, match=message):
        lasso(*plain(), **options)


@pytest.mark.parametrize(
    "options", [{"alphas": []}, {"alphas": [1, np.nan]}, {"alphas": [-1]}, {"eps": 0}, {"l1_ratio": 0}]
)
def test_bad_grids(options):
    with pytest.raises(ValueError, match=r"alphas|eps"):
        enet_path(*plain(), **options)


@pytest.mark.parametrize("shape", [(2000, 110), (60, 400)])
@pytest.mark.parametrize("factor", [1e3, 1e12, 1e35, 1e200])
def test_a_huge_start_does_not_spoil_the_answer(shape, factor):
    X, y = plain(*shape)
    fit = lasso(X, y, 0.5, tol=1e-10, coef_init=lasso(X, y, 0.5).coef * factor + 1)
    assert kkt_violation(X, y, fit.coef, fit.intercept, 0.5) < 1e-10
