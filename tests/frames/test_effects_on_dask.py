"""One absorbed effect on Dask, against the regression that has every dummy and against the fit in memory."""

import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal

from fastlinreg import ols, ridge

NAMES = ["a", "b"]


def panel(n=300):
    """Some workers are in every partition, and some in only one. Each stays with one firm."""
    rng = np.random.default_rng(0)
    worker = np.where(rng.random(n) < 0.5, rng.integers(10, size=n), 40 - np.arange(n) // 10)
    level = rng.normal(size=41)[worker]
    a, b = rng.normal(size=(2, n)) + level
    y = a - 2 * b + 3 * level + rng.normal(size=n) * (1 + np.abs(a))
    columns = {"a": a, "b": b, "y": y, "z": y**2, "w": rng.uniform(0.2, 3, n), "worker": worker, "firm": worker % 7}
    return pd.DataFrame(columns).assign(year=rng.integers(2001, 2009, n), shift=rng.choice(["day", "late", "night"], n))


FRAME = panel()


def both(fit, frame=FRAME, partitions=11):
    """Return the fit on Dask, having checked that it is the one in memory."""
    lazy, eager = pickle.loads(pickle.dumps(fit(dd.from_pandas(frame, npartitions=partitions)))), fit(frame)
    assert type(lazy) is type(eager)
    assert (lazy.term_names, list(lazy.effects)) == (eager.term_names, list(eager.effects))
    statistics = ["stderr", "pvalues", "df_resid", "rsquared", "rsquared_within", "rsquared_adj", "llf"]
    for name in ["coef", "intercept", "nobs", "rank", "rss", *statistics]:
        if hasattr(eager, name):
            assert_allclose(getattr(lazy, name), getattr(eager, name), rtol=1e-9, atol=1e-12, err_msg=name)
    for found, want in zip(lazy.effects.values(), eager.effects.values(), strict=True):
        assert_array_equal(found.levels, want.levels)
        assert_allclose(found.values, want.values, atol=1e-9)
    return lazy


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0", "HC1", "cluster"])
@pytest.mark.parametrize("weighted", [False, True])
def test_it_is_the_regression_with_dummies(cov_type, weighted):
    def fit(d):
        groups, weights = d["year"] if cov_type == "cluster" else None, d["w"] if weighted else None
        return ols(d[NAMES], d["y"], absorb=d["worker"], sample_weight=weights, cov_type=cov_type, groups=groups)

    design = np.c_[FRAME[NAMES], pd.get_dummies(FRAME["worker"])].astype(float)
    model = sm.WLS(FRAME["y"].to_numpy(), design, FRAME["w"].to_numpy() if weighted else 1.0)
    found, want = (
        both(fit),
        model.fit(cov_type=cov_type, cov_kwds={"groups": FRAME["year"]} if cov_type == "cluster" else None),
    )
    assert_allclose(found.coef, want.params[:2], rtol=1e-11)
    assert_allclose(found.stderr, want.bse[:2], rtol=1e-9)
    assert_allclose([found.df_resid, found.rsquared], [want.df_resid, want.rsquared])
    assert_allclose(found.predict(FRAME[NAMES], absorb=FRAME["worker"]), want.fittedvalues, atol=1e-10)


@pytest.mark.parametrize("clusters", ["firm", "worker", "by-partition"])
def test_nesting_is_judged_across_the_partitions(clusters):
    frame = FRAME.assign(g=FRAME.index // 100 if clusters == "by-partition" else FRAME[clusters].astype(str))
    both(lambda d: ols(d[NAMES], d["y"], absorb=d[["worker"]], cov_type="cluster", groups=d["g"]), frame, 3)


@pytest.mark.parametrize(
    "options",
    [{}, {"standardize": True}, {"fit_intercept": False}, {"bounds": (-1, 1)}, {"penalty_factor": [0, 1, 1, 1, 2]}],
)
def test_ridge_with_a_category_and_two_targets(options):
    both(lambda d: ridge(d[["a", "shift", "b"]], d[["y", "z"]], [2.0, 5.0], absorb={"who": d["worker"]}, **options))


@pytest.mark.parametrize("names", [NAMES, ["shift", "a"]])
def test_gaps_in_the_labels_the_weights_and_each_target(names):
    frame = FRAME.assign(worker="w" + FRAME["worker"].astype(str))
    frame.loc[:29, "worker"], frame.loc[3, "shift"], frame.loc[frame["worker"] == "w30", "w"] = None, "dawn", 0
    frame.loc[frame["worker"] == "w20", "y"], frame.loc[50:55, "z"], frame.loc[70, "a"] = np.nan, np.nan, np.nan

    def fit(d):
        options = {"cov_type": "cluster", "groups": d["firm"], "sample_weight": d["w"], "nan_policy": "omit"}
        return ols(d[names], d[["y", "z"]], absorb=[d["worker"]], **options)

    assert "w30" not in both(fit, frame).effects["worker"].levels


@pytest.mark.parametrize(
    "explained", [lambda d: np.sqrt(d["worker"]) + 1e3, lambda d: d["a"] + 100 * np.sqrt(d["worker"])]
)
def test_what_the_effect_explains_is_not_identified(explained):
    frame = FRAME.assign(c=explained)
    fit = both(lambda d: ols(d[[*NAMES, "c"]], d["y"], absorb=d["worker"], sample_weight=d["w"], cov_type="HC1"), frame)
    assert fit.rank == 2


@pytest.mark.parametrize("weight", [1e-300, 1e300])
def test_large_effects_and_extreme_weights_cost_no_digits(weight):
    whole = (FRAME[[*NAMES, "y"]] * 16).round()
    want = ols(np.c_[whole[NAMES], pd.get_dummies(FRAME["worker"])], whole["y"], sample_weight=FRAME["w"])
    shifted = whole.add(1e12 * FRAME["worker"], axis=0).assign(worker=FRAME["worker"], w=FRAME["w"] * weight)
    d = dd.from_pandas(shifted, npartitions=4)
    assert_allclose(ols(d[NAMES], d["y"], absorb=d["worker"], sample_weight=d["w"]).coef, want.coef[:2], rtol=1e-11)


def test_arrays_with_labels_in_memory_or_not():
    X, y, labels = FRAME[NAMES].to_numpy(), FRAME["y"].to_numpy(), FRAME["worker"].to_numpy()
    want, lazy = ols(X, y, absorb=labels), da.from_array(X, chunks=((0, 1, 200, 99), 2))
    for absorb in (labels, labels.tolist(), da.from_array(labels, chunks=70), da.from_array(labels[:, None])):
        fit = ols(lazy, y, absorb=absorb)
        assert_allclose(fit.coef, want.coef, rtol=1e-11)
        assert_allclose(fit.effects[0].values, want.effects[0].values, atol=1e-11)


def test_passes_and_refusals():
    reads = []
    d = dd.from_pandas(FRAME, npartitions=2)
    d = d.map_partitions(lambda part: reads.append(len(part)) or part, meta=d._meta)
    for absorb in (d[["worker", "year"]], [d["worker"], d["year"]], {"i": d["worker"], "t": d["year"]}):
        with pytest.raises(ValueError, match="absorb takes one effect, but it has 2"):
            ols(d[NAMES], d["y"], absorb=absorb)
    assert not reads
    ols(d[NAMES], d["y"], absorb=d["worker"])
    assert len(reads) == 2 * 2
    for options, message in [
        ({"absorb": d["worker"].mask(d["a"] == FRAME["a"][160])}, "In partition 1: absorb has no value at row 10"),
        ({"sample_weight": d["w"] - 1}, "Negative values"),
        ({"sample_weight": d["w"] * 0}, "no rows to fit"),
        ({"sample_weight": d["w"] * np.nan}, "sample_weight contains NaN"),
        ({"X": d[NAMES] * np.inf}, "infinity at row 0, column 'a'"),
        ({"absorb": FRAME["worker"]}, "absorb is in memory"),
    ]:
        with pytest.raises(ValueError, match=message):
            ols(**{"X": d[NAMES], "y": d["y"], "absorb": d["worker"]} | options)
