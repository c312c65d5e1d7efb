"""Formulas, against statsmodels and against designs built by hand."""

import pickle
import sys
import tracemalloc

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal

import fastlinreg as flr

LIBRARIES = {
    "pandas": lambda frame: frame,
    "polars": pl.from_pandas,
    "arrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
}
in_each_library = pytest.mark.parametrize("convert", LIBRARIES.values(), ids=LIBRARIES)


def sales(rows=240):
    rng = np.random.default_rng(7)
    frame = pd.DataFrame(
        {
            "x": rng.normal(size=rows),
            "z": rng.uniform(1, 5, rows),
            "age": rng.integers(18, 90, rows, dtype=np.int8),
            "zone": rng.choice(["east", "north", "west"], rows),
            "kind": rng.choice(["flat", "house"], rows),
            "year": rng.integers(2020, 2024, rows),
            "firm": rng.integers(12, size=rows),
            "new": rng.random(rows) < 0.4,
            "w": rng.uniform(0.5, 2, rows),
        },
        index=rng.permutation(rows),
    )
    return frame.assign(y=9 + frame.x + (frame.zone == "west") * frame.z + rng.normal(size=rows))


def with_gaps():
    """The first level in order is only in a row that has a gap."""
    frame = sales()
    for row, name in enumerate(["x", "z", "zone", "y", "w"]):
        frame.loc[row, name] = np.nan
    frame.loc[0, "zone"] = "alone"
    return frame


def assert_same_model(fit, want, frame, new):
    assert_allclose(fit.predict(new), want.predict(frame[:9]), rtol=1e-8)
    assert fit.df_resid == want.df_resid
    assert fit.rank == len(fit.coef) == len(fit.term_names)


@in_each_library
@pytest.mark.parametrize(
    "formula",
    [
        "y ~ 1",
        "np.log(y) ~ x + zone + C(year)",
        "y ~ x * zone + I(z**2)",
        "y ~ x:zone",
        "y ~ zone:kind",
        "y ~ zone:kind - 1",
        "y ~ zone / x + kind",
        "y ~ x * zone * kind",
        "y ~ zone + zone:kind:C(year > 2021) + x:z",
        "y ~ (x + z + kind) ** 2",
        "y ~ 0 + x + zone + kind",
        "y ~ C(zone, Sum) + kind - 1",
        "y ~ C(year, Poly) * x + C(zone, Helmert)",
        "y ~ new * x",
        "y ~ new:x",
        "y ~ new + x - 1",
        "y ~ I(z > 3):x + I(zone == 'west')",
        "y ~ center(x) * standardize(z) + bs(w, df=5)",
        "y ~ cr(z, df=4, constraints='center')",
    ],
)
def test_the_columns_span_what_statsmodels_do(formula, convert):
    frame = sales()
    assert_same_model(flr.ols(formula, convert(frame)), smf.ols(formula, frame).fit(), frame, convert(frame[:9]))


@pytest.mark.parametrize(
    "term",
    [
        "C(zone, Treatment('north'))",
        "C(zone, levels=['west', 'east', 'north'])",
        "C(zone, Sum)",
        "C(zone, [[1, 0], [2, 1], [0, 5]])",
    ],
)
def test_contrasts_give_statsmodels_coefficients(term):
    frame = sales()
    fit, want = flr.ols(f"y ~ {term} * x", frame), smf.ols(f"y ~ {term} * x", frame).fit()
    assert_allclose(fit.to_frame()[["coef", "stderr"]], np.c_[want.params, want.bse], rtol=1e-8)


def test_names_of_terms_and_targets():
    frame = sales().rename(columns={"z": "floor area", "w": "class", "age": "scale"})
    fit = flr.ols("np.log(y) + x ~ C(year > 2021) + `floor area`:kind + scale(scale) + log(Q('class'))", frame)
    table = fit.to_frame().loc["np.log(y)"]
    assert list(table.index[1:]) == [
        "C(year > 2021)[True]",
        "scale(scale)",
        "log(Q('class'))",
        "floor area:kind[flat]",
        "floor area:kind[house]",
    ]
    quoted = flr.ols("y ~ np.log(`floor area`)", frame)
    assert_allclose(quoted.coef, np.polyfit(np.log(frame["floor area"]), frame.y, 1)[0])


