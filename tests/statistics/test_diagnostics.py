"""Wald tests, inflation factors, influence, and fits side by side."""

import itertools
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from support.problems import conditioned, dummies, plain

from fastlinreg import compare, iv, ols, plot, reference, ridge


@pytest.fixture(scope="module")
def firms():
    frame = sm.datasets.grunfeld.load_pandas().data
    return frame.assign(year=frame.year.astype(int), weight=1 + frame.index % 3)


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1", "HAC", "cluster"])
@pytest.mark.parametrize("use_t", [True, False])
def test_wald_tests_agree_with_statsmodels(firms, cov_type, use_t):
    options = {"HAC": {"maxlags": 2}, "cluster": {"groups": firms.year}}.get(cov_type, {})
    fit = ols("invest ~ value + capital + firm", firms, cov_type=cov_type, use_t=use_t, **options)
    A = sm.add_constant(np.c_[firms.value, firms.capital, pd.get_dummies(firms.firm, drop_first=True)].astype(float))
    theirs, unit = sm.OLS(firms.invest, A).fit(cov_type=cov_type, cov_kwds=options, use_t=use_t), np.eye(13)
    steel = unit[1 + fit.term_names.index("firm[US Steel]")]
    for text, matrix, value in [
        ("value = capital", [unit[1] - unit[2]], [0]),
        ("intercept + 2 * value = 3, -capital / 2 == 1e-1", [unit[0] + 2 * unit[1], unit[2]], [3, -0.2]),
        ("value = capital = .1", unit[1:3], [0.1, 0.1]),
        ("firm", unit[3:], np.zeros(10)),
        ("firm = 5, value", unit[[1, *range(3, 13)]], [0, *[5] * 10]),
        ("firm[US Steel] - (`value` + 1) * 3", [steel - 3 * unit[1]], [3]),
    ]:
        want = theirs.wald_test((np.array(matrix), np.array(value)), scalar=True)
        for got in (fit.wald_test(text), fit.wald_test(matrix, value)):
            assert_allclose([got.statistic, got.pvalue], [want.statistic, want.pvalue], rtol=1e-9, atol=1e-30)
            assert (got.df, got.note) == (len(matrix), "")


def test_one_restriction_is_the_t_test_and_all_are_the_f_test():
    X, y = plain(targets=2)
    y[:9, 0] = np.nan
    fit = ols((X + 1e6) * 1e-150, y, cov_type="HC3", nan_policy="omit")
    assert_allclose(fit.wald_test("x1").pvalue, fit.pvalues[:, 1], rtol=1e-9)
    assert_allclose(fit.wald_test("intercept").statistic, fit.intercept_tvalue**2, rtol=1e-9)
    assert_allclose(fit.wald_test(np.eye(X.shape[1])).statistic, fit.fvalue, rtol=1e-9)


def test_names_of_any_kind():
    X, y = plain(120, 6)
    fit = ols(pd.DataFrame(X, columns=["a", "a b", "a, b=c", "2020", "class", "e"]), y)
    for k, text in enumerate(["a=0", "a b = 0", "a, b=c = 0", "`2020`", "class", "2e-1 * e"]):
        assert_allclose(fit.wald_test(text).pvalue, fit.pvalues[k])
    assert_allclose(fit.wald_test("a = 2020").statistic, ((fit.coef[0] - 2020) / fit.stderr[0]) ** 2)


def test_categories_and_interactions_by_name(firms):
    fit = ols("invest ~ value * firm + C(year) + np.log(capital)", firms)
    assert [fit.wald_test(name).df for name in ("firm", "value:firm", "C(year)", "year", "value")] == [
        10,
        10,
        19,
        19,
        1,
    ]
    assert_allclose(fit.wald_test("np.log(capital)").pvalue, fit.to_frame().pvalue["np.log(capital)"])


@pytest.mark.parametrize("units", [(1e9, 1e-9, 1), (1e16, 1e16, 1), (1e-100, 1, 1e100)])
@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1"])
def test_restrictions_across_units(units, cov_type):
    X, y = plain(120, 3)
    fit, want = ols(X * units, y, cov_type=cov_type), ols(X, y, cov_type=cov_type)
    for text in ("x0 = x1, x1 = 0", "x1 = 0, 3 * x0 + 7 * x1"):
        assert_allclose(fit.wald_test(text).statistic, want.wald_test("x0, x1").statistic, rtol=1e-11)
    assert_allclose(fit.wald_test("x0 = x2, x1 = x2").statistic, fit.wald_test("x0 = x1 = x2").statistic, rtol=1e-11)


def test_terms_as_the_formula_had_them(firms):
    fit = ols("invest ~ I(value**2) + poly(capital,2) + year:firm + C(weight, Sum)", firms)
    assert [fit.wald_test(name).df for name in ("I(value**2)", "poly(capital,2)", "firm:year")] == [1, 2, 11]
    with pytest.raises(ValueError, match=r"Did you mean 'C\(weight\)'"):
        fit.wald_test("C(weight, Sum)")


