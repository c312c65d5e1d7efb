"""Text and category columns in chunks and on Dask: the fit is that of all the rows, however they were cut."""

import itertools
import pickle
import pickletools

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from support.shops import SIZES, TOWNS, dummies, least_squares, shops

from fastlinreg import NormalEquations, lasso, lasso_path, ols, ridge

X, y = shops()
WEIGHTS = pd.Series(np.random.default_rng(1).uniform(0.5, 2, len(X)))
BASED = dummies(X, (True, True))
CUTS = [0, 0, 1, 3, 40, 40, 130, 240]


def chunks(*data, cuts=CUTS):
    return [[each[start:stop] for each in data] for start, stop in itertools.pairwise(cuts)]


def streamed(parts, **options):
    equations = NormalEquations()
    for part in parts:
        equations.update(*part, **options)
    return equations


def on_dask(X, **others):
    whole = X.assign(**others)
    parts = [dask.delayed(part) for (part,) in chunks(whole)]
    frame = dd.from_delayed(parts, meta=whole[:0], verify_meta=False)
    return frame[list(X)], *(frame[name] for name in others)


def as_polars(part):
    columns = {name: pl.Series(part[name].tolist(), dtype=kind) for name, kind in zip(X, POLARS, strict=True)}
    return pl.DataFrame(columns)


POLARS = [pl.Float64, pl.String, pl.Int64, pl.Enum(SIZES)]
CODINGS = {
    "pandas": lambda part: part,
    "objects": lambda part: part.astype({"town": object}),
    "own-categories": lambda part: part.astype({"town": "category"}),
    "only-used": lambda part: part.assign(size=part["size"].cat.remove_unused_categories()),
    "polars": as_polars,
    "arrow": lambda part: pa.Table.from_pandas(part.assign(size=part["size"].cat.as_ordered()), preserve_index=False),
}


@pytest.mark.parametrize("coding", [*CODINGS, "mixed"])
@pytest.mark.parametrize("step", [1, -1])
def test_chunks_bring_new_levels_in_any_order_and_coding(coding, step):
    ways = list(CODINGS.values()) * 2 if coding == "mixed" else [CODINGS[coding]] * len(CUTS)
    parts = [(way(part), own, w) for way, (part, own, w) in zip(ways, chunks(X, y, WEIGHTS), strict=False)]
    fit, want = streamed(parts[::step]).ols(), sm.WLS(y, sm.add_constant(BASED), WEIGHTS).fit()
    assert fit.term_names == tuple(BASED)
    assert fit.feature_names == tuple(X)
    assert {name: list(levels) for name, levels in fit.levels.items()} == {"town": TOWNS, "size": SIZES}
    assert_allclose(fit.coef, want.params[1:], rtol=1e-10)
    assert_allclose(fit.stderr, want.bse[1:], rtol=1e-10)
    assert_allclose(fit.predict(X), want.fittedvalues, atol=1e-10)


def test_every_model_of_a_summary():
    equations, every = sum(NormalEquations().update(*part) for part in chunks(X, y)), dummies(X)
    assert repr(equations) == "<NormalEquations: nobs=240, features=4, targets=1, terms=10>"
    assert equations.term_names == tuple(every)
    assert_allclose(equations.x_means, every.mean())
    assert_allclose(equations.y_means, y.mean())
    through_origin = least_squares(dummies(X, (False, True)), y, intercept=False)
    assert_allclose(equations.ols(fit_intercept=False).coef, through_origin, rtol=1e-10)
    assert_allclose(equations.ols(bounds=(0, 1)).coef, ols(BASED, y, bounds=(0, 1)).coef, atol=1e-10)
    assert_allclose(equations.ridge(2.0, standardize=True).coef, ridge(every, y, 2.0, standardize=True).coef)
    assert_allclose(equations.lasso(0.05, l1_ratio=0.9).coef, lasso(every, y, 0.05, l1_ratio=0.9).coef, atol=1e-8)
    path = lasso_path(every - every.mean(), y - y.mean(), alphas=[1, 0.2])[1]
    assert_allclose(equations.lasso_path(alphas=[1, 0.2])[1], path, atol=1e-8)


@pytest.mark.parametrize("towns", [TOWNS, ["ayr"]])
def test_a_category_on_its_own(towns):
    town = X["town"].where(X["town"].isin(towns), "ayr")
    fit = streamed(chunks(town, y)).ols()
    assert_allclose(fit.predict(town), y.groupby(town).transform("mean"))


@pytest.mark.parametrize(
    ("orders", "levels"),
    [(["zxa", "zxa"], "zxa"), (["zx", "xa"], "zxa"), (["xy", "zx"], "zxy"), (["za", "az"], "az"), (["z", "a"], "az")],
)
def test_dtypes_give_the_order_unless_they_disagree(orders, levels):
    parts = [(pd.Series(pd.Categorical(list(order), list(order))), np.arange(len(order))) for order in orders]
    for step in (1, -1):
        assert "".join(streamed(parts[::step]).ols().levels["x0"]) == levels