def test_a_dot_leaves_out_the_targets_and_what_the_keywords_name():
    frame = sales()[["x", "z", "zone", "w", "firm", "y"]]
    fit = flr.ols("center(y) ~ . - z", frame, sample_weight="w", cov_type="cluster", groups="firm")
    want = smf.wls("y ~ x + zone", frame, weights=frame.w).fit(cov_type="cluster", cov_kwds={"groups": frame.firm})
    assert fit.term_names == ("x", "zone[north]", "zone[west]")
    assert_allclose(fit.stderr, want.bse.iloc[[3, 1, 2]])


def test_a_column_named_1_is_not_the_intercept():
    frame = pd.DataFrame(sales()[["y", "x", "z"]].to_numpy())
    for formula in ("`0` ~ .", "`0` ~ `1` + `2`", "`0` ~ I(`1` + 0) + `2`"):
        assert_allclose(flr.ols(formula, frame).coef, smf.ols("y ~ x + z", sales()).fit().params.iloc[1:])


@in_each_library
def test_flags_with_gaps_stay_flags(convert):
    frame = sales().astype({"new": "boolean"})
    frame.loc[0, "new"] = None
    fit = flr.ols("y ~ I(~new) * x", convert(frame), nan_policy="omit")
    whole = frame.dropna().astype({"new": bool})
    assert_same_model(fit, smf.ols("y ~ new * x", whole).fit(), whole, convert(whole[:9]))


@in_each_library
def test_integer_levels_with_gaps_stay_integers(convert):
    frame = sales().astype({"year": "Int64"})
    frame.loc[0, "year"] = None
    fit = flr.ols("y ~ C(year) * x", convert(frame), nan_policy="omit")
    assert (fit.term_names[0], fit.term_names[-1]) == ("C(year)[2021]", "C(year)[2023]:x")


@in_each_library
def test_narrow_integers_do_not_overflow(convert):
    frame = sales()
    assert_allclose(flr.ols("y ~ I(age**2)", convert(frame)).coef, np.polyfit(frame.age**2.0, frame.y, 1)[0])


def test_the_callers_names_are_kept_as_they_were():
    frame, knots, cube_root = sales(), [2.0, 3.0], np.cbrt
    fit = flr.ols("y ~ bs(z, knots=knots) + cube_root(x)", frame)
    want = smf.ols("y ~ bs(z, knots=knots) + cube_root(x)", frame).fit()
    knots[0] = cube_root(1.5)
    assert_allclose(pickle.loads(pickle.dumps(fit)).predict(frame[:4]), want.fittedvalues[:4])


def test_the_methods_take_the_raw_frame():
    frame, formula = sales(), "np.log(y) ~ scale(x) * zone + poly(z, 2)"
    fit, want = flr.ols(formula, frame), smf.ols("np.log(y) ~ x * zone + z + I(z**2)", frame).fit()
    some, bands = frame[:3].drop(columns="y"), want.get_prediction(frame[:3])
    assert fit.formula == formula
    assert_allclose(fit.confidence_interval(some), bands.conf_int())
    assert_allclose(fit.prediction_interval(pl.from_pandas(some)), bands.conf_int(obs=True))
    assert_allclose(fit.residuals(frame), want.resid, atol=1e-12)
    assert_allclose([fit.score(frame), fit.score(frame, np.log(frame.y))], want.rsquared)
    assert_allclose(fit.mse(frame, sample_weight="w"), np.average(want.resid**2, weights=frame.w))
    assert fit.predict(some[:0]).shape == (0,)


@in_each_library
def test_nan_policy_decides_about_gaps(convert):
    frame, formula = with_gaps(), "y ~ center(x) * zone + I(z > 3)"
    with pytest.raises(ValueError, match=r'row.*nan_policy="omit"'):
        flr.ols(formula, convert(frame))
    fit = flr.ols(formula, convert(frame), sample_weight="w", nan_policy="omit")
    whole = frame.dropna()
    want = smf.wls(formula, whole, weights=whole.w).fit()
    assert_same_model(fit, want, whole, convert(whole[:9]))
    assert_allclose(fit.score(convert(frame), sample_weight="w", nan_policy="omit"), want.rsquared)
    assert_array_equal(np.isnan(fit.predict(convert(frame), nan_policy="omit")), frame.index < 3)


def test_a_gap_that_a_term_makes_or_fills():
    frame = with_gaps().fillna({"y": 0})
    with pytest.raises(ValueError, match=r"NaN at row \d+, column 'np.log\(x\)'"):
        flr.ols("y ~ np.log(x)", sales())
    assert flr.ols("y ~ center(np.log(x))", frame, nan_policy="omit").nobs == (frame.x > 0).sum()
    assert flr.ols("y ~ I(x.fillna(0)) + I(x.isna())", frame).nobs == len(frame)
    blank = sales().replace({"zone": {"east": " "}})
    assert flr.ols("y ~ C(zone)", blank, nan_policy="omit").term_names == ("C(zone)[west]",)


