"""Cross-validation against brute-force refits."""

import numpy as np
import pandas as pd
import pytest
import sklearn
import sklearn.linear_model
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import model_selection
from sklearn.metrics import mean_absolute_error, r2_score
from support.exact import exact
from support.problems import dummies, plain
from threadpoolctl import threadpool_info

from fastlinreg import ElasticNetCV, LassoCV, RidgeCV, lasso, reference, ridge
from fastlinreg._solvers.direct.dual import Dual
from fastlinreg._solvers.direct.primal import Primal

ALPHAS = np.array([1e-2, 1.0, 30.0, 1e3])
SPLITTERS = {
    "int": 4,
    "shuffled": model_selection.KFold(3, shuffle=True, random_state=0),
    "random": model_selection.ShuffleSplit(9, test_size=0.3, train_size=0.5, random_state=0),
    "repeated": model_selection.RepeatedKFold(n_splits=3, n_repeats=5, random_state=0),
    "time": model_selection.TimeSeriesSplit(3, gap=2),
    "bootstrap": [(np.arange(60) ** 2 % 23, np.arange(20, 30)), (np.arange(5, 30), np.array([0, 1, 1, 2, 3]))],
}


def splits(cv, X):
    return list(model_selection.check_cv(cv).split(X))


def weights_for(y):
    return 1.0 * (np.arange(len(y)) % 11 != 4) + np.arange(len(y)) % 11 % 4


@pytest.mark.parametrize("cv", SPLITTERS.values(), ids=SPLITTERS)
@pytest.mark.parametrize("shape", [(300, 6), (40, 90)])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_ridge_folds(cv, shape, fit_intercept):
    X, y = plain(*shape, targets=3, noise=3)
    w, want = weights_for(y), []
    for train, test in splits(cv, X):
        models = [reference.ridge(X[train], y[train], alpha, w[train], fit_intercept) for alpha in ALPHAS]
        want.append(
            [r2_score(y[test], X[test] @ c.T + b, sample_weight=w[test], multioutput="raw_values") for c, b in models]
        )
    model = RidgeCV(ALPHAS, cv=cv, alpha_per_target=True, fit_intercept=fit_intercept).fit(X, y, w)
    assert_allclose(model.score_path_, np.mean(want, axis=0), atol=1e-8)
    assert_allclose(model.alpha_, ALPHAS[np.mean(want, axis=0).argmax(axis=0)])
    assert_allclose(
        model.coef_, ridge(X, y, model.alpha_, sample_weight=w, fit_intercept=fit_intercept).coef, atol=1e-11
    )


@pytest.mark.parametrize("cv", [None, 3])
@pytest.mark.parametrize("shape", [(60, 6), (30, 70)])
@pytest.mark.parametrize("scoring", [None, "r2", "neg_mean_squared_error", "neg_root_mean_squared_error"])
def test_the_targets_units_do_not_change_the_choice(cv, shape, scoring):
    X, Y = plain(*shape, targets=3, noise=12)
    units, alphas = np.array([1e-200, 1, 1e200]), np.geomspace(1e-2, 1e4, 13)

    def chosen(Y, **options):
        return RidgeCV(alphas, cv=cv, scoring=scoring, **options).fit(X, Y).alpha_

    each = chosen(Y, alpha_per_target=True)
    assert each.max() > alphas[0]
    assert_allclose(chosen(Y * units, alpha_per_target=True), each)
    assert chosen(Y * 1e-200) == chosen(Y) == chosen(Y * 1e200)
    unitless = scoring == "r2" or (scoring is None and cv)
    assert chosen(Y * units) == (chosen(Y) if unitless else each[2])


def test_a_huge_target_of_weight_zero_does_not_hide_the_errors():
    X, y = plain(60, 6, noise=3)
    weights, huge = np.arange(60) != 7, np.where(np.arange(60) == 7, 1e300, y)
    found, want = (RidgeCV(ALPHAS, cv=3).fit(X, each, weights).score_path_ for each in (huge, y))
    assert_allclose(found, want)


