"""On awkward shapes and extreme values, each entry point gives the optimum, or an error that names the cause."""

import inspect

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.metrics import r2_score
from support.entry_points import ENTRIES, WIDE, assert_optimal, coefficients, each_entry, fit_unchanged
from support.hostile import SHAPES, awkward_problem, extreme_problem
from support.problems import plain

import fastlinreg

needs_wide_floats = pytest.mark.skipif(np.finfo(WIDE).maxexp <= 1024, reason="the truth needs a wider long double")


def test_the_table_has_every_public_name():
    public = {name: getattr(fastlinreg, name) for name in fastlinreg.__all__}
    needed = {name for name, value in public.items() if inspect.isfunction(value) or hasattr(value, "fit")}
    assert needed - ENTRIES.keys() == {
        "show_config",
        "get_include",
        "compare",
        "iv",
        "RidgeClassifier",
        "RidgeClassifierCV",
    }


def assert_predicts(model, given, X):
    (coef, intercept), X = coefficients(model), X.astype(WIDE)
    if hasattr(model, "predict"):
        rounding = 1e-13 * (np.abs(X) @ np.abs(coef) + abs(intercept)) + 1e-320
        assert (np.abs(model.predict(given) - X @ coef - intercept) <= rounding).all()


def check_awkward(name, seed):
    X, y, weights = awkward_problem(seed, weighted="weights" in ENTRIES[name].takes)
    given = sparse.csr_array(X) if seed % 3 == 2 else X
    if len(y) < ENTRIES[name].least_rows:
        with pytest.raises(ValueError, match="sample"):
            fit_unchanged(name, given, y, weights)
        return
    model = fit_unchanged(name, given, y, weights)
    assert_optimal(name, model, X, y, weights)
    assert_predicts(model, given, X)


@each_entry
def test_awkward_problems(name, seeds):
    for seed in seeds(2 * len(SHAPES)):
        print("seed", seed)
        check_awkward(name, seed)


def may_be_refused(name, x_powers, y_power):
    """Tell whether something that the entry point must return, or work with, is out of float64's range."""
    powers = [x_powers - y_power]
    if ENTRIES[name].path:
        powers += [x_powers + y_power, x_powers - x_powers.max()]
    if name == "BayesianRidge":
        powers += [2 * (x_powers - y_power), 2 * np.array([y_power])]
    return np.abs(np.concatenate(powers)).max() >= 300


def check_extreme(name, seed):
    X, y, weights, *powers = extreme_problem(seed, weighted="weights" in ENTRIES[name].takes)
    given = sparse.csr_array(X) if seed % 3 == 2 else X
    try:
        model = fit_unchanged(name, given, y, weights)
    except ValueError as error:
        too_light = name == "BayesianRidge" and weights is not None and weights.sum() < 1 and "weights" in str(error)
        assert too_light or (may_be_refused(name, *powers) and "range" in str(error)), error
        return
    assert_optimal(name, model, X, y, weights)
    assert_predicts(model, given, X)


@needs_wide_floats
@each_entry
def test_extreme_magnitudes(name, seeds):
    for seed in seeds(24):
        print("seed", seed)
        check_extreme(name, seed)


@pytest.mark.parametrize("name", [name for name, entry in ENTRIES.items() if entry.scales])
@pytest.mark.parametrize("shape", [(40, 3), (10, 470)])
def test_units_change_nothing_where_no_penalty_is_given(name, shape):
    X, y = plain(*shape)
    want = coefficients(ENTRIES[name].fit(X, y))[0]
    for powers in [(280, 0), (-280, -10), (100, -140), (-160, 120), (200, 200), (-200, -200), (300, -300)]:
        x_unit, y_unit = 10.0 ** np.array(powers)
        try:
            coef = coefficients(ENTRIES[name].fit(X * x_unit, y * y_unit))[0]
        except ValueError as error:
            assert may_be_refused(name, np.array(powers[:1]), powers[1]) and "range" in str(error)
        else:
            assert_allclose(coef * x_unit / y_unit, want, atol=ENTRIES[name].noise * np.abs(want).max())


@pytest.mark.parametrize("name", ["ols", "LinearRegression"])
@pytest.mark.parametrize(("unit", "weight"), [(1, 1), (1e-300, 1), (1e300, 1), (1e20, 1e300), (1e-20, 1e-300)])
def test_scores_do_not_depend_on_units(name, unit, weight):
    (X, y), weights = plain(), np.linspace(1, 2, 120)
    want = r2_score(y, ENTRIES[name].fit(X, y).predict(X), sample_weight=weights)
    assert_allclose(ENTRIES[name].fit(X, y * unit).score(X, y * unit, weights * weight), want, rtol=1e-12)


@pytest.mark.parametrize(("name", "alpha"), [("ridge", 1), ("ridge-cg", 1), ("Ridge-positive", 1), ("sgd", 4e-3)])
@pytest.mark.parametrize("shape", [(40, 3), (40, 90)])
def test_a_penalty_that_dwarfs_x_leaves_the_covariances_over_alpha(name, alpha, shape):
    X, y = plain(*shape)
    want = (y - y.mean()) @ X / alpha * 1e-100
    want = want.clip(0) if "positive" in name else want
    coef = coefficients(ENTRIES[name].fit(X * 1e-200, y * 1e100))[0]
    assert_allclose(coef, want, atol=2 * ENTRIES[name].noise * np.abs(want).max())


@each_entry
@pytest.mark.parametrize("shape", [(20, 3), (9, 470)])
def test_a_value_that_is_no_number_is_located(name, shape):
    for where in ["X", "sparse X", "y"] + ["sample_weight"] * ("weights" in ENTRIES[name].takes):
        for bad, word in ((np.nan, "NaN"), (-np.inf, "infinity")):
            X, y = plain(*shape)
            weights = np.ones(len(y)) if where == "sample_weight" else None
            {"y": y, "sample_weight": weights}.get(where, X[:, 2])[7] = bad
            with pytest.raises(ValueError, match=f"contains {word} at row 7"):
                fit_unchanged(name, sparse.csc_array(X) if where == "sparse X" else X, y, weights)
