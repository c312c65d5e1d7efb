"""Labels that show that rows or columns are not in the same order."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from support.problems import plain

import fastlinreg
from fastlinreg import LinearRegression, NormalEquations, grouped_ols, ols, rolling_ols

VALUES, TARGET = plain(60, 3)
INDEXES = {
    "numbers": pd.RangeIndex(60),
    "text": pd.Index([f"row {i}" for i in range(60)]),
    "repeats": pd.Index(np.arange(60) // 3),
    "mixed": pd.Index([None, "a", *range(58)]),
    "levels": pd.MultiIndex.from_product([range(6), range(10)]),
}
CALLS = {
    "ols": (["y", "sample_weight"], ols),
    "cluster": (["y", "groups"], lambda **given: ols(**given, cov_type="cluster")),
    "lasso": (["y"], fastlinreg.lasso),
    "lstsq": (["y"], lambda X, y: fastlinreg.lstsq(X, y)),
    "grouped": (["y", "groups", "sample_weight"], grouped_ols),
    "rolling": (["y", "times", "groups"], lambda **given: rolling_ols(**given, window=30)),
    "update": (["y", "sample_weight"], lambda **given: NormalEquations().update(**given)),
    "score": (["y", "sample_weight"], ols(VALUES, TARGET).score),
}


def arguments(index, names):
    columns = {"y": TARGET, "sample_weight": np.linspace(1, 2, 60), "groups": np.arange(60) % 4, "times": np.zeros(60)}
    return {
        "X": pd.DataFrame(VALUES, index),
        **{name: pd.Series(columns[name], index.copy(deep=True)) for name in names},
    }


@pytest.mark.parametrize("index", INDEXES)
@pytest.mark.parametrize("call", CALLS)
def test_functions_refuse_the_same_labels_in_another_order(call, index):
    names, function = CALLS[call]
    given = arguments(INDEXES[index], names)
    function(**given)
    for name in given:
        with pytest.raises(ValueError, match=r"same index labels in different orders.*reindex.*to_numpy"):
            function(**given | {name: given[name].iloc[::-1]})


@pytest.mark.parametrize("index", [np.arange(1, 61), np.arange(60)[::-1] + 0.5, np.r_[0, np.arange(59)][::-1]])
def test_other_labels_pair_by_position(index):
    assert_allclose(ols(pd.DataFrame(VALUES), pd.Series(TARGET, index)).coef, ols(VALUES, TARGET).coef)


@pytest.mark.parametrize("name", ["LinearRegression", "Ridge", "Lasso", "RidgeCV", "BayesianRidge"])
def test_estimators_keep_positions_and_warn(name):
    X, y = pd.DataFrame(VALUES), pd.Series(TARGET, np.arange(60)[::-1])
    with pytest.warns(UserWarning, match="paired by position") as caught:
        model = getattr(fastlinreg, name)().fit(X, y, sample_weight=pd.Series(np.ones(60)))
    assert [warning.filename for warning in caught] == [__file__]
    assert_allclose(model.coef_, getattr(fastlinreg, name)().fit(VALUES, TARGET).coef_)
    with pytest.warns(UserWarning, match="paired by position"):
        model.score(X, y)


@pytest.mark.parametrize(
    "labels", [[2019, 2020, 2021], [("a", 1), ("a", 2), ("b", 1)], pd.date_range("2020", periods=3)]
)
def test_column_labels_that_are_not_text_keep_their_order(labels):
    X = pd.DataFrame(VALUES, columns=labels)
    moved = X.iloc[:, ::-1]
    model, streamed = LinearRegression().fit(X, TARGET), LinearRegression().partial_fit(X, TARGET)
    for call in (
        lambda X: ols(X.iloc[:, ::-1], TARGET).predict(X),
        model.predict,
        streamed.predict,
        lambda X: model.partial_fit(X, TARGET),
        lambda X: NormalEquations().update(X.iloc[:, ::-1], TARGET).update(X, TARGET),
        NormalEquations().update(X, TARGET).ols().predict,
    ):
        with pytest.raises(ValueError, match=r"Column 0 of X is .* Pass the same columns in the same order"):
            call(moved)
    assert_allclose(model.predict(pd.DataFrame(VALUES, columns=[7, 8, 9])), model.predict(X))


@pytest.mark.parametrize("values", [["a", "b"], [3, 4], [2**60, 2**60 + 1]])
@pytest.mark.parametrize("form", ["array", "chunks", "table", "pandas", "polars"])
def test_a_null_in_a_dictionary_column_joins_no_group(form, values):
    encoded = pa.array([*values, None] * 20).dictionary_encode()
    labels = {
        "array": lambda: encoded,
        "chunks": lambda: pa.chunked_array([encoded[:7], encoded[7:]]),
        "table": lambda: pa.table({"shop": encoded}),
        "pandas": lambda: pd.Series(encoded, dtype=pd.ArrowDtype(encoded.type)),
        "polars": lambda: pl.from_arrow(encoded),
    }[form]()
    fit = grouped_ols(VALUES, TARGET, labels, nan_policy="omit")
    assert (fit.labels.tolist(), fit.nobs.tolist()) == (values, [20, 20])
    with pytest.raises(ValueError, match="missing label at row 2"):
        grouped_ols(VALUES, TARGET, labels)


def test_a_row_with_no_cluster_is_omitted():
    groups = np.where(np.arange(60) % 7 == 0, np.nan, np.arange(60) % 9)
    fit, kept = ols(VALUES, TARGET, cov_type="cluster", groups=groups, nan_policy="omit"), ~np.isnan(groups)
    want = ols(VALUES[kept], TARGET[kept], cov_type="cluster", groups=groups[kept])
    assert_allclose([*fit.coef, *fit.pvalues, fit.nobs], [*want.coef, *want.pvalues, want.nobs])


def test_penalty_factors_are_held_to_the_order_of_the_columns():
    X, factors = pd.DataFrame(VALUES, columns=list("abc")), pd.Series({"c": 0.0, "b": 1.0, "a": 2.0})
    with pytest.raises(ValueError, match="Column 0 of penalty_factor is c, but it was a in X"):
        fastlinreg.lasso(X, TARGET, penalty_factor=factors)


@pytest.mark.parametrize("gap", [0, np.nan])
def test_scored_targets_keep_their_order(gap):
    Y = pd.DataFrame({"a": TARGET, "b": -TARGET})
    fit = ols(VALUES, Y + np.where(np.eye(60, 2), gap, 0), nan_policy="omit")
    with pytest.raises(ValueError, match="Column 0 of y is b, but it was a in the fit"):
        fit.score(VALUES, Y[["b", "a"]])