@pytest.mark.parametrize("outlier", [1e4, 999_999_999])
def test_a_gross_outlier_is_judged_by_the_other_rows(outlier):
    (X, y), w = plain(60, 3), np.linspace(1, 2, 60)
    y[5], others = outlier, np.arange(60) != 5
    rest = ols(X[others], y[others], sample_weight=w[others])
    low, high = rest.prediction_interval(X[5:6], sample_weight=w[5])[0]
    want = (outlier - (low + high) / 2) / (high - low) * np.ptp(rest.conf_int()[0]) / rest.stderr[0]
    assert_allclose(ols(X, y, sample_weight=w).influence(X, y, w).studentized[5], want, rtol=1e-6)


def test_redundant_restrictions_count_once():
    fit = ols(*plain())
    assert_allclose(fit.wald_test("x0 = x1, x1 = x2, x0 = x2, 0 = 0")[:3], fit.wald_test(["x0 = x1", "x1 = x2"])[:3])


def test_what_cannot_be_tested_is_nan_with_a_reason():
    X, y = plain(120, 3)
    levels = dummies(120, 3)
    fit = ols(np.c_[X, levels], y)
    assert np.isnan(fit.wald_test("x3").statistic)
    assert "does not identify" in fit.wald_test("x3").note
    assert_allclose(fit.wald_test("x3 = x4 = x5")[:3], ols(np.c_[X, levels[:, 1:]], y).wald_test("x3, x4")[:3])
    few = ols(X, y, cov_type="cluster", groups=np.arange(120) % 3)
    assert np.isfinite(few.wald_test("x0, x1").pvalue)
    assert "too few clusters" in few.wald_test("x0, x1, x2").note
    assert "perfect" in ols(X, X[:, 0]).wald_test("x1").note
    assert "too few rows" in ols(X[:4], y[:4]).wald_test("x1").note
    assert "too few rows" in ols(*plain(10, 300)).wald_test("x1").note


@pytest.mark.parametrize(
    ("hypothesis", "message"),
    [
        ("x0 = x9", "no term 'x9'"),
        ("x0 * x1 = 0", "not linear"),
        ("1 / x0 = 2", "not linear"),
        ("x0 > 0", "not an equation"),
        ("x0 = ", "cannot be read"),
        ("", "cannot be read"),
        ("x0 = 1, 2 * x0 = 1", "contradicts itself"),
        ("x0 = x0", "restricts no coefficient"),
        ("x0 / 0", "NaN or infinite"),
        ("intercept = 1", "has no intercept"),
        ([1, 0], "a column for each of the 3"),
    ],
)
def test_refused_hypotheses(hypothesis, message):
    with pytest.raises(ValueError, match=message):
        ols(*plain(120, 3), fit_intercept=False).wald_test(hypothesis)


@pytest.mark.parametrize("unit", [1, 1e200])
def test_inflation_factors(unit):
    X, y, w = conditioned(100, 4, 1e3) + 5, plain(100)[1], np.linspace(1, 2, 100)
    want = [1 / (1 - sm.WLS(X[:, j], sm.add_constant(np.delete(X, j, 1)), w).fit().rsquared) for j in range(4)]
    assert_allclose(ols(X * unit, y, sample_weight=w).vif, want, rtol=1e-8)
    found = ols(np.c_[X, 2 * X[:, 0], np.ones(100)], y, sample_weight=w).vif
    assert_allclose(found, [np.inf, *want[1:], np.inf, np.nan], rtol=1e-8)


def test_influence_is_that_of_leaving_each_row_out():
    X, y = plain(60, 3, targets=2)
    found = ols(X + 1e5, y).influence(X + 1e5, y)
    for k in range(2):
        assert_allclose(np.array(found)[..., k], reference.influence(X, y[:, k]), rtol=1e-7)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas])
def test_influence_with_a_formula_weights_and_gaps(firms, library):
    frame = firms.assign(value=firms.value.mask(firms.firm == "IBM"), weight=firms.weight * (firms.firm != "Chrysler"))
    fit = ols("invest ~ value + firm", library(frame), sample_weight="weight", nan_policy="omit")
    found = np.array(fit.influence(library(frame), sample_weight="weight", nan_policy="omit"))
    own = frame[kept := ~frame.firm.isin(["IBM", "Chrysler"])]
    root, A = np.sqrt(own.weight.to_numpy()), np.c_[own.value, pd.get_dummies(own.firm)].astype(float)
    want = sm.OLS(own.invest * root, A * root[:, None]).fit().get_influence()
    assert_allclose(
        found[:, kept], [want.hat_matrix_diag, want.resid_studentized_external, want.cooks_distance[0]], 1e-9
    )
    assert np.isnan(found[:, ~kept]).all()


def test_influence_on_many_rows_of_targets_with_gaps():
    X, y = plain(80_000, 4, targets=2)
    y[:100, 1] = np.nan
    found = np.array(ols(X, y, nan_policy="omit").influence(X, y, nan_policy="omit"))
    assert_allclose(found[0, :, 0], np.square(np.linalg.qr(sm.add_constant(X)).Q).sum(axis=1), rtol=1e-10)
    assert_allclose(found[:, 100:, 1], ols(X[100:], y[100:, 1]).influence(X[100:], y[100:, 1]), rtol=1e-6)
    assert np.isnan(found[:, :100, 1]).all()


