"""Results as frames, residuals, gaps in new rows, and categories in the functions beside `ols`."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import statsmodels.api as sm
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import r2_score

import fastlinreg as flr
from fastlinreg import plot

rng = np.random.default_rng(11)
X = pd.DataFrame(rng.normal(size=(90, 3)), columns=["size", "007", "<b>"])
Y = pd.DataFrame(X.to_numpy()[:, :2] + rng.normal(size=(90, 2)), columns=["rent", "price"])
MONTH = pd.Series(np.repeat(["01", "02", "1e3"], 30), name="month")
MIXED = X.assign(zone=rng.choice(["a", "b", "c"], 90))
DUMMIES = pd.get_dummies(MIXED).to_numpy(float)


def test_a_least_squares_table_is_statsmodels():
    table, want = flr.ols(X, Y.rent).to_frame(0.1), sm.OLS(Y.rent, sm.add_constant(X)).fit()
    assert list(table.index) == ["intercept", *X]
    assert list(table) == ["coef", "stderr", "tvalue", "pvalue", "conf_low", "conf_high"]
    assert_allclose(table, np.c_[want.params, want.bse, want.tvalues, want.pvalues, want.conf_int(0.1)])
    assert list(flr.ols(X.to_numpy(), Y.rent, fit_intercept=False).to_frame().index) == ["x0", "x1", "x2"]


@pytest.mark.parametrize(
    "function",
    [flr.ols, flr.ridge, flr.lasso, flr.sgd, lambda *a: flr.ols(*a, solver="cg"), lambda *a: flr.ols(*a, sum_to=1)],
)
@pytest.mark.parametrize("convert", [pl.from_pandas, pa.table])
@pytest.mark.parametrize("frame", [X, MIXED], ids=["numbers", "mixed"])
def test_a_table_is_in_the_datas_library(function, convert, frame):
    fit = pickle.loads(pickle.dumps(function(convert(frame), Y.rent.to_numpy())))
    table = fit.to_frame()
    assert type(table) is type(convert(frame))
    assert table.to_pandas().term.tolist() == ["intercept", *fit.term_names]
    assert_array_equal(table["coef"], [fit.intercept, *fit.coef])


def test_targets_are_named():
    gaps = Y.mask(np.eye(90, 2, dtype=bool))
    for fit in (flr.ols(X, Y), flr.ols(X, gaps, nan_policy="omit")):
        assert_allclose(fit.to_frame().loc["price", "stderr"], [fit.intercept_stderr[1], *fit.stderr[1]])
        assert "target price" in str(fit.summary())
    assert "target &lt;b&gt;" in flr.ols(Y, X["<b>"]).summary()._repr_html_()
    assert "a\\x1bb" in str(flr.ols(X, Y.rent.rename("a\x1bb")).summary())


def test_groups_have_a_row_each_and_unidentified_slopes_are_nan():
    frame = X.copy()
    frame.loc[MONTH == "02", "007"] = 0.0
    frame.loc[MONTH == "1e3", "007"] = frame["size"]
    table = flr.grouped_ols(frame, Y.rent, MONTH).to_frame()
    assert (table.index.name, list(table.index), list(table)) == ("month", ["01", "02", "1e3"], ["intercept", *X])
    assert_allclose(table.loc["01"], sm.OLS(Y.rent[:30], sm.add_constant(X[:30])).fit().params)
    assert table.isna().to_numpy().tolist() == [[0, 0, 0, 0], [0, 0, 1, 0], [0, 1, 1, 0]]
    fit = flr.grouped_ols(frame, Y.rent, MONTH, statistics=True)
    assert fit.to_frame().loc["1e3"].isna().tolist() == [0, 1, 1, 0]
    assert_array_equal(fit.to_frame("stderr")[list(X)], fit.stderr)


def test_several_keys_and_targets():
    keys = pd.DataFrame({"month": MONTH, "size": np.arange(90) % 2})
    fit = flr.grouped_ols(X, Y, keys)
    assert_array_equal(fit.to_frame().loc[("02", 1, "price")], [fit.intercept[3, 1], *fit.coef[3, 1]])
    table = flr.grouped_ols(pl.from_pandas(X), Y, pl.from_pandas(keys)).to_frame()
    assert table.columns == ["month", "size_", "target", "intercept", *X]
    assert table.row(7)[:3] == ("02", 1, "price")
    table = flr.grouped_ols(pa.table(X), Y.rent, list(keys.itertuples(index=False, name=None))).to_frame()
    assert table.select(["group_0", "group_1"]).to_pylist()[3] == {"group_0": "02", "group_1": 1}
    stack = flr.ols(X.to_numpy().reshape(3, 2, 15, 3), Y.to_numpy().reshape(3, 2, 15, 2))
    assert_array_equal(stack.to_frame().loc[(2, 0, 1)].iloc[1:], stack.coef[2, 0, 1])


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(90),
        pd.date_range("2024-03-01", periods=90, tz="Europe/Paris", name="day"),
        pd.MultiIndex.from_arrays([MONTH, np.arange(90)]),
    ],
)
def test_windows_keep_the_frames_index(index):
    frame = X.set_axis(index).assign(y=Y.rent.to_numpy())
    for fit in (flr.rolling_ols(frame[list(X)], frame.y, 20), flr.rolling_ols("y ~ .", frame, 20)):
        stored = pickle.dumps(fit)
        assert b"pandas" not in stored
        for table in (fit.to_frame(), pickle.loads(stored).to_frame()):
            assert (list(table.index), table.index.names) == (list(index), index.names)
            assert_array_equal(table[list(X)], fit.coef)


def test_residuals():
    assert_allclose(flr.ols(X, Y.rent).residuals(X, Y.rent), sm.OLS(Y.rent, sm.add_constant(X)).fit().resid)
    fit = flr.ridge(MIXED, Y)
    assert_allclose(fit.residuals(MIXED, Y), Y - fit.predict(MIXED))
    stack, y = X.to_numpy().reshape(3, 30, 3), Y.rent.to_numpy().reshape(3, 30)
    assert_allclose(
        flr.ols(stack, y).residuals(stack, y).ravel(), flr.grouped_ols(X, Y.rent, MONTH, residuals=True).residuals
    )
    with pytest.raises(TypeError, match="y is needed"):
        fit.residuals(MIXED)
    with pytest.raises(ValueError, match="y contains NaN at row 0"):
        fit.residuals(MIXED, Y.shift())


@pytest.mark.parametrize("rows", [5, 70_000])
@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, pd.DataFrame, scipy.sparse.csr_array])
@pytest.mark.parametrize("targets", [1, 20])
def test_omit_predicts_nan_for_a_row_with_a_gap(rows, form, targets):
    fit = flr.lasso(X.to_numpy(), np.tile(Y[["rent"]], targets), 0.4)
    assert not fit.coef[:, 2].any()
    new = np.random.default_rng(0).normal(size=(rows, 3))
    new[1, 2] = np.nan
    assert_allclose(fit.predict(form(new), nan_policy="omit"), (new[:, None] * fit.coef).sum(axis=2) + fit.intercept)
    with pytest.raises(ValueError, match="NaN at row 1"):
        fit.predict(form(new))
    new[3, 0] = np.inf
    with pytest.raises(ValueError, match="infinity at row 3"):
        fit.predict(form(new), nan_policy="omit")


def test_omit_through_a_basis():
    fit = flr.ols(X["size"], Y.rent, basis=lambda x: np.c_[x > 0, x**2])
    assert_allclose(fit.predict([1, np.nan], nan_policy="omit"), [fit.coef.sum() + fit.intercept, np.nan])


@pytest.mark.parametrize("on_dask", [False, True])
def test_each_target_is_scored_on_its_own_rows(on_dask):
    fit, frame = flr.ols(MIXED, Y), pd.concat([MIXED, Y], axis=1).assign(w=np.linspace(0, 2, 90))
    for row, name in zip([3, 4, 40, 41, 80], ["size", "zone", "rent", "w", "price"], strict=True):
        frame.loc[row, name] = np.nan
    given = dd.from_pandas(frame, npartitions=3) if on_dask else frame
    found = fit.score(given[list(MIXED)], given[list(Y)], given.w, nan_policy="omit")
    for target, name in enumerate(Y):
        own = frame.dropna(subset=[*MIXED, "w", name])
        assert_allclose(
            found[target], r2_score(own[name], fit.predict(own[list(MIXED)])[:, target], sample_weight=own.w)
        )
    with pytest.raises(ValueError, match="row"):
        fit.score(given[list(MIXED)], given[list(Y)])


def test_many_fits_omit_too():
    gaps, month = X.mask(np.eye(90, 3, dtype=bool)), MONTH.mask(MONTH.index == 3)
    fit = flr.grouped_ols(X, Y.rent, MONTH)
    assert_array_equal(np.isnan(fit.predict(gaps, month, nan_policy="omit")), np.arange(90) < 4)
    want = r2_score(Y.rent[4:], fit.predict(X, MONTH)[4:])
    assert_allclose(fit.score(gaps, Y.rent, groups=month, nan_policy="omit"), want)
    rolling = flr.rolling_ols(X, Y.rent, 20)
    assert_allclose(rolling.score(gaps, Y.rent, nan_policy="omit"), rolling.score(X, Y.rent))
    stack, y = X.to_numpy().reshape(3, 30, 3), Y.to_numpy().reshape(3, 30, 2)
    holes = np.where(np.eye(30, 2), np.nan, y)
    stacked = flr.ols(stack, y)
    want = r2_score(y[2, 1:, 0], stacked.predict(stack)[2, 1:, 0])
    assert_allclose(stacked.score(stack, holes, nan_policy="omit")[2, 0], want)
    with pytest.raises(TypeError, match="no fixed effects"):
        fit.predict(X, MONTH, absorb=MONTH)


def test_scores_and_residuals_with_effects():
    fit, want = flr.ols(X, Y.rent, absorb=MONTH), sm.OLS(Y.rent, np.c_[X, pd.get_dummies(MONTH, dtype=float)]).fit()
    assert_allclose(fit.residuals(X, Y.rent, absorb=MONTH), want.resid)
    assert_allclose(fit.score(X, Y.rent, absorb=MONTH), want.rsquared)
    assert_allclose(fit.to_frame().stderr, want.bse[:3])
    assert isinstance(flr.ols(pl.from_pandas(X), Y.rent, absorb=MONTH).to_frame(), pl.DataFrame)


@pytest.mark.parametrize("alpha", [0.0, 2.0])
def test_categories_in_groups_and_windows(alpha):
    dummies = DUMMIES if alpha else np.delete(DUMMIES, 3, axis=1)
    for function, third in ((flr.grouped_ols, MONTH), (flr.rolling_ols, 30)):
        fit, want = (function(own, Y, third, alpha=alpha, residuals=True) for own in (MIXED, dummies))
        assert fit.term_names[-1] == "zone[c]"
        assert_allclose(fit.coef, want.coef, atol=1e-10)
        assert_allclose(fit.residuals, want.residuals, atol=1e-10)


def test_a_row_with_no_group_brings_no_level():
    frame, month = MIXED.copy(), MONTH.mask(MONTH.index == 0)
    frame.loc[0, "zone"] = "A"
    assert flr.grouped_ols(frame, Y.rent, month, nan_policy="omit").levels["zone"].tolist() == ["a", "b", "c"]


def test_categories_in_paths_and_sgd():
    assert_allclose(flr.ridge_path(MIXED, Y, [1, 9])[1], flr.ridge_path(DUMMIES, Y, [1, 9])[1], atol=1e-10)
    for y in (Y.rent, Y):
        assert_allclose(flr.enet_path(MIXED, y, alphas=4)[1], flr.enet_path(DUMMIES, y, alphas=4)[1], atol=1e-3)
    fit = flr.sgd(MIXED, Y.rent, random_state=0)
    assert_allclose(fit.predict(MIXED), flr.ols(DUMMIES, Y.rent).predict(DUMMIES), atol=0.1)
    assert_array_equal(flr.sgd("y ~ .", MIXED.assign(y=Y.rent), random_state=0).coef, fit.coef)


def test_plots_take_such_fits_or_say_why_not():
    frame = MIXED.assign(y=Y.rent)
    for fit, rows in ((flr.ols(MIXED, Y.rent), (MIXED, Y.rent)), (flr.ols("y ~ size * zone", frame), (frame,))):
        points = plot.residuals(fit, *rows, ax=Figure().subplots()).collections[0].get_offsets()
        assert_allclose(points[:, 1], fit.residuals(*rows))
        with pytest.raises(ValueError, match="no formula, categories or effects"):
            plot.fitted_curve(fit, X["size"], Y.rent)