@pytest.mark.parametrize("shape", [(90, 12), (18, 40)])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("dependent", [False, True])
def test_ill_conditioned_folds_do_not_solve_each_alpha(shape, fit_intercept, dependent, monkeypatch):
    rng, order = np.random.default_rng(0), min(shape)
    X = rng.normal(size=(shape[0], order)) * np.geomspace(1, 1e-4, order) @ rng.normal(size=(order, shape[1]))
    if dependent:
        X[:, 0], X[:, 1] = X[:, 2], 3
    Y = X @ rng.normal(size=(shape[1], 8)) + 0.1 * rng.normal(size=(shape[0], 8))
    Y[:, 1] = 0
    alphas, w, solves = np.geomspace(1e-9, 1e-5, 10), 1.0 + np.arange(len(X)) % 3, []
    for kind in (Primal, Dual):
        monkeypatch.setattr(kind, "solve", lambda *given, solve=kind.solve: solves.append(1) or solve(*given))
    options = {"scoring": "neg_mean_squared_error", "alpha_per_target": True, "fit_intercept": fit_intercept}
    model = RidgeCV(alphas, cv=3, **options).fit(X, Y, w)
    assert len(solves) <= 3 + len(set(model.alpha_))
    for place in (0, 9):
        errors = []
        for train, test in splits(3, X):
            want = exact(X[train], Y[train, 0], w[train], alphas[place], fit_intercept)
            errors.append(np.average((Y[test, 0] - X[test] @ want.coef - want.intercept) ** 2, weights=w[test]))
        assert_allclose(-model.score_path_[place, :2], [np.mean(errors), 0], rtol=1e-8)


def left_out_errors(X, y, w, alphas, solve):
    def error(i, alpha):
        coef, intercept = solve(np.delete(X, i, 0), np.delete(y, i, 0), alpha, np.delete(w, i))
        return y[i] - X[i] @ coef.T - intercept

    return np.moveaxis([[error(i, alpha) for alpha in alphas] for i in range(len(y))], 1, -1)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize("shape", [(40, 5), (12, 11), (12, 12), (15, 90)])
@pytest.mark.parametrize("targets", [1, 20])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_leave_one_out(container, shape, targets, fit_intercept):
    X, y = plain(*shape, targets=targets)
    w = weights_for(y)
    errors = left_out_errors(X, y, w, ALPHAS, lambda *data: reference.ridge(*data, fit_intercept))
    want = w[:, None, None] * errors**2
    model = RidgeCV(ALPHAS, store_cv_results=True, fit_intercept=fit_intercept).fit(container(X), y, w)
    assert_allclose(model.cv_results_, want, rtol=1e-6, atol=1e-12)
    assert_allclose(model.best_score_, -want.mean(axis=(0, 1)).min(), rtol=1e-8)
    model.set_params(scoring="neg_mean_absolute_error", alpha_per_target=True).fit(container(X), y, w)
    assert_allclose(model.best_score_, -np.average(abs(errors), axis=0, weights=w).min(axis=1).squeeze(), rtol=1e-7)


def exactly(X, y, alpha, w):
    return exact(X, y, w, alpha)[:2]


@pytest.mark.parametrize("case", ["tiny alpha", "huge weights", "near exact", "units", "lone dummy", "repeated row"])
@pytest.mark.parametrize("shape", [(24, 4), (12, 70)])
def test_hard_data(case, shape):
    (X, y), alphas = plain(*shape, noise=1e-7 if case == "near exact" else 1), [1e-11, 1e-8, 1.0]
    w = np.geomspace(1e8, 1e11, len(y)) if case == "huge weights" else np.ones(len(y))
    if case == "units":
        X[:, :2] *= [1e7, 1e-4]
    elif case == "lone dummy":
        X[:, 0] = np.arange(len(y)) == 3
    elif case == "repeated row":
        X[1] = X[0]
    want = w[:, None] * left_out_errors(X, y, w, alphas, exactly) ** 2
    assert_allclose(RidgeCV(alphas).fit(X, y, w).score_path_, -want.mean(axis=0), rtol=1e-5)

    scores = []
    for train, test in splits(3, X):
        models = [exactly(X[train], y[train], alpha, w[train]) for alpha in alphas]
        scores.append([1 - r2_score(y[test], X[test] @ c + b, sample_weight=w[test]) for c, b in models])
    assert_allclose(1 - RidgeCV(alphas, cv=3).fit(X, y, w).score_path_, np.mean(scores, axis=0), rtol=1e-5, atol=3e-16)


