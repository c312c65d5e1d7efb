"""What must hold for every estimator. A new one is picked up from the public names."""

import copy
import inspect
from functools import partial

import numpy as np
import pandas as pd
import pytest
import sklearn
import sklearn.linear_model
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks
from support import problems

import fastlinreg

PUBLIC = [getattr(fastlinreg, name) for name in fastlinreg.__all__]
ESTIMATORS = [kind for kind in PUBLIC if inspect.isclass(kind) and issubclass(kind, BaseEstimator)]
each_estimator = pytest.mark.parametrize("kind", ESTIMATORS)

# Each is explained in docs/differences.md.
OUR_DEFAULTS = {"LinearRegression": {"tol": None}, "Ridge": {"tol": None}, "RidgeClassifier": {"tol": None}}
OUR_DEFAULTS["SGDRegressor"] = {"learning_rate": "auto", "eta0": None, "average": "auto"}
OUR_PARAMETERS = dict.fromkeys(["ElasticNet", "Lasso", "Ridge"], ("penalty_factor", "standardize"))
OUR_PARAMETERS |= dict.fromkeys(["ElasticNetCV", "LassoCV"], ("penalty_factor", "standardize", "alpha_rule"))
OUR_DEFAULTS["BayesianRidge"] = {"tol": None, "alpha_2": None, "lambda_2": None}
OUR_PARAMETERS["BayesianRidge"] = ("noise_precision", "prior_precision")
OUR_PARAMETERS["SGDRegressor"] = ("batch_size",)


def plain(kind, **options):
    X, y = problems.plain(**options)
    return X, (y > np.quantile(y, 0.2)).astype(int) if is_classifier(kind()) else y


def excused(estimator):
    checks = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    return dict.fromkeys(checks, "it is stochastic") if isinstance(estimator, fastlinreg.SGDRegressor) else {}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.filterwarnings("ignore:Maximum number of iteration")  # some checks set max_iter=5
@parametrize_with_checks(
    [kind() for kind in ESTIMATORS]
    + [fastlinreg.Ridge(solver="lsqr", fit_intercept=False)]
    + [kind(categorical_features="from_dtype") for kind in (fastlinreg.LinearRegression, fastlinreg.RidgeClassifier)],
    expected_failed_checks=excused,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@each_estimator
@pytest.mark.parametrize("categories", [None, "from_dtype"])
def test_column_names_are_checked_as_scikit_learn_does(kind, categories):
    check_dataframe_column_names_consistency(kind.__name__, kind(categorical_features=categories))


def parameters(function):
    return {name: (p.kind, p.default) for name, p in inspect.signature(function).parameters.items()}


@each_estimator
def test_signatures_match_the_installed_release(kind):
    theirs = getattr(sklearn.linear_model, kind.__name__)
    ours, want = parameters(kind), parameters(theirs)
    want |= {name: (ours[name][0], value) for name, value in OUR_DEFAULTS.get(kind.__name__, {}).items()}
    for name in (*OUR_PARAMETERS.get(kind.__name__, ()), "categorical_features"):
        del ours[name]
    assert ours == want
    assert [name for name in ours if name in parameters(theirs)] == list(parameters(theirs))
    for method in ("fit", "predict", "score"):
        assert parameters(getattr(kind, method)) == parameters(getattr(theirs, method))


def test_the_signature_of_ridge_regression():
    want = parameters(sklearn.linear_model.ridge_regression) | {"tol": (inspect.Parameter.KEYWORD_ONLY, None)}
    assert list(parameters(fastlinreg.ridge_regression).items()) == list(want.items())


@each_estimator
def test_every_parameter_is_checked(kind):
    for name in kind().get_params():
        with pytest.raises(ValueError, match=f"The '{name}' parameter of {kind.__name__} must be"):
            kind(**{name: object()}).fit(*plain(kind))


@each_estimator
def test_a_failed_fit_leaves_the_model_as_it_was(kind):
    X, y = plain(kind)
    model = kind()
    with pytest.raises(ValueError, match="NaN"):
        model.fit(X * np.nan, y)
    with pytest.raises(NotFittedError):
        model.predict(X)
    frame = pd.DataFrame(X, columns=list("abcd"))
    before = copy.deepcopy(model.fit(frame, y))
    for bad in (X[:, :2] * np.inf, pd.DataFrame(X[:, :2], columns=["a", 1]), frame.assign(e="text")):
        with pytest.raises((ValueError, TypeError)):
            model.fit(bad, y)
        assert vars(model).keys() == vars(before).keys()
        assert_array_equal(model.predict(frame), before.predict(frame))


@each_estimator
def test_refitting_on_an_array_forgets_the_names(kind):
    X, y = plain(kind)
    assert not hasattr(kind().fit(pd.DataFrame(X, columns=list("abcd")), y).fit(X, y), "feature_names_in_")


@each_estimator
def test_in_pipelines_and_searches(kind):
    X, y = plain(kind, noise=0.1)
    ours, theirs = (make_pipeline(StandardScaler(), k()) for k in (kind, getattr(sklearn.linear_model, kind.__name__)))
    assert_allclose(cross_val_score(clone(ours), X, y), cross_val_score(theirs, X, y), atol=5e-3)
    name = f"{kind.__name__.lower()}__fit_intercept"
    assert GridSearchCV(ours, {name: [False, True]}, n_jobs=2).fit(X, y).best_params_ == {name: True}


@pytest.mark.parametrize("kind", [kind for kind in ESTIMATORS if "sample_weight" in parameters(kind.fit)])
def test_metadata_routing(kind):
    X, y = plain(kind)
    weights, kind = np.arange(120.0), partial(kind, random_state=0) if kind is fastlinreg.SGDRegressor else kind
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(kind().set_fit_request(sample_weight="trust")).fit(X, y, trust=weights)
    assert_array_equal(pipeline[-1].coef_, kind().fit(X, y, sample_weight=weights).coef_)


@pytest.mark.parametrize("kind", [kind for kind in ESTIMATORS if "sample_weight" in parameters(kind.fit)])
def test_weights_are_requested_unasked_where_scikit_learns_are(kind):
    with sklearn.config_context(enable_metadata_routing=True):
        ours, theirs = (k().get_metadata_routing() for k in (kind, sklearn.linear_model.Ridge))
        for method in ("fit", "score"):
            assert ours.consumes(method, ["sample_weight"]) == theirs.consumes(method, ["sample_weight"])
