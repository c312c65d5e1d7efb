"""What RidgeCV gives a scorer, and what it does with the answer."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.metrics import get_scorer, make_scorer, mean_absolute_error
from sklearn.model_selection import LeaveOneOut, check_cv
from support.problems import plain

from fastlinreg import RidgeCV, reference

X, y = plain(30, 3, noise=2)
WEIGHTS = np.arange(30.0) % 4
each_cv = pytest.mark.parametrize("cv", [None, 3])


def errors_by_fold(cv):
    folds = []
    for train, test in check_cv(cv or LeaveOneOut()).split(X):
        coef, intercept = reference.ridge(X[train], y[train], 2.0, WEIGHTS[train])
        folds.append(abs(y[test] - X[test] @ coef - intercept))
    return np.reshape(folds, (cv or 1, -1))


def score(cv, scoring, **metadata):
    return -RidgeCV([2.0], cv=cv, scoring=scoring).fit(X, y, WEIGHTS, **metadata).best_score_


@each_cv
@pytest.mark.parametrize("routing", [False, True])
def test_weights_go_only_to_a_scorer_that_wants_them(cv, routing):
    errors = errors_by_fold(cv)
    with sklearn.config_context(enable_metadata_routing=True):
        declines, asks = (
            get_scorer("neg_mean_absolute_error").set_score_request(sample_weight=r) for r in (False, True)
        )
    with sklearn.config_context(enable_metadata_routing=routing):
        assert_allclose(score(cv, "neg_max_error"), errors.max(axis=1).mean())
        own = make_scorer(lambda y_true, y_pred: -abs(y_true - y_pred).mean())
        for scoring in (declines, own, lambda model, X, y: -mean_absolute_error(y, model.predict(X))):
            assert_allclose(score(cv, scoring), errors.mean())
        for scoring in (asks, "neg_mean_absolute_error"):
            assert_allclose(score(cv, scoring), np.average(errors, 1, WEIGHTS.reshape(errors.shape)).mean())


@each_cv
def test_a_scorer_may_ask_for_other_weights(cv):
    errors, others = errors_by_fold(cv), np.arange(30.0)
    with sklearn.config_context(enable_metadata_routing=True):
        scoring = get_scorer("neg_mean_absolute_error").set_score_request(sample_weight="stakes")
        assert_allclose(score(cv, scoring, stakes=others), np.average(errors, 1, others.reshape(errors.shape)).mean())


@each_cv
def test_an_undefined_score_is_passed_over(cv):
    def undefined_when_flat(model, X, y):
        spread = model.predict(X).std()
        return np.nan if spread < y.std() / 4 else -spread

    model = RidgeCV([1e9, 1e-3, 1.0], cv=cv, scoring=undefined_when_flat).fit(X, y)
    assert np.isnan(model.score_path_[0])
    assert (model.alpha_, model.best_score_) == (1.0, model.score_path_[2])
    with pytest.raises(ValueError, match="No alpha can be chosen for target 1"):
        RidgeCV(cv=cv, scoring=lambda _, X, y: np.nan if y[0] == 7 else 0, alpha_per_target=True).fit(
            X, np.c_[y, [7] * 30]
        )


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")
def test_r_squared_on_folds_of_one_row_is_refused():
    with pytest.raises(ValueError, match="the score of every one is undefined"):
        RidgeCV(cv=LeaveOneOut(), scoring="r2").fit(X, y)


def test_folds_without_variance_still_choose_by_their_errors():
    features, steps = np.repeat(X[:10], 3, axis=0), np.repeat(X[:10] @ [1, 2, 3], 3)
    for weights in (None, np.arange(30) % 3 == 0):
        assert RidgeCV([1e3, 1e-3], cv=10).fit(features, steps, weights).alpha_ == 1e-3