@pytest.mark.parametrize("shape", [(70_000, 9), (150, 400)])
def test_leave_one_out_in_many_blocks(shape):
    X, y = plain(*shape, targets=12, noise=5)
    options = {"alphas": np.geomspace(10, 1e4, 25), "alpha_per_target": True}
    ours, theirs = (kind(**options).fit(X, y) for kind in (RidgeCV, sklearn.linear_model.RidgeCV))
    assert_allclose(ours.best_score_, theirs.best_score_, rtol=1e-9)
    assert_allclose(ours.coef_, ridge(X, y, ours.alpha_).coef, atol=1e-11)


def test_a_splitter_that_leaves_one_row_out():
    X, y = plain(70, 9, noise=6)
    by_splits, exact_formula = (RidgeCV(ALPHAS, cv=cv).fit(X, y) for cv in (model_selection.LeaveOneOut(), None))
    assert_allclose(by_splits.score_path_, 1 + exact_formula.score_path_ / y.var())


def test_scorers_see_each_folds_model_and_rows():
    X, y = plain()
    frame = pd.DataFrame(X, columns=list("abcd"))

    def by_hand(model, X, y):
        return -mean_absolute_error(y, model.predict(X[list("abcd")]))

    want = sklearn.linear_model.RidgeCV(ALPHAS, cv=3, scoring="neg_mean_absolute_error").fit(X, y)
    for scoring in (by_hand, "neg_mean_absolute_error"):
        assert_allclose(RidgeCV(ALPHAS, cv=3, scoring=scoring).fit(frame, y).best_score_, want.best_score_)


@pytest.mark.parametrize("cv", SPLITTERS.values(), ids=SPLITTERS)
def test_lasso_folds_against_the_reference(cv):
    X, y = plain(300, 5, noise=3)
    w, model = weights_for(y), ElasticNetCV(l1_ratio=[0.3, 1], alphas=3, eps=0.02, cv=cv, tol=1e-10)
    model.fit(X, y, w)
    for (r, a, fold), error in np.ndenumerate(model.mse_path_):
        train, test = splits(cv, X)[fold]
        coef, intercept = reference.lasso(X[train], y[train], model.alphas_[r, a], [0.3, 1][r], w[train], sweeps=60)
        assert_allclose(error, np.average((y[test] - X[test] @ coef - intercept) ** 2, weights=w[test]), rtol=1e-6)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(200, 8), (45, 500)])
@pytest.mark.parametrize("noise", [1, 1e-7])
def test_nothing_held_out_leaks_into_standardizing(container, shape, noise):
    X = plain(*shape)[0]
    X[:10, 0] *= 1e3
    X[:, -3:] = dummies(len(X), 3)[np.argsort(dummies(len(X), 3)[:, 2])]  # one level is in one fold only
    y = X[:, :3] @ [1e-3, 2, -1] + noise * plain(len(X), seed=1)[1]
    options = {"standardize": True, "penalty_factor": np.arange(shape[1]) != 1, "tol": 1e-10}
    model = LassoCV(alphas=[1e-1, 1e-2, 1e-7 if shape[1] < 100 else 1e-3], cv=3, **options).fit(container(X), y)
    for (a, fold), error in np.ndenumerate(model.mse_path_):
        train, test = splits(3, X)[fold]
        assert_allclose(error, lasso(X[train], y[train], model.alphas_[a], **options).mse(X[test], y[test]), rtol=1e-4)
    assert_allclose(model.coef_, lasso(X, y, model.alpha_, **options).coef, atol=1e-7)