def test_each_target_keeps_its_rows():
    frame = with_gaps()
    fit = flr.ols("y + z ~ np.exp(x)", frame, nan_policy="omit")
    want = smf.ols("z ~ np.exp(x)", frame).fit().get_prediction(sales()[:3]).conf_int()
    assert_allclose(fit.confidence_interval(sales()[:3])[:, 1], want)


@pytest.mark.parametrize("formula", ["y ~ zone", "y ~ C(zone)", "y ~ x:zone", "y ~ C(zone, Sum)", "y ~ x | zone"])
def test_an_unseen_level_is_named(formula):
    fit = flr.ols(formula, sales())
    for nan_policy in ("raise", "omit"):
        with pytest.raises(ValueError, match=r"zone.*'south'"):
            fit.predict(sales().replace("east", "south"), nan_policy=nan_policy)


@pytest.mark.parametrize("formula", ["y ~ area", "y ~ x:area", "y ~ np.log(area)", "area ~ x"])
def test_numbers_read_as_text_are_refused(formula):
    frame = sales().assign(area=[*map(str, range(239)), "tbd"])
    with pytest.raises(ValueError, match=r"area.*row 239 is 'tbd'"):
        flr.ols(formula, frame)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ elevation", r"no column 'elevation'. Its columns .* \['"),
        ("y ~ zome", "no column 'zome'. Did you mean 'zone'"),
        ("y ~ x +* z", "cannot be parsed"),
        ("y ~ log(x", "cannot be parsed"),
        ("x + z", "has the form"),
        ("y ~ x | firm | year", "more than one"),
        ("y:x ~ z", "must be a target"),
        ("zone ~ x", "holds text"),
        ("y ~ smooth(x)", "calls smooth"),
        ("y ~ I(x - x.mean())", "more than each row's own"),
        ("y ~ I(x > x.median())", "more than each row's own"),
        ("y ~ lag(x)", "more than each row's own"),
        ("y ~ C(pd.qcut(x, 3))", "more than each row's own"),
        ("y ~ I(x * np.arange(240))", "more than each row's own"),
        ("y ~ I(x.sum())", "a value for each"),
        ("y ~ C(zone, levels=['east', 'west'])", "'north'"),
        ("y ~ C(zone, Treatment('south'))", "base level 'south'"),
        ("y ~ C(zone, [[1], [2]])", "do not suit"),
        ("y ~ x:name", "nearly a level for each row"),
        ("y ~ C(spaced)", "differ only in their spaces"),
        ("y ~ z | firm:x", "holds fractions"),
    ],
)
def test_a_bad_formula_names_its_cause(formula, message):
    frame = sales().assign(name=[f"n{k}" for k in range(240)], spaced=["a", "a "] * 120)
    with pytest.raises((ValueError, TypeError), match=message):
        flr.ols(formula, frame)


def test_bad_arguments_name_their_cause(monkeypatch):
    frame = sales()
    with pytest.raises(TypeError, match="data frame, not ndarray"):
        flr.ols("y ~ x", np.ones((3, 2)))
    with pytest.raises(ValueError, match="lasso absorbs no fixed effects"):
        flr.lasso("y ~ x | firm", frame)
    with pytest.raises(TypeError, match="X is a formula, which only"):
        flr.lasso_path("y ~ x", frame)
    with pytest.raises(ValueError, match="not in both"):
        flr.ols("y ~ x | firm", frame, absorb=frame.year)
    with pytest.raises(ValueError, match="different orders"):
        flr.ols("y ~ x", frame, sample_weight=frame.w.sort_index())
    with pytest.raises(ValueError, match="center learns from all the rows"):
        flr.rolling_ols("y ~ center(x)", frame, 20)
    monkeypatch.setitem(sys.modules, "formulaic.transforms", None)
    with pytest.raises(ImportError, match=r"fastlinreg\[formula\]"):
        flr.ols("y ~ x", frame)


@in_each_library
@pytest.mark.parametrize(
    ("effects", "dummies"), [("firm + zone", "C(firm) + zone"), ("firm + zone:year", "C(firm) + zone:C(year)")]
)
def test_effects_equal_dummies(effects, dummies, convert):
    frame = sales()
    fit = flr.ols(f"y ~ x * kind | {effects}", convert(frame))
    want = smf.ols(f"y ~ x * kind + {dummies}", frame).fit()
    assert_same_model(fit, want, frame, convert(frame[:9]))
    assert_allclose(fit.stderr, want.bse[["x", "kind[T.house]", "x:kind[T.house]"]])
    assert_allclose(pickle.loads(pickle.dumps(fit)).score(convert(frame)), want.rsquared)
    assert list(fit.effects) == effects.split(" + ")


