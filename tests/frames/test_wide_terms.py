"""Terms with a column for each of many levels, against the same terms written out."""

import pickle
import tracemalloc

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import fastlinreg as flr
from fastlinreg._runtime import crossovers, memory

FORMULAS = [
    "y ~ x * shop",
    "y ~ x:shop",
    "y ~ shop:x - 1",
    "y ~ shop * kind + x",
    "y ~ shop:kind",
    "y ~ C(shop, Sum) + x",
    "y ~ C(shop, Sum) * x + kind",
    "y ~ C(shop, Helmert) + kind + x",
    "y ~ shop:poly(x, 2, raw=True):kind + z:shop",
]
each_formula = pytest.mark.parametrize("formula", FORMULAS)


def shops(rows=1600, levels=40):
    rng = np.random.default_rng(3)
    frame = pd.DataFrame(rng.normal(size=(rows, 4)), columns=["x", "z", "d", "noise"])
    frame["shop"] = pd.Categorical(rng.permutation(rows) % levels)
    frame["kind"], frame["firm"] = rng.choice(["flat", "house"], rows), rng.integers(25, size=rows)
    frame["w"], frame["d"] = rng.uniform(0.5, 2, rows), frame.d + frame.z + frame.noise
    return frame.assign(y=frame.x * np.sin(frame.shop.cat.codes) + frame.d + frame.noise)


@pytest.fixture
def written_out(monkeypatch):
    def call(function, *arguments, **options):
        with monkeypatch.context() as patch:
            patch.setattr(crossovers, "MOST_WRITTEN_PRODUCTS", 10**9)
            return function(*arguments, **options)

    return call


def assert_same_fit(fit, want, tolerance=1e-9):
    assert (fit.term_names, fit.feature_names) == (want.term_names, want.feature_names)
    assert {name: list(own) for name, own in fit.levels.items()} == {k: list(own) for k, own in want.levels.items()}
    for name in ("coef", "intercept", "stderr"):
        if hasattr(want, name):
            assert_allclose(getattr(fit, name), getattr(want, name), rtol=tolerance, atol=tolerance, err_msg=name)


@pytest.mark.parametrize("formula", FORMULAS[:-1])
def test_against_statsmodels(formula):
    frame = shops()
    fit, want = flr.ols(formula, frame, cov_type="HC1"), smf.ols(formula, frame).fit(cov_type="HC1")
    assert fit.df_resid == want.df_resid
    assert_allclose(
        pickle.loads(pickle.dumps(fit)).predict(pl.from_pandas(frame.astype({"shop": int}))), want.predict()
    )
    assert_allclose(fit.residuals(frame), want.resid, atol=1e-10)
    assert_allclose(fit.predict(frame[:1]), want.predict()[:1])
    assert fit.predict(frame[:0]).shape == (0,)


@each_formula
@pytest.mark.parametrize(
    ("function", "options"),
    [
        (flr.ols, {}),
        (flr.ols, {"cov_type": "HC3", "sample_weight": "w"}),
        (flr.ols, {"cov_type": "cluster", "groups": "firm"}),
        (flr.ols, {"cov_type": "HAC"}),
        (flr.ols, {"absorb": "firm"}),
        (flr.ridge, {"standardize": True}),
    ],
)
def test_each_fit(formula, function, options, written_out):
    frame = shops()
    fit, want = function(formula, frame, **options), written_out(function, formula, frame, **options)
    assert_same_fit(fit, want)


@each_formula
def test_lasso(formula, written_out):
    """A category keeps all its levels, so only the predictions are unique."""
    frame = shops()
    fit, want = flr.lasso(formula, frame, alpha=0.01), written_out(flr.lasso, formula, frame, alpha=0.01)
    assert fit.term_names == want.term_names
    assert_allclose(fit.predict(frame), want.predict(frame), atol=1e-6)


def test_sum_contrasts_of_many_levels_are_stored_sparsely():
    frame = shops(3000, 600)
    fit, means = flr.ols("y ~ C(shop, Sum)", frame), frame.groupby("shop").y.mean().to_numpy()
    assert_allclose(fit.coef, means[:-1] - means.mean(), atol=1e-10)
    assert_allclose(pickle.loads(pickle.dumps(fit)).predict(frame), means[frame.shop.cat.codes], atol=1e-10)
    assert len(pickle.dumps(fit._formula)) < 100 * len(means)


@each_formula
def test_influence(formula, written_out):
    frame = shops()
    found, want = (
        flr.ols(formula, frame).influence(frame),
        written_out(lambda: flr.ols(formula, frame).influence(frame)),
    )
    assert_allclose(np.array(found), np.array(want), atol=1e-8)