def with_gaps():
    gappy, Y, weights = X.astype({"town": object}), pd.DataFrame({"a": y, "b": y**2}), WEIGHTS.copy()
    gappy.loc[1:2, "town"], gappy.loc[50, "town"], gappy.loc[[60, 61], "area"] = None, " ", np.nan
    gappy.loc[[60, 70, 80], "town"], weights[70], Y.loc[80] = ["aaa", "abb", "acc"], 0, np.nan
    Y.loc[100:110, "a"], Y.loc[200:204, "b"] = np.nan, np.nan
    return gappy, Y, weights, ~X.index.isin([1, 2, 50, 60, 61, 70])


def test_rows_that_do_not_count_bring_no_level_and_targets_keep_their_own():
    gappy, Y, weights, kept = with_gaps()
    parts = chunks(gappy, Y, weights)
    parts[2][0] = parts[2][0].astype({"town": float})  # as a reader of CSV files types a column with no value
    fit = pickle.loads(pickle.dumps(streamed(parts, nan_policy="omit"))).ols()
    assert fit.term_names == tuple(BASED)
    for coef, name in zip(fit.coef, Y, strict=True):
        own = kept & Y[name].notna()
        assert_allclose(coef, least_squares(BASED[own], Y[name][own], weights[own]), rtol=1e-9)


@pytest.mark.parametrize("kind", [pl.DataFrame, pa.table])
def test_a_chunk_whose_column_is_too_empty_to_have_a_type(kind):
    blank = kind({"area": [1.0], "town": [None], "age": [2], "size": ["small"]})
    fit = streamed([(blank, [1.0]), (X, y), (blank, [1.0])], nan_policy="omit").ols()
    assert_allclose(fit.coef, least_squares(BASED, y), rtol=1e-10)


def test_a_gap_leaves_integer_levels_as_integers():
    parts = [(pd.Series(pd.Categorical(labels)), [1.0, 2.0, 4.0]) for labels in ([3, None, 1], [2, 2, 1])]
    assert streamed(parts, nan_policy="omit").ols().term_names == ("x0[2]", "x0[3]")


@pytest.mark.parametrize("scale", [1e-170, 1e170])
def test_chunks_that_need_rescaling(scale):
    fit = streamed(chunks(X.assign(area=X["area"] * scale), y)).ols()
    assert_allclose(fit.coef * np.r_[scale, np.ones(7)], least_squares(BASED, y), rtol=1e-10)


def test_a_stored_summary_is_plain_and_goes_on():
    stored = pickle.dumps(NormalEquations().update(X[:100], y[:100]))
    texts = [argument for _, argument, _ in pickletools.genops(stored) if isinstance(argument, str)]
    assert not [text for text in texts if text.startswith(("fastlinreg.", "pandas"))]
    assert_allclose(pickle.loads(stored).update(X[100:], y[100:]).ols().coef, least_squares(BASED, y), rtol=1e-10)


def test_identifiers_are_judged_on_the_whole_stream():
    names, values = pd.Series([f"n{k}" for k in range(60)]), np.arange(60.0)
    equations = NormalEquations().update(names, values)
    with pytest.raises(ValueError, match=r"nearly a level for each row \(60 in 60\)"):
        equations.ols()
    assert_allclose(equations.update(names, values + 2).ols().predict(names), values + 1)


def test_an_identifier_is_stopped_before_it_fills_the_memory(monkeypatch):
    names = pd.Series([f"n{k}" for k in range(100_000)])
    with pytest.raises(ValueError, match="nearly a level for each row"):
        NormalEquations().update(names, np.ones(len(names)))
    monkeypatch.setattr("fastlinreg._data.text._LEAST_CHECKED_STREAM_LEVELS", 50)
    first, second = chunks(names, np.ones(60), cuts=[0, 30, 60])
    equations = NormalEquations().update(*first)
    for add in (lambda: equations.update(*second), lambda: equations + NormalEquations().update(*second)):
        with pytest.raises(ValueError, match=r"\(60 in 60\)"):
            add()
    assert equations.nobs == 30


