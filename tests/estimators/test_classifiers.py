"""The ridge classifiers and ridge_regression, against the normal equations and refits in plain NumPy."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import DataConversionWarning
from sklearn.metrics import accuracy_score, f1_score, make_scorer, roc_auc_score
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold

from fastlinreg import RidgeClassifier, RidgeClassifierCV, ridge_regression

ALPHAS = [0.1, 30.0, 3000.0]
each_classifier = pytest.mark.parametrize("kind", [RidgeClassifier, RidgeClassifierCV])


def problem(classes, rows=60, columns=4):
    """The labels are text, of unequal frequency."""
    rng = np.random.default_rng(classes)
    codes = rng.permutation(np.arange(rows) % (classes + 1) % classes)
    X = rng.normal(size=(rows, columns)) + rng.normal(size=(classes, columns))[codes] + 5
    return X, np.array(list("dcba"))[codes], rng.uniform(0.5, 2, rows)


def signs_of(y):
    if y.ndim == 2:
        return 2.0 * y - 1
    signs = np.where(y[:, None] == np.unique(y), 1.0, -1.0)
    return signs[:, 1:] if signs.shape[1] == 2 else signs


def solved(X, targets, weights, alpha):
    """Return the intercepts as the first row, and below them a row for each feature."""
    design = np.c_[np.ones(len(X)), X]
    penalty = np.diag([0] + [alpha] * X.shape[1])
    return np.linalg.solve(design.T @ (weights[:, None] * design) + penalty, design.T @ (weights[:, None] * targets))


def scores_of(X, answer):
    return answer[0] + X @ answer[1:]


def labels_of(scores, y):
    if y.ndim == 2:
        return (scores > 0).astype(int)
    return np.unique(y)[scores.argmax(axis=1) if scores.shape[1] > 1 else (scores[:, 0] > 0).astype(int)]


def balancing(y):
    return np.array([len(y) / len(set(y)) / (y == label).sum() for label in y])


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize("class_weight", [None, "balanced", {"c": 3.0}])
@pytest.mark.parametrize(("classes", "columns"), [(2, 4), (4, 4), (3, 90)])
def test_the_fit(classes, columns, class_weight, container):
    X, y, weights = problem(classes, columns=columns)
    factors = 1 if class_weight is None else balancing(y) if class_weight == "balanced" else np.where(y == "c", 3, 1)
    want = solved(X, signs_of(y), weights * factors, 2.0)
    model = RidgeClassifier(2.0, class_weight=class_weight).fit(container(X), y, weights)
    assert_allclose(model.coef_, want[1:].T.squeeze(), atol=1e-9, strict=True)
    assert_allclose(model.intercept_, want[0], atol=1e-9, strict=True)
    assert_allclose(model.decision_function(container(X)), scores_of(X, want).squeeze(), atol=1e-9, strict=True)
    predicted = labels_of(scores_of(X, want), y)
    assert_array_equal(model.predict(container(X)), predicted, strict=True)
    assert model.score(container(X), y, weights) == pytest.approx(np.average(predicted == y, weights=weights))


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_several_labels_for_a_row(container):
    X, _, weights = problem(2)
    y = (X[:, :2] > X[:, :2].mean(axis=0)).astype(int)
    want = labels_of(scores_of(X, solved(X, signs_of(y), weights, 1.0)), y)
    model = RidgeClassifier().fit(X, container(y), weights)
    predicted = model.predict(X)
    assert sparse.issparse(predicted) == (container is sparse.csr_array)
    assert_array_equal(sparse.csr_array(predicted).toarray(), want)
    assert_array_equal(model.classes_, [0, 1])
    assert model.score(X, container(y)) == pytest.approx((want == y).all(axis=1).mean())
    assert model.fit(X, y[:, 0]).predict(X).shape == (60,)


@pytest.mark.parametrize("container", [list, pd.Series, pd.Categorical, lambda y: y.astype(object)])
def test_containers_of_labels(container):
    X, y, _ = problem(3)
    model, want = (RidgeClassifier(class_weight="balanced").fit(X, labels) for labels in (container(y), y))
    assert_array_equal(model.predict(X), want.predict(X))
    assert model.score(X, container(y)) == want.score(X, y)


def test_one_class_and_a_column_of_labels():
    X, y, _ = problem(3)
    assert set(RidgeClassifier().fit(X, ["only"] * 60).predict(X)) == {"only"}
    with pytest.warns(DataConversionWarning):
        assert_array_equal(RidgeClassifier().fit(X, y[:, None]).coef_, RidgeClassifier().fit(X, y).coef_)


@pytest.mark.parametrize("scoring", [None, "accuracy", "f1_macro", "roc_auc"])
@pytest.mark.parametrize("classes", [2, 3, "several"])
def test_leave_one_out(classes, scoring):
    if (classes, scoring) == (3, "roc_auc"):
        pytest.skip("that needs probabilities")
    X, y, weights = problem(2 if classes == "several" else classes)
    y = (X[:, :3] > X[:, :3].mean(axis=0)).astype(int) if classes == "several" else y
    signs, want = signs_of(y), []
    for alpha in ALPHAS:
        left_out = np.array(
            [scores_of(X[i], solved(X, signs, weights * (np.arange(60) != i), alpha)) for i in range(60)]
        )
        if scoring is None:
            want.append(-(weights[:, None] * (left_out - signs) ** 2).mean())
        elif scoring == "roc_auc":
            want.append(roc_auc_score(y, left_out.squeeze(), sample_weight=weights))
        elif scoring == "accuracy":
            want.append(accuracy_score(y, labels_of(left_out, y), sample_weight=weights))
        else:
            want.append(f1_score(y, labels_of(left_out, y), sample_weight=weights, average="macro"))
    model = RidgeClassifierCV(ALPHAS, scoring=scoring, store_cv_results=True).fit(X, y, weights)
    assert_allclose(model.score_path_, want, rtol=1e-8)
    assert model.alpha_ == ALPHAS[np.argmax(want)]
    assert model.cv_results_.shape == (*signs.shape, 3)
    assert_allclose(model.coef_, solved(X, signs, weights, model.alpha_)[1:].T.squeeze(), atol=1e-9)


@pytest.mark.parametrize("scoring", [None, make_scorer(accuracy_score)])
@pytest.mark.parametrize("classes", [2, 4])
def test_folds_are_stratified_and_scored_by_accuracy(classes, scoring):
    X, y, weights = problem(classes)
    both, want = weights * balancing(y), np.zeros(3)
    for train, test in StratifiedKFold(4).split(X, y):
        for k, alpha in enumerate(ALPHAS):
            predicted = labels_of(scores_of(X[test], solved(X[train], signs_of(y)[train], both[train], alpha)), y)
            want[k] += np.average(predicted == y[test], weights=both[test]) / 4
    frame = pd.DataFrame(X, columns=list("wxyz"))
    model = RidgeClassifierCV(ALPHAS, cv=4, scoring=scoring, class_weight="balanced").fit(frame, y, weights)
    assert_allclose(model.score_path_, want)


def test_folds_of_rows_with_several_labels():
    X = problem(2)[0]
    y = X[:, :2] > X[:, :2].mean(axis=0)
    assert_array_equal(*(RidgeClassifierCV(ALPHAS, cv=cv).fit(X, y).score_path_ for cv in (3, KFold(3))))


@pytest.mark.parametrize("routing", [False, True])
def test_groups_reach_the_splitter(routing):
    (X, y, _), groups = problem(3), np.arange(60) % 7
    with sklearn.config_context(enable_metadata_routing=routing):
        model = RidgeClassifierCV(ALPHAS, cv=GroupKFold(3)).fit(X, y, groups=groups)
    want = RidgeClassifierCV(ALPHAS, cv=list(GroupKFold(3).split(X, y, groups))).fit(X, y)
    assert_array_equal(model.score_path_, want.score_path_)


@each_classifier
@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([0.5, 1, 0, 1], "Unknown label type: continuous. y holds 0.5"),
        ([np.inf, 1, 0, 1], "y holds inf"),
        ([0, 1, np.nan, 1], "y has a missing label at row 2"),
        (["a", None, "b", "a"], "y has a missing label at row 1"),
        (np.ma.array([0, 1, 0, 1], mask=[0, 0, 0, 1]), "y has a missing label at row 3"),
        (np.array([0, "a", 0, "a"], object), "y has labels of several types"),
        ([[0, 1], [2, 0], [1, 1], [0, 0]], "Multioutput target data is not supported"),
        ([[0, 1], [np.nan, 0], [1, 1], [0, 0]], "y contains NaN at row 1"),
        (np.zeros((4, 2, 2)), "one or two axes"),
        ([0, 1, 0], "inconsistent numbers of samples"),
    ],
)
def test_bad_labels(kind, y, message):
    model = kind().fit(np.eye(4), list("abab"))
    with pytest.raises(ValueError, match=message):
        model.fit(np.eye(4), y)
    assert model.predict(np.eye(4)).tolist() == list("abab")


@each_classifier
def test_bad_weights(kind):
    with pytest.raises(ValueError, match="'class_weight' parameter"):
        kind(class_weight={0: -1}).fit(np.eye(4), [0, 1, 0, 1])
    with pytest.raises(ValueError, match="Negative values"):
        kind(class_weight={0: 0}).fit(np.eye(4), [0, 1, 0, 1], [-1, 1, 1, 1])


@pytest.mark.parametrize(
    "model", [RidgeClassifier(class_weight="balanced"), RidgeClassifierCV(), RidgeClassifierCV(cv=3)]
)
def test_x_is_not_copied(model):
    X, y, _ = problem(3, 40_000, 150)
    X.flags.writeable = False
    model.fit(X[:500], y[:500])
    tracemalloc.start()
    model.fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2


@pytest.mark.parametrize("shape", [(60,), (60, 1), (60, 3)])
def test_ridge_regression(shape):
    X, _, weights = problem(2)
    y = np.random.default_rng(0).normal(size=shape)
    through_origin = np.linalg.solve(X.T @ X + 2 * np.eye(4), X.T @ y).T.squeeze()
    assert_allclose(ridge_regression(X, y, 2.0), through_origin, strict=True)
    want = solved(X, y.reshape(60, -1), weights, 2.0)
    coef, n_iter, intercept = ridge_regression(
        X, y, 2, sample_weight=weights, return_n_iter=True, return_intercept=True
    )
    assert_allclose(coef, want[1:].T.squeeze(), strict=True)
    assert_allclose(intercept, want[0].squeeze(), strict=True)
    assert n_iter.shape == want[0].shape
    assert ridge_regression(X, y, 2.0, positive=True).min() == 0
    with pytest.raises(ValueError, match="return_intercept must be"):
        ridge_regression(X, y, 2.0, return_intercept="yes")


def test_class_weights_of_zero_are_named_as_the_cause():
    with pytest.raises(ValueError, match="class_weight leaves every row"):
        RidgeClassifier(class_weight={0: 0, 1: 0}).fit([[0], [1], [2]], [0, 1, 1])