def test_absorb_may_name_columns_and_omits_their_gaps():
    frame = with_gaps()
    fit = flr.ridge("y ~ x", frame, 1e-9, absorb=["zone", "year"], nan_policy="omit")
    want = smf.ols("y ~ x + zone + C(year)", frame.dropna(subset=["x", "y", "zone"])).fit()
    found = pd.Series(fit.residuals(frame, nan_policy="omit"), frame.index)
    assert_allclose(found.dropna(), want.resid, atol=1e-7)


@pytest.mark.parametrize("function", [flr.ridge, flr.lasso])
def test_a_penalty_keeps_every_level(function):
    frame = sales()
    dummies = pd.get_dummies(frame.zone).to_numpy(float)
    want = function(np.c_[frame.x, dummies, dummies * frame[["x"]].to_numpy()], frame.y, 0.05)
    fit = function("y ~ x * zone", frame, 0.05)
    assert len(fit.coef) == 7
    assert_allclose(fit.predict(frame), want.predict(np.c_[frame.x, dummies, dummies * frame[["x"]].to_numpy()]), 1e-4)


@in_each_library
def test_groups_and_windows(convert):
    frame, formula = sales().assign(t=np.arange(240)), "y ~ np.log(z) + zone"
    fit = flr.grouped_ols(formula, convert(frame), ["kind", "new"], sample_weight="w")
    chosen = ((frame.kind == "flat") & frame.new).to_numpy()
    want = smf.wls(formula, frame[chosen], weights=frame.w[chosen]).fit()
    assert_allclose(fit.predict(convert(frame))[chosen], want.fittedvalues)
    assert 0 < fit.score(convert(frame)) < 1
    rolling = flr.rolling_ols(formula, convert(frame), 50, times="t")
    assert_allclose(rolling.predict(convert(frame))[-1], smf.ols(formula, frame[-50:]).fit().fittedvalues.iloc[-1])


def test_plain_columns_are_not_copied_and_the_frame_is_unchanged():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(100_000, 21))).add_prefix("x").assign(g=rng.integers(50, size=100_000))
    before = frame.copy()
    flr.ols("x0 ~ . - g + C(g)", frame[:500])
    tracemalloc.start()
    flr.ols("x0 ~ . - g + C(g)", frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 8 * len(frame)
    pd.testing.assert_frame_equal(frame, before)


def lazy(frame):
    """Sorted, so that no partition has every level."""
    return dd.from_pandas(frame.sort_values(["zone", "year"]).reset_index(drop=True), npartitions=5)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ x + z",
        "np.log(y) ~ x:zone + I(z**2) + new:z",
        "y ~ C(year, Sum) + bs(z, knots=[3], lower_bound=1, upper_bound=5)",
        "y ~ x * zone + C(year) + C(kind, Treatment('house'))",
        "y ~ x + np.log(z) | firm",
    ],
)
def test_dask_gives_the_fit_in_memory(formula):
    parts = lazy(with_gaps())
    frame, options = parts.compute(), {"sample_weight": "w", "nan_policy": "omit"}
    fit, want = flr.ols(formula, parts, **options), flr.ols(formula, frame, **options)
    pd.testing.assert_frame_equal(fit.to_frame(), want.to_frame(), rtol=1e-8)
    assert_allclose(fit.score(parts, **options), want.score(frame, **options))
    assert_allclose(fit.residuals(parts, nan_policy="omit").compute(), want.residuals(frame, nan_policy="omit"))


def test_a_fit_from_memory_replays_on_dask():
    parts = lazy(sales())
    frame = parts.compute()
    fit = flr.ols("y ~ scale(x) * zone + C(year) | firm", frame)
    assert_allclose(fit.predict(parts).compute(), fit.predict(frame))
    assert_allclose(fit.score(parts), fit.rsquared)


@pytest.mark.parametrize("term", ["center(x)", "poly(x, 2)", "bs(z, df=4)", "I(year - year.mean())"])
def test_dask_learns_nothing_from_one_partition(term):
    frame = sales().assign(year=np.arange(240) // 60).reset_index(drop=True)
    with pytest.raises(ValueError, match=r"learns from all the rows|more than each row's own"):
        flr.ols(f"y ~ {term}", dd.from_pandas(frame, npartitions=4))
