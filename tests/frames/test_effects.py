"""Absorbed effects, against the regression that has every dummy."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from support.exact import errors, exact

from fastlinreg import grouped_ols, ols, reference, ridge
from fastlinreg._solvers.effects import laplacian
from fastlinreg._solvers.effects.system import EffectSystem

EFFECTS = [["worker"], ["firm", "worker"], ["year", "worker", "firm"]]


def panel(n=400, seed=0):
    """The odd workers' firms are not linked to the even workers'."""
    rng = np.random.default_rng(seed)
    worker = rng.integers(45, size=n)
    labels = pd.DataFrame({"worker": worker, "firm": 2 * rng.integers(6, size=n) + worker % 2})
    labels["year"] = rng.integers(2001, 2006, n)
    level = rng.normal(size=45)[worker] + labels.firm.to_numpy() / 4
    X = rng.normal(size=(n, 3)) + level[:, None]
    return X, X @ [1, -2, 0.5] + 3 * level + rng.normal(size=n), labels, rng.uniform(0.2, 3, n)


def dummies(labels):
    return pd.get_dummies(labels.astype(str)).to_numpy(float)


def independent(D):
    """Return a basis for the dummies less the constant."""
    vectors, values, _ = np.linalg.svd(D - D.mean(axis=0), full_matrices=False)
    return vectors[:, values > 1e-9]


def assert_exact_slopes(fit, X, y, labels, weights=None, tolerance=2e-12):
    want, count = exact(np.c_[X, dummies(labels)], y, weights), X.shape[1]
    found = errors(fit, want._replace(coef=want.coef[:count], x_sd=want.x_sd[:count], intercept=fit.intercept))
    assert max(found.values()) <= tolerance, found


@pytest.mark.parametrize("names", EFFECTS)
@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0", "HC1"])
def test_it_is_the_regression_with_dummies(names, cov_type):
    X, y, labels, weights = panel()
    whole = np.c_[X, independent(dummies(labels[names]))]
    fit = ols(X, y, absorb=labels[names], sample_weight=weights, cov_type=cov_type)
    want = ols(whole, y, sample_weight=weights, cov_type=cov_type)
    assert_allclose(fit.coef, want.coef[:3], rtol=1e-11)
    assert_allclose(fit.cov_params(), reference.covariance(whole, y, cov_type, weights)[1:4, 1:4], rtol=1e-8)
    for name in ("df_resid", "rss", "sigma", "rsquared", "rsquared_adj", "aic", "bic"):
        assert_allclose(getattr(fit, name), getattr(want, name), rtol=1e-9, err_msg=name)
    only_effects = ols(whole[:, 3:], y, sample_weight=weights)
    assert_allclose(fit.rsquared_within, 1 - want.rss / only_effects.rss, rtol=1e-10)
    stored = pickle.loads(pickle.dumps(fit))
    assert_allclose(stored.predict(X, absorb=labels[names]), want.predict(whole), atol=1e-8)
    assert str(stored.summary()) == str(fit.summary()) and "worker (45)" in str(fit.summary())


@pytest.mark.parametrize("weighted", [False, True])
def test_many_targets_that_are_refined_in_float64(weighted):
    X, _, labels, weights = panel(600)
    rng, weights = np.random.default_rng(1), weights if weighted else None
    Y = X @ rng.normal(size=(3, 20)) + rng.normal(0, 0.01, (600, 20))
    fit = ols(X, Y, absorb=labels.worker, sample_weight=weights)
    want = ols(np.c_[X, dummies(labels[["worker"]])], Y, sample_weight=weights, fit_intercept=False)
    assert fit.method == "cholesky+refinement"
    assert_allclose(fit.coef, want.coef[:, :3], rtol=0, atol=1e-12)
    assert_allclose(fit.rss, want.rss, rtol=1e-10)


def test_the_twin():
    X, y, labels, _ = panel()
    want = reference.absorbed_ols(X, y, labels.worker, labels.firm)
    assert_allclose(ols(X, y, absorb=labels[["worker", "firm"]]).coef, want, rtol=1e-10)


@pytest.mark.parametrize(
    ("names", "cluster", "counted"),
    [
        (["worker"], "worker", 1),
        (["worker", "firm"], "worker", 12),
        (["worker"], "year", 45),
        (["worker", "firm"], "side", 1),
    ],
)
def test_clustered_errors_do_not_count_nested_effects(names, cluster, counted):
    X, y, labels, weights = panel()
    groups = labels.assign(side=labels.worker % 2)[cluster]
    whole = np.c_[X, independent(dummies(labels[names]))]
    want = reference.covariance(whole, y, "cluster", weights, groups)[1:4, 1:4]
    want *= (len(y) - whole.shape[1] - 1) / (len(y) - 3 - counted)
    fit = ols(X, y, absorb=labels[names], sample_weight=weights, cov_type="cluster", groups=groups)
    assert_allclose(fit.stderr, np.sqrt(np.diag(want)), rtol=1e-7)


HARD = {
    "effects that dwarf the rest": lambda X, y, labels: (X + 1e9 * np.sin(labels[["firm"]].to_numpy()), y),
    "large means": lambda X, y, labels: (X + 1.7e12, y + 1e9),
    "y is nearly all effects": lambda X, y, labels: (X, y + 1e8 * np.cos(labels.firm.to_numpy())),
    "nearly exact": lambda X, y, labels: (X, X @ [1, 2, 3] + labels.firm.to_numpy() + 1e-3 * y),
    "huge": lambda X, y, labels: (X * 1e170, y * 1e100),
    "float32": lambda X, y, labels: ((X + 100).astype(np.float32), y),
}


@pytest.mark.parametrize("case", HARD)
@pytest.mark.parametrize("names", EFFECTS[1:])
def test_the_promise_holds(case, names):
    X, y, labels, weights = panel(200)
    X, y = HARD[case](X, y, labels)
    assert_exact_slopes(ols(X, y, absorb=labels[names], sample_weight=weights), X, y, labels[names], weights)


def chain(firms, stay=6, seed=0):
    """Each firm is linked only to the next, by one worker who moves once. That is the worst graph for iteration."""
    rng, worker = np.random.default_rng(seed), np.repeat(np.arange(2 * firms), stay)
    firm = worker // 2 + (np.arange(len(worker)) % (2 * stay) == 0)
    level = 30 * np.sin(9 * firm / firms) + rng.normal(size=2 * firms)[worker]
    within = rng.normal(size=(len(worker), 3))
    within[firm != worker // 2] = 0  # A move is then fitted exactly, and the rest are demeaned by worker.
    stays = firm == worker // 2
    means = np.array([np.bincount(worker, column) for column in within.T]).T / np.bincount(worker, stays)[:, None]
    within -= means[worker] * stays[:, None]
    data = within + level[:, None]
    return data[:, :2], data[:, 2], {"worker": worker, "firm": firm}, np.linalg.lstsq(within[:, :2], within[:, 2])[0]


def test_a_long_chain_is_factored(monkeypatch):
    X, y, labels, want = chain(5000)
    monkeypatch.setattr(EffectSystem, "_times", None)
    fit = ols(X, y, absorb=labels)
    assert_allclose(fit.coef, want, rtol=1e-10)
    assert fit.df_resid == len(y) - 2 - 10_000 - 5000


def test_a_well_linked_graph_is_not_formed(monkeypatch):
    rng = np.random.default_rng(1)
    X, y, labels = rng.normal(size=(2000, 2)), rng.normal(size=2000), rng.integers([150, 80], size=(2000, 2))
    monkeypatch.setattr(laplacian, "formed_system", None)
    assert_allclose(ols(X, y, absorb=labels).coef, reference.absorbed_ols(X, y, *labels.T), rtol=1e-10)


@pytest.mark.parametrize("formed", [True, False])
def test_iteration_that_stalls_turns_to_the_factor(formed, monkeypatch):
    X, y, labels, want = chain(300)
    monkeypatch.setattr(EffectSystem, "_moves_seldom", lambda *_: False)
    if not formed:  # as where one worker has been everywhere
        monkeypatch.setattr(laplacian, "formed_system", lambda *_: None)
    assert_allclose(ols(X, y, absorb=labels).coef, want, rtol=1e-10)


@pytest.mark.parametrize("seed", range(30))
def test_random_graphs(seed):
    rng = np.random.default_rng(seed)
    n, sizes = rng.integers(150, 500), rng.integers(2, [130, 100, 9])[: rng.integers(1, 4)]
    labels = pd.DataFrame(rng.integers(sizes, size=(n, len(sizes))))
    if len(sizes) > 1:
        labels[1] = np.where(rng.random(n) < rng.choice([0.03, 0.2, 1]), labels[1], labels[0] % sizes[1])
    X, y, weights = rng.normal(size=(n, 2)), rng.normal(size=n), np.exp(rng.normal(0, rng.choice([0, 3]), n))
    whole = np.c_[X, independent(dummies(labels))]
    fit, want = ols(X, y, absorb=labels, sample_weight=weights), ols(whole, y, sample_weight=weights)
    assert_allclose(fit.coef, want.coef[:2], rtol=1e-9)
    assert_allclose(fit.predict(X, absorb=labels), want.predict(whole), atol=1e-6)
    assert fit.df_resid == want.df_resid if len(sizes) < 3 else want.df_resid - 3 <= fit.df_resid <= want.df_resid


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_what_the_effects_explain_is_not_identified(dtype):
    X, y, labels, _ = panel()
    X, absorb = X.astype(dtype), labels[["worker", "firm", "year"]]
    alone = ols(X, y, absorb=absorb)
    for explained in (np.sqrt(labels.worker), np.sqrt(labels.worker) + np.log(labels.year), np.ones(len(y))):
        fit = ols(np.c_[X, explained.astype(dtype)], y, absorb=absorb)
        assert_allclose(np.r_[fit.coef[:3], fit.stderr[:3]], np.r_[alone.coef, alone.stderr], rtol=1e-6)
        assert fit.coef[3] == 0 and np.isnan(fit.stderr[3]) and fit.df_resid == alone.df_resid
    assert "Explained by the fixed effects, and not identified, so held at zero: x3" in str(fit.summary())


def test_columns_whose_difference_the_effects_explain_are_collinear():
    X, y, labels, _ = panel()
    age, tenure = X[:, 0] + 40 + np.sqrt(labels.worker), X[:, 0] + np.sin(labels.firm)
    fit, alone = (ols(Z, y, absorb=labels[["worker", "firm"]]) for Z in (np.c_[age, tenure, X[:, 1:]], X))
    assert fit.rank == 3 and np.isnan(fit.stderr[:2]).all()
    assert_allclose([fit.coef[:2].sum(), *fit.stderr[2:]], [alone.coef[0], *alone.stderr[1:]], rtol=1e-9)


def test_effects_are_sorted_and_centred():
    X, y, labels, weights = panel()
    labels = labels.assign(firm="firm " + labels.firm.astype(str))[["firm", "worker"]]
    fit = ols(X, y, absorb=labels, sample_weight=weights)
    assert list(fit.effects) == ["firm", "worker"] and fit.effects["firm"].levels.tolist() == sorted(set(labels.firm))
    each = [pd.Series(values, levels)[labels[name]].to_numpy() for name, (levels, values) in fit.effects.items()]
    assert_allclose(np.average(each, axis=1, weights=weights), 0, atol=1e-10)
    assert_allclose(X @ fit.coef + fit.intercept + sum(each), fit.predict(X, absorb=pl.from_pandas(labels)))
    bare = ols(X, y, absorb=labels, sample_weight=weights, fit_intercept=False)
    assert bare.intercept == 0
    assert_allclose(bare.predict(X, absorb=labels), fit.predict(X, absorb=labels))


def test_what_cannot_be_predicted_is_refused():
    X, y, labels, _ = panel()
    fit = ols(X, y, absorb=labels[["worker", "firm"]])
    for absorb, message in [
        ({"worker": [0], "firm": [99]}, "Column 'firm' of absorb has a level that was not in the fit: 99"),
        ({"worker": [0], "firm": [1]}, "worker 0 with firm 1, but no chain"),
        ({"firm": [0], "worker": [0]}, "in that order"),
        ({"worker": [0], "firm": [None]}, "no value at row 0"),
        (None, "needs absorb"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            fit.predict(X[:1], absorb=absorb)
    with pytest.raises(TypeError, match="no fixed effects"):
        ols(X, y).predict(X, absorb=labels.worker)
    with pytest.raises(TypeError, match="no intervals"):
        fit.confidence_interval(X)


def test_any_container_of_labels():
    X, y, labels, _ = panel()
    labels = labels[["worker", "firm"]]
    want = ols(X, y, absorb=labels).coef
    text = {"worker": labels.worker.astype(str).tolist(), "firm": labels.firm.astype("category")}
    for absorb in (labels.to_numpy(), [labels.worker, labels.firm], pl.from_pandas(labels), labels * 10**12, text):
        assert_array_equal(ols(X, y, absorb=absorb).coef, want)
    assert_allclose(ols(scipy.sparse.csr_array(X), y, absorb=labels).coef, want, rtol=1e-12)
    assert_array_equal(ols(X, y, absorb=labels.worker.tolist()).coef, ols(X, y, absorb=labels.worker).coef)


@pytest.mark.parametrize("cov_type", ["nonrobust", "cluster"])
def test_omitted_rows_leave_no_trace(cov_type):
    X, y, labels, weights = panel()
    labels, Y = labels[["worker", "firm"]].astype(float), np.c_[y, y**2]
    X[:70, 0], weights[labels.worker == 3], Y[labels.firm == 5, 1] = np.nan, 0, np.nan
    labels.loc[100:110, "firm"] = np.nan

    def fitted(rows, y, **options):
        groups = labels.worker[rows] if cov_type == "cluster" else None
        return ols(
            X[rows],
            y[rows],
            absorb=labels[rows],
            sample_weight=weights[rows],
            cov_type=cov_type,
            groups=groups,
            **options,
        )

    fit = fitted(slice(None), Y, nan_policy="omit")
    for target, y in enumerate(Y.T):
        kept = np.isfinite(X[:, 0] + y + labels.firm.to_numpy()) & (weights > 0)
        want = fitted(kept, y)
        for name in ("coef", "stderr", "df_resid", "rsquared", "intercept"):
            assert_allclose(getattr(fit, name)[target], getattr(want, name), rtol=1e-9, err_msg=name)
        assert_allclose(
            fit.predict(X[kept], absorb=labels[kept])[:, target], want.predict(X[kept], absorb=labels[kept])
        )
    assert 3 not in fit.effects["worker"].levels and np.isnan(fit.effects["firm"].values[1, 5])


def test_ridge_does_not_penalise_the_effects():
    X, y, labels, weights = panel()
    D = independent(dummies(labels[["worker", "firm"]]))
    for options in ({}, {"standardize": True}, {"bounds": (0, 0.4)}):
        free = {"bounds": ([0] * 3 + [-np.inf] * D.shape[1], [0.4] * 3 + [np.inf] * D.shape[1])}
        fit = ridge(X, y, 50.0, absorb=labels[["worker", "firm"]], sample_weight=weights, **options)
        options = free if "bounds" in options else options
        want = ridge(np.c_[X, D], y, 50.0, sample_weight=weights, penalty_factor=[1] * 3 + [0] * D.shape[1], **options)
        assert_allclose(fit.coef, want.coef[:3], rtol=1e-9)
        assert_allclose(fit.predict(X, absorb=labels[["worker", "firm"]]), want.predict(np.c_[X, D]), atol=1e-8)


def test_categories_beside_effects_and_no_columns():
    X, y, labels, _ = panel()
    fit = ols(pd.DataFrame({"x": X[:, 0], "year": labels.year.astype("category")}), y, absorb=labels.worker)
    want = ols(X[:, 0], y, absorb=labels[["worker", "year"]])
    assert fit.term_names[1] == "year[2002]"
    assert_allclose([fit.coef[0], fit.stderr[0]], [want.coef[0], want.stderr[0]], rtol=1e-10)
    means = ols(X[:, :0], y, absorb=labels.worker, fit_intercept=False).effects["worker"].values
    assert_allclose(means, pd.Series(y).groupby(labels.worker).mean())


def test_bad_input_is_named():
    X, y, labels, weights = panel()
    for options, message in [
        ({"absorb": labels.worker[1:]}, "one label for each of the 400 rows"),
        ({"absorb": labels.worker.mask(labels.index == 4)}, "no value at row 4"),
        ({"absorb": "worker"}, "unless there is a formula"),
        ({"absorb": labels[[]]}, "at least one column"),
        ({"absorb": labels.worker, "cov_type": "HC3"}, "leverage"),
        ({"absorb": labels.worker, "sample_weight": -weights}, "Negative values"),
        ({"absorb": labels.worker, "sample_weight": 0 * weights}, "all zero"),
        ({"absorb": labels.worker[::-1], "sample_weight": pd.Series(weights)}, "different orders"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            ols(X, y, **options)
    X[8, 1] = np.inf
    with pytest.raises(ValueError, match="infinity at row 8, column 1"):
        ols(X, y, absorb=labels.worker)


@pytest.mark.parametrize("alpha", [0.0, 3.0])
@pytest.mark.parametrize("gaps", [False, True])
def test_an_effect_within_each_group(alpha, gaps):
    X, y, labels, weights = panel(900)
    X[:, 0] += 1e6
    X[:, 2] = np.where(labels.year == 2003, np.sqrt(labels.firm), X[:, 2])  # which the effect explains in one group
    Y, year, firm = np.c_[y, y**2], labels.year.astype(float), labels.firm.astype(float)
    if gaps:
        X[:9, 1], Y[labels.firm == 5, 1], year[20:25], firm[30:35], weights[40:45] = *[np.nan] * 4, 0
    options = {"alpha": alpha, "nan_policy": "omit", "statistics": True, "residuals": True}
    fit = pickle.loads(pickle.dumps(grouped_ols(X, Y, year, absorb=firm, sample_weight=weights, **options)))
    predicted = fit.predict(X, year, absorb=firm, nan_policy="omit")
    assert_allclose(fit.residuals[50:], (Y - predicted)[50:], atol=1e-6)
    for place, label in enumerate(fit.labels):
        rows = (year == label).to_numpy()
        own = {"absorb": firm[rows], "sample_weight": weights[rows], "nan_policy": "omit", "fit_intercept": False}
        want = ridge(X[rows], Y[rows], alpha, **own) if alpha else ols(X[rows], Y[rows], **own)
        for name in ("coef", "rss") + ("stderr", "pvalues", "df_resid", "rsquared", "rsquared_within") * (not alpha):
            assert_allclose(getattr(fit, name)[place], getattr(want, name), rtol=1e-9, err_msg=name)
        assert_allclose(predicted[rows], want.predict(X[rows], absorb=firm[rows], nan_policy="omit"), atol=1e-6)
    assert fit.effects["firm"].levels[0] == (2001, 0)
    assert np.isnan(fit.to_frame().loc[(2003, 0), "x2"]) == (not alpha)


def test_a_grouped_effect_from_a_formula():
    X, y, labels, _ = panel()
    frame = labels.assign(x=X[:, 0], y=y).query("not (year == 2002 and firm == 3)")
    fit = grouped_ols("y ~ x | firm", frame, "year", statistics=True)
    want = ols("y ~ x | firm", frame[frame.year == 2002])
    assert_allclose([fit.coef[1], fit.stderr[1]], [want.coef, want.stderr], rtol=1e-10)
    assert_allclose(fit.score(frame[frame.year == 2002]), want.rsquared)
    with pytest.raises(ValueError, match="not in the fit of group 2002: 3"):
        fit.predict(frame[:1].assign(year=2002, firm=3))
    with pytest.raises(ValueError, match="absorbs one effect"):
        grouped_ols("y ~ x | firm + worker", frame, "year")