def test_a_chunk_of_levels_that_look_like_numbers_is_judged_with_the_rest():
    doors = pd.Series(["2", "2", "4", "many", "many", "none", "none", "many"])
    assert streamed(chunks(doors, y, cuts=[0, 3, 8])).ols().term_names == ("x0[4]", "x0[many]", "x0[none]")
    with pytest.raises(ValueError, match="mostly numbers: row 3 is 'many'"):
        streamed(chunks(doors, y, cuts=[0, 2, 4])).ols()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X: X.assign(town="ely "), "'town' of X has both 'ely' and 'ely '"),
        (lambda X: X.assign(town=None), "NaN at row 0, column 'town'"),
        (lambda X: X.assign(town=X["town"].mask(X.index == 4)), "'town' of X has no value at row 4"),
        (lambda X: X.assign(town=1), "'town' of X holds numbers in some chunks"),
        (lambda X: X.assign(town=pd.Categorical([1] * len(X))), "'town' of X has labels of several types"),
        (lambda X: X.assign(age=["1"] * 19 + ["tbd"]), "'age' of X holds numbers in some chunks.*'tbd'"),
        (lambda X: X.assign(age=[*map(str, range(19)), "tbd"]), "mostly numbers: row 19 is 'tbd'"),
        (lambda X: X.assign(area=np.inf), "infinity at row 0, column 'area'"),
        (lambda X: X[list(X)[::-1]], "Column 0 of X is 'size', but it was 'area'"),
        (lambda X: np.ones((20, 4)), "holds numbers in some chunks"),
        (lambda X: np.ones((20, 10)), r"10 column\(s\), but the earlier rows had 4"),
    ],
)
def test_a_refused_chunk_adds_nothing(change, message):
    equations = NormalEquations().update(X, y)
    before = pickle.dumps(equations)
    with pytest.raises(ValueError, match=message):
        equations.update(change(X[:20]), y[:20].to_numpy())
    assert pickle.dumps(equations) == before


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1", "HC3", "cluster"])
@pytest.mark.parametrize("town", ["text", "objects", "unknown"])
def test_dask_with_every_covariance(cov_type, town):
    labels = np.arange(len(X)) % 11
    with dask.config.set({"dataframe.convert-string": town != "objects"}):
        frame = X.astype({"town": object}) if town == "objects" else X
        lazy, target, weights, groups = on_dask(frame, y=y, w=WEIGHTS, g=labels)
        lazy = lazy.astype({"town": "category"}) if town == "unknown" else lazy
        fit = ols(
            lazy, target, sample_weight=weights, cov_type=cov_type, groups=groups if cov_type == "cluster" else None
        )
    roots = np.sqrt(WEIGHTS)
    model = sm.OLS(y * roots, sm.add_constant(BASED).mul(roots, axis=0))
    want = model.fit(cov_type=cov_type, cov_kwds={"groups": labels} if cov_type == "cluster" else None)
    assert fit.term_names == tuple(BASED)
    assert_allclose(fit.coef, want.params[1:], rtol=1e-10)
    assert_allclose(fit.stderr, want.bse[1:], rtol=1e-9)


def test_dask_omits_rows_in_both_passes():
    gappy, Y, weights, kept = with_gaps()
    gappy.loc[90, "town"], labels = "add", np.where(X.index == 90, np.nan, X.index % 11)
    lazy, a, b, w, groups = on_dask(gappy, **Y, w=weights, g=labels)
    targets = a.to_frame().assign(b=b)
    fit = ols(lazy, targets, sample_weight=w, nan_policy="omit", cov_type="cluster", groups=groups)
    assert fit.term_names == tuple(BASED)
    for stderr, name in zip(fit.stderr, Y, strict=True):
        own = kept & Y[name].notna() & (X.index != 90)
        model = sm.WLS(Y[name][own], sm.add_constant(BASED[own]), weights[own])
        assert_allclose(stderr, model.fit(cov_type="cluster", cov_kwds={"groups": labels[own]}).bse[1:], rtol=1e-9)


def test_dask_penalises_predicts_and_scores():
    (lazy, target), every = on_dask(X, y=y), dummies(X)
    assert_allclose(lasso(lazy, target, 0.2).coef, lasso(every, y, 0.2).coef, atol=1e-8)
    assert_allclose(NormalEquations().update(lazy, target).ols().coef, least_squares(BASED, y), rtol=1e-10)
    fit, want = ridge(lazy, target, 3.0), ridge(every, y, 3.0)
    assert_allclose(fit.coef, want.coef, rtol=1e-10)
    assert_allclose(fit.predict(lazy).compute(), want.predict(every), atol=1e-10)
    assert_allclose(fit.score(lazy, target), want.score(every, y))
    with pytest.raises(ValueError, match=r"In partition 1: .*not in the fit: 'york'"):
        fit.score(*on_dask(X.assign(town=X["town"].mask(X.index == 0, "york")), y=y))


def test_dask_reads_once_and_not_at_all_for_a_wrong_argument():
    reads = []
    frame = dd.from_pandas(X.assign(y=y), npartitions=3)
    frame = frame.map_partitions(lambda part: reads.append(len(part)) or part, meta=frame._meta)
    with pytest.raises(ValueError, match="cov_type"):
        ols(frame[list(X)], frame["y"], cov_type="HC9")
    assert not reads
    ols(frame[list(X)], frame["y"])
    assert_array_equal(reads, [80] * 3)


def test_dask_refuses_an_identifier_and_no_rows():
    with pytest.raises(ValueError, match=r"'town' of X is text with nearly a level for each row \(240 in 240\)"):
        ols(*on_dask(X.assign(town=[f"t{k}" for k in X.index]), y=y))
    with pytest.raises(ValueError, match="no rows to fit"):
        ols(*on_dask(X, y=y * np.nan), nan_policy="omit")