@pytest.mark.parametrize("term", ["x * shop", "x:shop", "shop:kind", "C(shop, Helmert)"])
def test_other_functions(term, written_out):
    frame = shops()
    calls = [
        lambda: flr.iv(f"y ~ {term} | d ~ z", frame, cov_type="HC1"),
        lambda: flr.iv(f"y ~ 1 | d ~ {term} + z", frame),
        lambda: flr.grouped_ols(f"y ~ {term}", frame.assign(half=frame.firm % 2), "half"),
        lambda: flr.rolling_ols(f"y ~ {term}", frame[:700], 690, alpha=1.0, min_periods=690),
        lambda: flr.sgd(f"y ~ {term}", frame, random_state=0),
    ]
    for call in calls:
        assert_same_fit(call(), written_out(call), 1e-6)


@each_formula
@pytest.mark.parametrize("options", [{}, {"cov_type": "cluster", "groups": "firm"}, {"absorb": "firm"}])
def test_on_dask(formula, options):
    frame = shops().sort_values("shop")
    lazy = dd.from_pandas(frame.reset_index(drop=True), 3)
    assert_same_fit(fit := flr.ols(formula, lazy, **options), flr.ols(formula, frame, **options), 1e-8)
    assert_allclose(fit.predict(lazy).compute(), fit.predict(frame))


@each_formula
def test_gaps(formula, written_out):
    frame = shops()
    frame.loc[3, "x"] = frame.loc[5, "shop"] = np.nan
    with pytest.raises(ValueError, match="row") as wanted:
        written_out(flr.ols, formula, frame)
    with pytest.raises(ValueError, match="row") as found:
        flr.ols(formula, frame)
    assert str(found.value) == str(wanted.value)
    options = {"nan_policy": "omit", "cov_type": "cluster", "groups": "firm"}
    assert_same_fit(fit := flr.ols(formula, frame, **options), written_out(flr.ols, formula, frame, **options))
    assert_allclose(fit.predict(frame, nan_policy="omit"), written_out(fit.predict, frame, nan_policy="omit"))
    with pytest.raises(ValueError, match="has a level"):
        fit.predict(frame[:2].assign(shop=999))


def test_an_infinite_number_times_dummies_is_a_gap(written_out):
    frame = shops()
    frame.loc[frame.firm == 0, "x"] = frame.loc[frame.index[frame.shop == 0][0], "x"] = np.inf
    options = {"nan_policy": "omit"}
    assert_same_fit(flr.ols("y ~ x:shop", frame, **options), written_out(flr.ols, "y ~ x:shop", frame, **options))


@pytest.mark.parametrize("offset", [2020, 1e6])
def test_a_slope_far_from_zero(offset, written_out):
    frame = shops().assign(x=lambda own: own.x + offset)
    fit, want = flr.ols("y ~ x * shop", frame), written_out(flr.ols, "y ~ x * shop", frame)
    assert_allclose(fit.coef, want.coef, rtol=1e-8)
    assert_allclose(fit.stderr, want.stderr, rtol=1e-7)


@pytest.mark.parametrize("formula", ["y ~ x * shop", "y ~ shop * kind", "y ~ C(shop, Sum)", "y ~ C(shop, Helmert)"])
def test_memory_does_not_grow_with_rows_times_levels(formula):
    frame = shops(100_000, 150)
    flr.ols(formula, frame[:3000])
    tracemalloc.start()
    try:
        flr.ols(formula, frame).score(frame)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * 40 * len(frame)


@pytest.mark.parametrize(
    "call",
    [
        lambda X, own: flr.ols(X, own.y, cov_type="HC1"),
        lambda X, own: flr.ols(X, own.y, absorb=own.firm),
        lambda X, own: flr.RidgeCV(categorical_features="from_dtype").fit(X, own.y),
        lambda X, own: flr.grouped_ols(X, own.y, own.kind),
        lambda X, own: flr.ols("y ~ x * shop", own, solver="direct"),
        lambda X, own: flr.ols("y ~ x + shop", dd.from_pandas(own, 2)),
    ],
)
def test_too_many_levels_for_the_memory(call, monkeypatch):
    frame = shops(20_000, 2000)
    monkeypatch.setattr(memory, "PHYSICAL_BYTES", 10**8)
    with pytest.raises(MemoryError, match=r"Column 'shop' has [\d,]+ levels.*absorb it"):
        call(frame[["x", "kind", "shop"]], frame)