def test_the_grid_and_attributes_are_scikit_learns():
    X, y = plain(100, 12, noise=5)
    ours, theirs = (
        kind(l1_ratio=[0.2, 0.9], tol=1e-10).fit(X, y) for kind in (ElasticNetCV, sklearn.linear_model.ElasticNetCV)
    )
    for name in ("alphas_", "mse_path_", "alpha_", "l1_ratio_", "coef_", "intercept_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-6, strict=True)


def test_the_one_standard_error_rule(capsys):
    X, y = plain(100, 12, noise=5)
    blas, model = threadpool_info(), LassoCV(alpha_rule="1se", verbose=True).fit(X, y)
    means, best = model.mse_path_.mean(axis=1), model.mse_path_.mean(axis=1).argmin()
    limit = means[best] + model.mse_path_[best].std(ddof=1) / np.sqrt(5)
    assert model.alpha_ == model.alphas_[means <= limit].max() > model.alphas_[best]
    assert "5/5" in capsys.readouterr().err
    assert threadpool_info() == blas


@pytest.mark.parametrize("kind", [RidgeCV, LassoCV])
def test_groups_with_and_without_routing(kind):
    (X, y), groups, cv = plain(noise=5), np.arange(120) % 7, model_selection.GroupKFold(3)
    path = "score_path_" if kind is RidgeCV else "mse_path_"
    want = getattr(kind(cv=list(cv.split(X, y, groups))).fit(X, y), path)
    assert_allclose(getattr(kind(cv=cv).fit(X, y, groups=groups), path), want)
    with sklearn.config_context(enable_metadata_routing=True):
        assert_allclose(getattr(kind(cv=cv).fit(X, y, groups=groups), path), want)
    with pytest.raises(ValueError, match="groups has no effect"):
        kind(cv=3).fit(X, y, groups=groups)


@pytest.mark.parametrize("model", [RidgeCV(), RidgeCV(cv=3), LassoCV(cv=3)])
@pytest.mark.parametrize("shape", [(60, 4), (60, 500)])
def test_a_bad_value_is_placed_in_the_whole_data(model, shape):
    X, y = plain(*shape)
    X[50, 2] = np.nan
    with pytest.raises(ValueError, match="NaN at row 50, column 2"):
        model.fit(X, y, np.arange(60) % 2 == 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alphas": [1, 0]}, r"alphas\[1\] == 0, must be > 0"),
        ({"cv": 500}, "n_splits=500 and n_samples=120"),
        ({"cv": []}, "at least one split"),
        ({"cv": [([0, 1], [500])]}, "not rows of X"),
        ({"cv": 3, "store_cv_results": True}, "incompatible"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        RidgeCV(**options).fit(*plain())


@pytest.mark.parametrize("kind", [LassoCV, RidgeCV])
def test_a_fold_of_zero_weights_is_as_if_absent(kind):
    X, y = plain(100, 4)
    options = {"alphas": [0.001, 0.1, 10]}
    weighted, without = kind(cv=5, **options).fit(X, y, np.arange(100) >= 20), kind(cv=4, **options).fit(X[20:], y[20:])
    assert weighted.alpha_ == without.alpha_
    assert_allclose(weighted.coef_, without.coef_)
    with pytest.raises(ValueError, match="Every split has a side"):
        kind(cv=5).fit(X, y, np.arange(100) < 20)


def test_leave_one_out_keeps_its_digits_beside_a_huge_mean():
    X, y = plain(50, 3, noise=0.01)
    X[:, 0] = np.round(X[:, 0] * 1024) / 1024
    near, far = (
        RidgeCV([1e-6], store_cv_results=True).fit(X + np.r_[level, 0, 0], y).cv_results_ for level in (0, 2.0**40)
    )
    assert_allclose(far, near, rtol=1e-7)
