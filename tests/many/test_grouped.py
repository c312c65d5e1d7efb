"""`grouped_ols`."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from support.many import KINDS, assert_fits_rows, options_for, table
from support.problems import plain

from fastlinreg import grouped_ols, ols, reference


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("kind", KINDS)
def test_each_group_equals_ols(kind, seed):
    rng = np.random.default_rng([seed, KINDS.index(kind)])
    n = int(rng.choice([60, 500, 5000]))
    X, y = table(kind, n, rng, targets=[None, None, 2][seed % 3])
    groups = (rng.choice([3, 19]) * rng.random(n) ** 2).astype(int) * -7
    groups = np.sort(groups) if seed % 2 else groups
    options = options_for(X, y, rng)
    fit = grouped_ols(X, y, groups, **options)
    assert_array_equal(fit.labels, np.unique(groups))
    for k, label in enumerate(fit.labels):
        assert_fits_rows(fit, k, X, y, groups == label, **options)


@pytest.mark.parametrize(
    ("n", "p", "count"), [(200_000, 3, 5), (200_000, 3, 3000), (200_000, 5, 60_000), (3000, 30, 20), (300, 90, 7)]
)
def test_each_route_at_a_size_with_several_tasks(n, p, count):
    X, y = plain(n, p)
    groups = np.random.default_rng(0).integers(count, size=n)
    fit = grouped_ols(pd.DataFrame(X), y, groups, statistics=True)
    assert_array_equal(fit.nobs, np.unique(groups, return_counts=True)[1])
    for k in np.linspace(0, len(fit.labels) - 1, 25).astype(int):
        assert_fits_rows(fit, k, X, y, groups == fit.labels[k], statistics=True)


LABELS = {
    "text": lambda g: np.array(["a", "a long label", "a long labem", "b"])[g],
    "list of text": lambda g: ["abcd"[k] for k in g],
    "floats": lambda g: np.array([-2.5, 0.0, 1e-300, np.inf])[g] * np.where((g == 1) & (np.arange(len(g)) % 2), -1, 1),
    "huge": lambda g: g.astype("u8") * 2**62,
    "int8": lambda g: g.astype("i1") - 2,
    "dates": lambda g: np.datetime64("2020-01-01") + g,
    "objects": lambda g: [datetime.date(2020, 1, 1 + k) for k in g],
    "tuples": lambda g: [("ab"[k // 2], k % 2) for k in g],
    "two columns": lambda g: pd.DataFrame({"a": np.array(["x", "y"])[g // 2], "b": g % 2}),
    "categories": lambda g: pd.Series(np.array(list("abcd"))[g], dtype="category"),
    "object column": lambda g: pd.Series(np.array(list("abcd"))[g], dtype=object),
    "huge list": lambda g: [[-1, 2**63 + 1, 2**63 + 2, 2**63 + 3][k] for k in g],
    "huge and float keys": lambda g: pd.DataFrame({"a": 2**60 + g, "b": 0.5}),
    "date keys": lambda g: pl.DataFrame({"a": np.datetime64("2020-01-01") + g, "b": 0 * g}),
    "polars": lambda g: pl.Series(np.array(list("abcd"))[g]),
}


@pytest.mark.parametrize("kind", LABELS)
def test_labels_of_any_type_come_back_sorted(kind):
    X, y = plain(80, 2)
    numbers = np.random.default_rng(0).integers(4, size=80)
    fit, (_, coef, intercept) = grouped_ols(X, y, LABELS[kind](numbers)), reference.grouped_ols(X, y, numbers)
    assert_allclose(fit.coef, coef)
    assert_allclose(fit.predict(X, LABELS[kind](numbers)), (X * coef[numbers]).sum(axis=1) + intercept[numbers])


def test_residuals_and_pooled_scores():
    X, y = plain(90, 2)
    groups = np.arange(90) % 3
    fit = grouped_ols(scipy.sparse.csr_array(X), y, groups, residuals=True)
    assert_allclose(fit.residuals[1::3], y[1::3] - ols(X[1::3], y[1::3]).predict(X[1::3]))
    assert_allclose(fit.mse(X, y, groups=groups), np.mean(fit.residuals**2))
    assert_allclose(fit.score(X, y, groups=groups), 1 - np.mean(fit.residuals**2) / y.var())
    assert "labels=[0, 1, 2]" in repr(fit)


@pytest.mark.parametrize("missing", [np.nan, None, pd.NA])
def test_missing_labels_are_refused_or_omitted(missing):
    X, y = plain(30, 2)
    groups = [missing if k % 10 == 4 else float(k % 2) for k in range(30)]
    with pytest.raises(ValueError, match="missing label at row 4"):
        grouped_ols(X, y, groups)
    y[1::2] = np.nan
    fit = grouped_ols(X, y, groups, nan_policy="omit", residuals=True)
    assert fit.labels.tolist() == [0, 1] and fit.nobs.tolist() == [12, 0]
    assert np.isnan(fit.coef[1]).all() and np.isfinite(fit.residuals).sum() == 12


@pytest.mark.parametrize("series", [lambda values: pd.Series(values, dtype="Int64"), pl.Series])
def test_large_integers_beside_missing_ones_stay_apart(series):
    fit = grouped_ols(*plain(12, 1), series([2**60 + 1, 2**60 + 2] * 5 + [None] * 2), nan_policy="omit")
    assert fit.labels.tolist() == [2**60 + 1, 2**60 + 2]


def test_predict_knows_a_label_in_another_type():
    X, y = plain(12, 1)
    days = pd.to_datetime(["2020-01-02", "2020-01-01"] * 6).as_unit("ns")
    fit = grouped_ols(X, y, days)
    assert_array_equal(fit.predict(X, list(days)), fit.predict(X, days))


def test_clusters_take_one_column_of_any_labels():
    X, y = plain(12, 1)
    want = ols(X, y, cov_type="cluster", groups=[0, 1, 2] * 4).stderr
    assert_allclose(ols(X, y, cov_type="cluster", groups=[1, "a", 2j] * 4).stderr, want)
    index = pd.MultiIndex.from_arrays([[0, 0, 1] * 4, [0, 1, 1] * 4])
    assert_allclose(ols(X, y, cov_type="cluster", groups=index).stderr, want)


def test_refusals():
    X, y = plain(30, 2)
    groups = np.arange(30) % 2
    with pytest.raises(ValueError, match="one label for each of the 30 rows"):
        grouped_ols(X, y, groups[1:])
    with pytest.raises(ValueError, match="several types"):
        grouped_ols(X, y, [1, "1"] * 15)
    with pytest.raises(ValueError, match="not in the fit: 2"):
        grouped_ols(X, y, groups).predict(X, groups + 1)
    with pytest.raises(ValueError, match="not in the fit: 'a'"):
        grouped_ols(X, y, groups).predict(X, ["a"] * 30)
    with pytest.raises(ValueError, match="In group 0: The coefficients are out"):
        grouped_ols(X * 1e-200, y * 1e200, groups)
    with pytest.raises(ValueError, match="Negative values"):
        grouped_ols(X, y, groups, sample_weight=np.arange(30) - 1)
    for labels in (groups, np.sort(groups)):
        with pytest.raises(ValueError, match="NaN at row 21, column 0"):
            grouped_ols(np.where(np.arange(30)[:, None] == 21, np.nan, X), y, labels)