def test_a_row_of_leverage_one_has_no_residual():
    X, y = plain()
    X = np.c_[X, np.arange(len(y)) == 4]
    found = ols(X, y).influence(X, y)
    assert_allclose(found.leverage[4], 1)
    assert_array_equal(np.flatnonzero(np.isnan(found.cooks_distance + found.studentized)), [4])
    assert plot.influence(ols(X, y), X, y, labelled=1, ax=Figure().subplots()).texts[0].get_text() == "4"
    assert np.isnan(ols(X, X[:, 0]).influence(X, X[:, 0]).studentized).all()


def test_influence_needs_the_rows_that_were_fitted():
    X, y = plain()
    fit = ols(X, y, sample_weight=(w := np.linspace(0.5, 1.5, len(y))))
    for arguments in [(X, y), (X[1:], y[1:], w[1:]), (X, y[::-1], w), (X, y, 2 * w)]:
        with pytest.raises(ValueError, match="the rows that were fitted"):
            fit.influence(*arguments)
    with pytest.raises(ValueError, match="NaN"):
        fit.influence(X, np.r_[np.nan, y[1:]], w)


def test_nested_fits_get_the_analysis_of_variance(firms):
    formulas = ["invest ~ 1", "invest ~ value", "invest ~ capital + value", "invest ~ value + capital + firm"]
    want = [smf.ols(formula, firms).fit() for formula in formulas]
    want = np.array([large.compare_f_test(small)[:2] for small, large in itertools.pairwise(want)]).T
    fits = [ols(formula, firms) for formula in formulas]
    for table in (compare(fits), compare([*fits[:3], ols("invest ~ value + capital | firm", firms)])):
        assert_allclose([table.fvalue[1:], table.f_pvalue[1:]], want, rtol=1e-9)
    assert_allclose(compare(fits[::-1]).fvalue[1:], want[0, ::-1], rtol=1e-9)
    lines = str(pickle.loads(pickle.dumps(table))).splitlines()
    assert next(line for line in lines if line.startswith("capital")).split()[1:] == [
        f"{f.to_frame().coef.capital:.4g}" for f in fits[2:]
    ]
    assert next(line for line in lines if line.startswith("effects of firm")).endswith("yes")


def test_a_robust_comparison_is_a_wald_test(firms):
    small, large = (ols(f"invest ~ {terms}", firms, cov_type="HC1") for terms in ("value", "value + capital"))
    assert_allclose(compare([small, large]).f_pvalue[1], large.pvalues[1])


def test_fits_that_are_not_nested_get_a_reason():
    X, y = plain(120, 3)
    for other, reason in [
        (ols(X[:, [0, 2]], y), "different values"),
        (ols(X[:, :2], y[::-1]), "different values"),
        (ols(X[:, :2], y + 1, fit_intercept=False), "different values"),
        (ols(X[1:, :2], y[1:]), "different rows"),
        (ols(X, y, cov_type="HC1"), "neither fit"),
        (ols(X[::-1], y, absorb=np.arange(120) % 5), "only named columns"),
        (iv(None, y, X[:, 0], X[:, 0] + X[:, 1]), "instruments"),
    ]:
        table = compare([other, ols(X, y)])
        assert np.isnan(table.fvalue).all()
        assert reason in str(table)
    assert np.isfinite(compare([ols(X[:, :2], y, fit_intercept=False), ols(X, y)]).fvalue[1])
    with pytest.raises(TypeError, match="fits from ols or iv"):
        compare([ridge(X, y)])


def test_names_stay_text_in_tables_and_plots():
    X, y = plain(120, 2)
    fit = ols(pd.DataFrame(X, columns=["<b>", "$a^$\x1b"]), y)
    table = compare({"<i>": fit})
    assert "<i>" not in table._repr_html_()
    assert "<b>" not in table._repr_html_()
    assert "\x1b" not in str(table)
    fit = ols(pd.DataFrame(X, columns=["_b", "$a^$"]), y)
    ax = plot.coefficients({"$x^$": fit, "_y": fit}, ax=Figure().subplots())
    ax.figure.draw_without_rendering()
    assert len(ax.get_legend().get_texts()) == 2


def test_the_plots_show_the_numbers(firms):
    fit = ols("invest ~ value + capital", firms)
    ax = plot.coefficients(fit, ["capital", "intercept"], ax=Figure().subplots())
    assert [label.get_text() for label in ax.get_yticklabels()] == ["capital", "intercept"]
    assert_allclose(np.array(ax.collections[0].get_segments())[..., 0], [fit.conf_int()[1], fit.intercept_conf_int()])
    ax, found = plot.influence(fit, firms, labelled=2, ax=Figure().subplots()), fit.influence(firms)
    assert_allclose(ax.collections[0].get_offsets(), np.c_[found.leverage, found.studentized])
    assert [int(text.get_text()) for text in ax.texts] == np.argsort(-found.cooks_distance)[:2].tolist()
