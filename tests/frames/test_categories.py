"""Text and category columns, against the same fit on explicit dummies."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.exact import assert_exact, exact

from fastlinreg import lasso, ols, reference, ridge
from fastlinreg._data.coded import CodedMatrix

ZONES = np.array(["east", "north", "south", "west"])


def houses(n=300, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"area": rng.normal(90, 20, n), "zone": rng.choice(ZONES, n), "age": rng.integers(50, size=n)})
    frame["grade"] = pd.Categorical(rng.choice([3, 1, 2], n), categories=[3, 7, 2, 1])
    return frame, (2 * frame.area + 30 * (frame.zone == "west") + rng.normal(0, 9, n)).to_numpy(), rng.uniform(1, 3, n)


def dummies(frame, first=1):
    """Each category gives way to its used levels, from the `first`."""
    columns = []
    for _, column in frame.items():
        if column.dtype.kind in "if":
            columns.append(column)
        else:
            levels = column.astype("category").cat.remove_unused_categories().cat.categories
            columns += [column == level for level in levels[first:]]
    return np.column_stack(columns).astype(float)


def test_terms_stand_in_their_columns_place():
    frame, y, weights = houses()
    fit = ols(frame, y, sample_weight=weights)
    assert fit.term_names == ("area", "zone[north]", "zone[south]", "zone[west]", "age", "grade[2]", "grade[1]")
    assert fit.feature_names == tuple(frame)
    assert {name: levels.tolist() for name, levels in fit.levels.items()} == {"zone": [*ZONES], "grade": [3, 2, 1]}
    assert_exact(fit, exact(dummies(frame), y, weights))
    assert "zone[west]" in str(fit.summary())


CODINGS = {
    "object": lambda zone: pd.Series(zone, dtype=object),
    "string": lambda zone: pd.Series(zone, dtype="string[python]"),
    "arrow-backed": lambda zone: pd.Series(zone, dtype=pd.ArrowDtype(pa.string())),
    "category": lambda zone: pd.Series(zone, dtype="category"),
    "polars": lambda zone: pl.Series(zone, dtype=pl.String),
    "polars-chunks": lambda zone: pl.concat([pl.Series(zone[:9]), pl.Series(zone[9:])], rechunk=False),
    "polars-categorical": lambda zone: pl.Series(zone, dtype=pl.Categorical),
    "enum": lambda zone: pl.Series(zone, dtype=pl.Enum(["unused", *ZONES])),
    "arrow": lambda zone: pa.chunked_array([zone[:9], zone[9:]]),
    "view": lambda zone: pa.array(zone, pa.string_view()),
    "dictionaries": lambda zone: pa.chunked_array(
        [pa.array(part).dictionary_encode() for part in (zone[:9], zone[9:])]
    ),
    "repeats": lambda zone: pa.DictionaryArray.from_arrays(np.arange(len(zone)), zone),
}


def table_of(area, zone):
    make = pd.DataFrame if isinstance(zone, pd.Series) else pl.DataFrame if isinstance(zone, pl.Series) else pa.table
    return make({"area": area, "zone": zone})


@pytest.mark.parametrize("coding", CODINGS)
def test_every_coding_gives_one_fit_and_one_prediction(coding):
    frame, y, _ = houses()
    frame, zone = frame[["area", "zone"]], frame.zone.tolist()
    want, table = ols(dummies(frame), y), table_of(frame.area.to_numpy(), CODINGS[coding](zone))
    assert_allclose(ols(table, y).coef, want.coef, rtol=1e-11)
    assert_allclose(pickle.loads(pickle.dumps(ols(frame, y))).predict(table), want.predict(dummies(frame)), rtol=1e-12)
    assert_allclose(ols(CODINGS[coding](zone), y).coef, ols(dummies(frame)[:, 1:], y).coef, rtol=1e-11)

    zone[12] = None
    table = table_of(frame.area.to_numpy(), CODINGS[coding](zone))
    with pytest.raises(ValueError, match=r"Column 'zone' of X has no value at row 12.*omit"):
        ols(table, y)
    assert_allclose(ols(table, y, nan_policy="omit").coef, ols(frame.drop(12), np.delete(y, 12)).coef, rtol=1e-11)


def test_a_category_of_numbers_predicts_from_plain_numbers():
    frame, y, _ = houses()
    fit = ols(frame[["grade"]], y)
    assert_array_equal(fit.predict(frame[["grade"]].astype(float)), fit.predict(frame[["grade"]]))
    with pytest.raises(TypeError, match="must be a data frame"):
        fit.predict(np.ones((2, 2)))


def test_with_no_intercept_the_first_category_keeps_its_base():
    frame, y, _ = houses()
    fit = ols(frame, y, fit_intercept=False)
    assert fit.term_names[1] == "zone[east]" and "grade[3]" not in fit.term_names
    assert_allclose(fit.predict(frame), ols(frame, y).predict(frame), rtol=1e-11)


def test_penalties_keep_every_level():
    frame, y, weights = houses()
    design = dummies(frame, first=0)
    assert_exact(ridge(frame, y, 2.0, sample_weight=weights), exact(design, y, weights, 2.0))
    for fit in (lambda X: lasso(X, y, 0.3, tol=1e-12), lambda X: ridge(X, y, 9.0, standardize=True)):
        assert_allclose(fit(frame).coef, fit(design).coef, rtol=1e-8, atol=1e-10)
    assert_allclose(ols(frame, y, solver="cg").coef, ols(frame, y).coef, rtol=1e-5)
    assert_allclose(ols(frame, y, bounds=(0, 20)).coef, ols(dummies(frame), y, bounds=(0, 20)).coef, rtol=1e-9)


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster"])
@pytest.mark.parametrize("hard", [False, True])
def test_covariances(cov_type, hard):
    frame, y, weights = houses()
    weights[::9], groups = 0, np.arange(len(y)) % 31 if cov_type == "cluster" else None
    if hard:
        frame["near"] = frame.area + 1e-3 * np.cos(np.arange(len(y)) ** 2)
    options = {"sample_weight": weights, "cov_type": cov_type, "groups": groups}
    fit, want = (ols(X, np.c_[y, y**2], **options) for X in (frame, dummies(frame)))
    assert_allclose(np.c_[fit.stderr, fit.intercept_stderr], np.c_[want.stderr, want.intercept_stderr], rtol=1e-9)
    assert_allclose(fit.confidence_interval(frame[:4]), want.confidence_interval(dummies(frame)[:4]), rtol=1e-9)
    if not hard:
        kept = weights > 0
        plain = reference.covariance(
            dummies(frame)[kept], y[kept], cov_type, weights[kept], np.arange(len(y))[kept] % 31
        )
        assert_allclose(fit.cov_params(with_intercept=True)[0], plain, rtol=1e-7)


@pytest.mark.parametrize("cov_type", ["HC1", "cluster"])
def test_a_level_with_one_row_has_no_robust_error(cov_type):
    frame, y, _ = houses()
    frame.loc[5, "zone"] = "zenith"
    fit = ols(frame, y, cov_type=cov_type, groups=np.arange(len(y)) % 31 if cov_type == "cluster" else None)
    assert [name for name, error in zip(fit.term_names, fit.stderr, strict=True) if np.isnan(error)] == ["zone[zenith]"]


@pytest.mark.parametrize("how", ["weight", "gap in X", "gap in y"])
def test_a_level_whose_rows_do_not_count_is_not_the_base(how):
    frame, y, weights = houses()
    east, y = (frame.zone == "east").to_numpy(), y.copy()
    want = ols(frame[~east], y[~east], sample_weight=weights[~east])
    if how == "gap in X":
        frame["area"] = frame.area.mask(east)
    else:
        (weights if how == "weight" else y)[east] = 0 if how == "weight" else np.nan
    fit = ols(frame, y, sample_weight=weights, nan_policy="omit")
    assert fit.term_names == want.term_names
    assert_allclose(fit.coef, want.coef, rtol=1e-11)
    with pytest.raises(ValueError, match="Column 'zone' of X has a level that was not in the fit: 'east'"):
        fit.predict(frame.fillna(0))


def test_each_target_keeps_its_rows():
    frame, y, _ = houses(3000)
    Y = np.where(np.random.default_rng(1).random((len(y), 5)) < 0.1, np.nan, y[:, None])
    assert_allclose(ols(frame, Y, nan_policy="omit").coef, ols(dummies(frame), Y, nan_policy="omit").coef, rtol=1e-10)


HARD = {
    "nearly exact": lambda frame, y, rng: (frame, dummies(frame) @ rng.normal(size=7) + 1e-9 * y),
    "large mean": lambda frame, y, rng: (frame.assign(area=frame.area + 1e11), y),
    "ill-conditioned": lambda frame, y, rng: (frame.assign(near=frame.area + 1e-7 * rng.normal(size=len(y))), y),
    "nested": lambda frame, y, rng: (frame.assign(side=np.where(frame.zone < "p", "a", "b")), y),
    "a number for each level": lambda frame, y, rng: (frame.assign(tax=frame.zone.str.len() * 0.25), y),
    "tiny and huge": lambda frame, y, rng: (frame.assign(area=frame.area * 1e150), y * 1e140),
    "wide": lambda frame, y, rng: (frame.assign(id=pd.Categorical(np.arange(len(y)) % 70))[:40], y[:40]),
}


@pytest.mark.parametrize("case", HARD)
@pytest.mark.parametrize("weighted", [False, True])
def test_the_promise_holds(case, weighted):
    frame, y, weights = houses()
    frame, y = HARD[case](frame, y, np.random.default_rng(2))
    weights = weights[: len(y)] if weighted else None
    fit, want = ols(frame, y, sample_weight=weights), exact(dummies(frame), y, weights)
    assert_exact(fit, want) if case != "wide" else assert_allclose(fit.coef, want.coef, atol=1e-10)


@pytest.mark.parametrize("seed", range(4))
def test_a_dependent_column_is_found_among_many_weighted_rows(seed):
    frame, y, weights = houses(200_000, seed)
    frame["tax"] = np.sin(frame.zone.str.len() + frame.grade.astype(int) * 0) + 10.0**seed
    frame["near"] = frame.area + 1e-7 * np.cos(np.arange(len(y)) ** 2.0)
    fit = ols(frame, y, sample_weight=weights)
    assert fit.method.startswith("qr") and fit.rank == len(fit.coef) - 1


def test_the_moments_match_their_twin():
    frame, y, _ = houses()
    means, products = reference.dummy_moments(frame[["area"]], ZONES.searchsorted(frame.zone))
    assert_allclose(products, reference.moments(dummies(frame[["area", "zone"]], first=0))[1], atol=1e-9)
    cross = (dummies(frame[["area", "zone"]], first=0) - means).T @ y
    assert_allclose(ridge(frame[["area", "zone"]], y, 3.0).coef, np.linalg.solve(products + 3 * np.eye(5), cross))


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1", "cluster"])
def test_no_dummy_is_written_out(cov_type, monkeypatch):
    """A base with one row makes the dummies ill-conditioned, so that the careful route runs too."""
    rng, n = np.random.default_rng(3), 400_000
    frame = pd.DataFrame({"x": rng.normal(size=n), "shop": pd.Categorical(np.r_[0, 0, rng.integers(1, 60, n - 2)])})
    monkeypatch.setattr(CodedMatrix, "canonical", None)
    monkeypatch.setattr(CodedMatrix, "read", None)
    tracemalloc.start()
    fit = ols(frame, rng.normal(size=n), cov_type=cov_type, groups=np.arange(n) % 99 if cov_type == "cluster" else None)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert fit.method.startswith("qr") and np.isfinite(fit.stderr).all() and peak < 8 * n * 20


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1.5", "2", "tbd", "7"], "mostly numbers: row 2 is 'tbd'"),
        (["3", "1,5", "2,25", "7"], "mostly numbers: row 1 is '1,5'"),
        (["$12", "$13", "$1,200.50", "$9"], r"mostly numbers: row 0 is '\$12'"),
        (["5 %", "7 %", "1 200", "(3)"], "mostly numbers: row 0"),
        ([1.5, 2, "n/a", 7], "mostly numbers: row 2 is 'n/a'"),
        (["02134", "10001", "02134", "60601"], "holds numbers as text: row 0 is '02134'.*category dtype"),
        (["north", "south", " north", "south"], "both ' north' and 'north'"),
        (["north", "south", "  ", "south"], "no value at row 2"),
        ([f"order {k}" for k in range(40)], r"nearly a level for each row \(40 in 40\)"),
    ],
)
def test_text_that_is_not_levels_is_named(cells, message):
    frame = pd.DataFrame({"odd": pd.Series(cells, dtype=object)})
    with pytest.raises(ValueError, match=f"Column 'odd' of X .*{message}"):
        ols(frame, np.arange(len(cells)))


def test_a_declared_category_is_taken_at_its_word():
    frame = pd.DataFrame({"zip": pd.Categorical(["02134", "10001", "02134", "10001"])})
    assert_allclose(ols(frame, [1, 3, 1, 3]).coef, [2])


def test_a_bad_number_is_named_by_its_own_column():
    frame, y, _ = houses()
    frame["area"] = frame.area.mask(frame.index == 7, np.inf)
    with pytest.raises(ValueError, match="infinity at row 7, column 'area'"):
        ols(frame, y)
    with pytest.raises(ValueError, match="No rows are left"):
        ols(houses()[0], y * np.nan, nan_policy="omit")


def test_a_category_with_one_level_has_no_term():
    frame, y, _ = houses()
    assert ols(frame[["area"]].assign(city="Ames"), y).term_names == ("area",)
    assert_allclose(ols(frame[[]].assign(city="Ames"), y).intercept, y.mean())


def test_a_row_with_no_cluster_brings_no_level():
    frame, y, _ = houses()
    groups = np.where(frame.zone == "east", np.nan, np.arange(len(y)) % 20)
    fit = ols(frame, y, cov_type="cluster", groups=groups, nan_policy="omit")
    assert fit.levels["zone"].tolist() == [*ZONES[1:]] and np.isfinite(fit.stderr).all()


@pytest.mark.parametrize("nan_policy", ["raise", "omit"])
def test_the_emptiest_columns_are_named_when_no_row_is_left(nan_policy):
    frame = pd.DataFrame({"pool": ["yes", None, None, None], "fence": [None, "wood", "wire", "wood"]})
    with pytest.raises(ValueError, match=r"'pool' of X lacks 3\. Column 'fence' of X lacks 1.*level of their own"):
        ols(frame, [1, 2, 3, 4], nan_policy=nan_policy)


def test_an_empty_column_of_numbers_is_named():
    frame, y, _ = houses()
    with pytest.raises(ValueError, match=r"'Unnamed: 4' of X lacks 300\. Leave out"):
        ols(frame.assign(**{"Unnamed: 4": np.nan}), y, nan_policy="omit")


def test_an_empty_column_is_named_in_a_frame_of_numbers():
    frame, y, _ = houses()
    with pytest.raises(ValueError, match=r"'spare' of X lacks 300\. Leave out"):
        ols(frame[["area"]].assign(spare=np.nan), y, nan_policy="omit")


def test_an_iterative_fit_says_how_to_get_errors():
    frame, y, _ = houses()
    fit = pickle.loads(pickle.dumps(ols(frame, y, solver="cg")))
    for name in ("stderr", "summary"):
        with pytest.raises(AttributeError, match=f"no {name}.*direct"):
            getattr(fit, name)


@pytest.mark.parametrize(("other", "message"), [("caf\xe9 ", "in their spaces"), ("cafe\u0301", "forms of Unicode")])
def test_levels_that_look_alike_are_refused(other, message):
    shop, y = pd.Series(["caf\xe9", other, "bar", "bar"]), [1, 2, 3, 5]
    with pytest.raises(ValueError, match=message):
        ols(shop, y)
    with pytest.raises(ValueError, match=message):
        ols([1, 2, 4, 3], y, absorb=shop)
    assert len(ols(shop.astype("category"), y).coef) == 2


def test_a_column_with_gaps_says_how_many():
    with pytest.raises(ValueError, match=r"no value at row 1, or in 2 more\. Fill in or drop those rows"):
        ols(pd.DataFrame({"pool": ["yes", None, None, None]}), [1, 2, 3, 4])


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("nested", [False, True])
def test_many_levels_keep_twelve_digits_in_little_memory(weighted, nested):
    """Each row has a twin with the opposite residual, so the coefficients that made y are exactly the answer."""
    rng, levels = np.random.default_rng(5), 6000
    shop = np.r_[np.arange(levels), 1 + rng.zipf(1.2, 9000) % (levels - 1)]  # The base has a single pair of rows.
    x, month = rng.integers(-99, 99, len(shop)), shop % 3 if nested else rng.integers(12, size=len(shop))
    of_shop, of_month = np.r_[0, rng.integers(-9, 9, levels - 1)], np.arange(12) * (not nested)
    fitted, noise = 3 * x + of_shop[shop] + of_month[month], rng.integers(99, size=len(shop))
    half = pd.DataFrame({"x": x, "shop": pd.Categorical(shop), "month": pd.Categorical(month)})
    frame, y = pd.concat([half, half], ignore_index=True), np.r_[fitted + noise, fitted - noise]
    weights = np.tile(rng.lognormal(0, 2, len(shop)), 2) if weighted else None
    tracemalloc.start()
    fit = ols(frame, y, sample_weight=weights)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert fit.method == "cg" and peak < levels**2
    assert_allclose(fit.predict(half), fitted, rtol=0, atol=1e-11)
    if not nested:
        assert_allclose(fit.coef, np.r_[3, of_shop[1:], of_month[1:]], rtol=0, atol=1e-12)
