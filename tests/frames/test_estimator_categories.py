"""`categorical_features`: each estimator on a frame is the same estimator on dummies made by hand."""

import inspect
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from support.shops import SIZES, TOWNS, dummies, least_squares, shops

import fastlinreg
from fastlinreg import BayesianRidge, LinearRegression, Ridge, RidgeClassifierCV, RidgeCV, SGDRegressor

PUBLIC = [getattr(fastlinreg, name) for name in fastlinreg.__all__]
ESTIMATORS = [kind for kind in PUBLIC if inspect.isclass(kind) and issubclass(kind, BaseEstimator)]
each_estimator = pytest.mark.parametrize("kind", ESTIMATORS)
LEVELS = {"categorical_features": "from_dtype"}
OPTIONS = {
    "Lasso": {"alpha": 0.1},
    "ElasticNet": {"alpha": 0.1},
    "LassoLars": {"alpha": 0.1},
    "Lars": {"n_nonzero_coefs": 5},
    "SGDRegressor": {"random_state": 0},
    "RidgeClassifier": {"class_weight": "balanced"},
}
X, y = shops()


def prepared(kind):
    """Return a model for the frame, one for the dummies, those dummies, and a target."""
    options = OPTIONS.get(kind.__name__, {})
    target = np.digitize(y, [5, 8]) if is_classifier(kind()) else y
    return kind(**options, **LEVELS), kind(**options), dummies(X, (kind is LinearRegression,) * 2), target


@each_estimator
def test_a_frame_is_its_dummies(kind):
    model, plain, design, target = prepared(kind)
    weights = {"sample_weight": 1.0 + X.index % 3} if "sample_weight" in inspect.signature(kind.fit).parameters else {}
    model, plain = pickle.loads(pickle.dumps(model.fit(X, target, **weights))), plain.fit(design, target, **weights)
    assert (model.n_features_in_, list(model.feature_names_in_)) == (4, list(X))
    assert list(model.term_names_) == list(plain.term_names_) == list(design)
    assert {name: list(levels) for name, levels in model.levels_.items()} == {"town": TOWNS, "size": SIZES}
    # SGD steps differently on sparse rows, so only its score is close.
    assert_allclose(model.score(X, target, **weights), plain.score(design, target, **weights), atol=0.02)
    linear = getattr(model, "decision_function", model.predict)
    recoded = X[::-1].astype({"town": "category", "size": object})
    assert_allclose(linear(recoded)[::-1], design @ model.coef_.T + model.intercept_, atol=1e-9)
    if kind is not SGDRegressor:
        assert_allclose(linear(X), design @ plain.coef_.T + plain.intercept_, atol=1e-5)


@each_estimator
def test_refusals_leave_the_model_as_it_was(kind):
    model, plain, design, target = prepared(kind)
    with pytest.raises(TypeError, match='categorical_features="from_dtype"'):
        plain.fit(X, target)
    with pytest.raises(NotFittedError):
        model.term_names_  # noqa: B018
    before = model.fit(X, target).predict(X)
    for bad, message in [
        (X.assign(town=X["town"].mask(X.index == 7)), "no value at row 7"),
        (X.assign(town=[f"t{k}" for k in X.index]), "nearly a level for each row"),
        (X["town"], "Expected 2D array"),
        (X.rename(columns={"age": 3}), "only supported if all are strings"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            model.fit(bad, target)
    for bad, message in [(X.assign(town="york"), "not in the fit: 'york'"), (design, "feature names should match")]:
        with pytest.raises(ValueError, match=message):
            model.predict(bad)
    assert_array_equal(model.predict(X), before)
    assert model.fit(design.to_numpy(), target).levels_ == {}
    assert model.predict(design.to_numpy()).shape == before.shape


def test_an_array_is_refused_even_if_the_frame_had_no_names():
    model = Ridge(**LEVELS).fit(X.set_axis(range(4), axis=1), y)
    with pytest.raises(TypeError, match="must be a data frame"):
        model.predict(dummies(X).to_numpy(float))


def test_one_level_leaves_only_the_intercept():
    frame = X[["town"]].assign(town="ayr")
    assert_allclose(LinearRegression(**LEVELS).fit(frame, y).predict(frame), y.mean())


@pytest.mark.parametrize("kind", [LinearRegression, Ridge])
@pytest.mark.parametrize("first", ["fit", "partial_fit"])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("cut", [20, 110])
def test_partial_fit_takes_new_levels_and_a_new_base(kind, first, intercept, cut):
    model = getattr(kind(fit_intercept=intercept, **LEVELS), first)(X[:cut], y[:cut])
    assert list(model.levels_["town"]) == sorted(set(X["town"][:cut]))
    model.partial_fit(X[:0], y[:0]).partial_fit(X[cut:], y[cut:])
    design = dummies(X, (intercept, True) if kind is LinearRegression else (False, False))
    want = kind(fit_intercept=intercept).fit(design, y)
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(X), want.predict(design), atol=1e-9)
    assert (model.n_features_in_, list(model.term_names_)) == (4, list(design))
    assert_allclose(model.coef_, want.coef_, atol=1e-9)


def test_partial_fit_refuses_dummies_after_a_frame():
    model = LinearRegression(**LEVELS).fit(X, y)
    with pytest.raises(ValueError, match="holds numbers in some chunks"):
        model.partial_fit(X.assign(town=1), y)
    assert_allclose(model.coef_, least_squares(dummies(X, (True, True)), y))


def test_sgd_keeps_the_first_levels():
    model = SGDRegressor(random_state=0, **LEVELS).partial_fit(X, y, sample_weight=0)
    model.partial_fit(X[:200], y[:200]).partial_fit(X[:200:9], y[:200:9]).partial_fit(X[:9], y[:9], sample_weight=0)
    assert (model.n_features_in_, list(model.feature_names_in_)) == (4, list(X))
    assert list(model.levels_["town"]) == sorted(set(X["town"][:200]))
    before = model.coef_.copy()
    with pytest.raises(ValueError, match="not in the fit: 'york'. SGD cannot add a term"):  # noqa: RUF043
        model.partial_fit(X.assign(town="york"), y)
    assert_array_equal(model.coef_, before)


@pytest.mark.parametrize("scoring", [None, "neg_median_absolute_error", lambda m, X, y: r2_score(y, m.predict(X))])
def test_folds_share_the_levels_of_all_the_rows(scoring):
    model, plain = (RidgeCV(cv=KFold(5), scoring=scoring, **options) for options in (LEVELS, {}))
    assert_allclose(model.fit(X, y).score_path_, plain.fit(dummies(X), y).score_path_, rtol=1e-8)


def test_a_classifiers_folds():
    model, plain = (RidgeClassifierCV(cv=3, **options) for options in (LEVELS, {}))
    assert_allclose(model.fit(X, y > 6).score_path_, plain.fit(dummies(X), y > 6).score_path_)


def test_in_a_pipeline_and_a_search():
    folds, grid = KFold(3, shuffle=True, random_state=0), {"ridge__alpha": [0.1, 100]}
    ours = GridSearchCV(clone(make_pipeline(Ridge(**LEVELS))), grid, cv=folds).fit(X, y)
    plain = GridSearchCV(make_pipeline(Ridge()), grid, cv=folds).fit(dummies(X), y)
    assert_allclose(ours.cv_results_["mean_test_score"], plain.cv_results_["mean_test_score"])


def test_rows_in_another_order_only_warn():
    with pytest.warns(UserWarning, match="paired by position"):
        LinearRegression(**LEVELS).fit(X, y[::-1])


@pytest.mark.parametrize("kind", [kind for kind in ESTIMATORS if kind._reads_summaries])
def test_on_dask(kind):
    model, plain, design, _ = prepared(kind)
    frame = dd.from_pandas(X.assign(y=y), npartitions=4)
    lazy = frame[list(X)]
    with pytest.raises(TypeError, match='categorical_features="from_dtype"'):
        plain.fit(lazy, frame["y"])
    model.fit(lazy, frame["y"]), plain.fit(design, y)
    assert (model.n_features_in_, list(model.term_names_)) == (4, list(design))
    assert_allclose(model.predict(lazy).compute(), plain.predict(design), atol=1e-6)
    assert_allclose(model.score(lazy, frame["y"]), plain.score(design, y), atol=1e-8)
    if kind is BayesianRidge:
        assert_allclose(model.predict(lazy, return_std=True)[1].compute(), plain.predict(design, return_std=True)[1])
    if hasattr(kind, "partial_fit"):
        more = X.assign(town="aberdeen")
        whole = clone(model).fit(pd.concat([X, more, X], ignore_index=True), np.tile(y, 3))
        assert_allclose(model.partial_fit(more, y).partial_fit(lazy, frame["y"]).coef_, whole.coef_, atol=1e-9)


@each_estimator
def test_a_model_stored_without_the_parameter_opens_with_its_default(kind):
    state, model = kind().__getstate__(), object.__new__(kind)
    del state["categorical_features"]
    model.__setstate__(state)
    assert vars(model) == vars(kind())
