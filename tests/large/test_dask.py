"""Dask collections give the in-memory answers, are read once, and are never collected."""

import collections
import inspect
import os
import subprocess
import sys
import tracemalloc
import weakref

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from support.exact import assert_exact, exact
from support.problems import conditioned, dummies, plain

import fastlinreg
from fastlinreg._runtime.pool import thread_count

X, y = plain(1000)
WEIGHTS = np.arange(1000.0) % 4
NAMES = list("abcd")
FRAME = pd.DataFrame(X, columns=NAMES).assign(y=y, w=WEIGHTS, town=[f"town {i % 23}" for i in range(1000)])
CUTS = (300, 0, 1, 449, 250)
TAKE_DASK = ["LinearRegression", "Ridge", "Lasso", "ElasticNet", "BayesianRidge"]


def lazy(values, cuts=CUTS):
    return da.from_array(values, (cuts, -1)[: values.ndim])


def poisoned(values):
    def fail(block):
        raise AssertionError("it was computed")

    return lazy(values).map_blocks(fail, meta=values[:0])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("parquet")
    for number, (start, stop) in enumerate(zip(np.cumsum(CUTS) - CUTS, np.cumsum(CUTS), strict=True)):
        FRAME[start:stop].to_parquet(path / f"{number}.parquet")
    return path


def assert_same_fit(got, want):
    for name in ("coef", "intercept", "nobs", "rss", "stderr", "intercept_stderr", "f_pvalue", "llf"):
        if hasattr(want, name):
            assert_allclose(getattr(got, name), getattr(want, name), rtol=1e-10, atol=1e-200, strict=True)
    assert got.feature_names == want.feature_names


@pytest.mark.parametrize("name", ["ols", "ridge", "lasso"])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("target", [y, np.c_[y, y**2]], ids=["vector", "table"])
def test_functions(name, fit_intercept, target):
    fit, options = getattr(fastlinreg, name), {"fit_intercept": fit_intercept}
    options |= {"alpha": 0.1, "tol": 1e-12} if name == "lasso" else {}
    got = fit(lazy(X), lazy(target), sample_weight=lazy(WEIGHTS), **options)
    assert_same_fit(got, fit(X, target, sample_weight=WEIGHTS, **options))


def test_paths():
    for got, want in zip(fastlinreg.lasso_path(lazy(X), lazy(y)), fastlinreg.lasso_path(X, y), strict=True):
        assert_allclose(got, want, atol=1e-9)


@pytest.mark.parametrize("name", TAKE_DASK)
def test_estimators_on_parquet(name, folder):
    frame, kind = dd.read_parquet(folder), getattr(fastlinreg, name)
    got, want = kind().fit(frame[NAMES], frame.y, frame.w), kind().fit(FRAME[NAMES], y, WEIGHTS)
    assert_allclose(np.r_[got.coef_, got.intercept_], np.r_[want.coef_, want.intercept_], rtol=1e-10)
    assert list(got.feature_names_in_) == NAMES
    assert_allclose(got.predict(frame[NAMES]).compute(), want.predict(FRAME[NAMES]), rtol=1e-10)
    assert_allclose(got.score(frame[NAMES], frame.y, frame.w), want.score(FRAME[NAMES], y, WEIGHTS), rtol=1e-10)


@pytest.mark.parametrize("cov_type", ["HC0", "HC1", "HC2", "HC3", "cluster"])
def test_robust_covariances(cov_type, folder):
    def fit(frame):
        groups = frame.town if cov_type == "cluster" else None
        return fastlinreg.ols(frame[NAMES], frame.y, sample_weight=frame.w, cov_type=cov_type, groups=groups)

    assert_same_fit(fit(dd.read_parquet(folder)), fit(FRAME))


def test_clusters_in_memory():
    groups = FRAME.town.tolist()
    got, want = (fastlinreg.ols(A, y, cov_type="cluster", groups=groups) for A in (lazy(X), X))
    assert_same_fit(got, want)


def test_a_given_gram_matrix_cannot_be_checked():
    with pytest.raises(TypeError, match="Leave out precompute"):
        fastlinreg.lasso(lazy(X), y, precompute=X.T @ X)


def test_hard_data_keeps_qrs_digits():
    hard = np.c_[conditioned(1000, 3, 1e6) + 100, dummies(1000, 3)]
    target = hard @ np.arange(6.0) + 1e-6 * y
    fit = fastlinreg.ols(lazy(hard), lazy(target))
    assert fit.rank == 5
    assert_allclose(fit.coef, exact(hard, target).coef, atol=1e-8)


KEPT = X[:, 0] > X[:, 0].mean()
ARRANGEMENTS = {
    "cut by columns": lambda: (da.from_array(X, (77, 3)), da.from_array(y, 400)),
    "a deep tree": lambda: (lazy(X, 9), lazy(y, 9)),
    "one partition": lambda: (lazy(X, -1), lazy(y, -1)),
    "y in memory": lambda: (lazy(X), pd.Series(y, index=np.arange(1000)[::-1])),
    "y as a list": lambda: (lazy(X), y.tolist()),
    "sparse blocks": lambda: (lazy(X).map_blocks(sparse.csr_matrix), lazy(y)),
    "frame and array": lambda: (dd.from_pandas(FRAME, chunksize=250)[NAMES], lazy(y, 250)),
    "one frame partition": lambda: (
        dd.from_pandas(FRAME[NAMES], npartitions=1),
        dd.from_pandas(FRAME.y, npartitions=1),
    ),
}


@pytest.mark.parametrize("name", ARRANGEMENTS)
def test_arrangements(name):
    assert_exact(fastlinreg.ols(*ARRANGEMENTS[name]()), exact(X, y))


def test_unknown_lengths_and_separate_reads(folder):
    kept, frame = lazy(KEPT), dd.read_parquet(folder)
    assert_exact(fastlinreg.ols(lazy(X)[kept], lazy(y)[kept]), exact(X[KEPT], y[KEPT]))
    some = frame[frame.a > X[:, 0].mean()]
    assert_exact(fastlinreg.ols(some[NAMES], some.y), exact(X[KEPT], y[KEPT]))
    assert_exact(fastlinreg.ols(frame[NAMES], dd.read_parquet(folder, columns=["y"]).y), exact(X, y))
    assert_exact(fastlinreg.ols(frame.a, frame.y, sample_weight=np.array(2)), exact(X[:, :1], y, np.full(1000, 2)))


def test_missing_values():
    holed = X.copy()
    holed[305, 2] = np.nan
    with pytest.raises(ValueError, match="In partition 3: Input X contains NaN at row 4, column 2"):
        fastlinreg.ols(lazy(holed), lazy(y))
    holed[:301] = np.nan
    got = fastlinreg.ols(lazy(holed), lazy(y), nan_policy="omit", cov_type="HC3")
    assert_same_fit(got, fastlinreg.ols(holed, y, nan_policy="omit", cov_type="HC3"))
    with pytest.raises(ValueError, match="no rows to fit"):
        fastlinreg.ols(lazy(X), lazy(y), sample_weight=0)


@pytest.mark.parametrize("as_frame", [False, True])
def test_each_partition_is_read_once_and_the_pool_is_left_alone(as_frame, monkeypatch):
    reads, threads = collections.Counter(), set()

    def read(number):
        reads[number] += 1
        return FRAME[[*NAMES, "y"]][100 * number : 100 * number + 100]

    def spy(rows, earlier):
        threads.add(thread_count())
        return tally_with_gaps(rows, earlier)

    from fastlinreg._passes.gapped import tally_with_gaps

    monkeypatch.setattr("fastlinreg._passes.coded_tally.tally_with_gaps", spy)
    parts = [dask.delayed(read)(number) for number in range(10)]
    if as_frame:
        frame = dd.from_delayed(parts, meta=FRAME[[*NAMES, "y"]])
        arguments = frame[NAMES], frame.y
    else:
        table = da.concatenate([da.from_delayed(part.to_numpy(), (100, 5), float) for part in parts])
        arguments = table[:, :4], table[:, 4]
    assert fastlinreg.LinearRegression(positive=True).fit(*arguments).singular_.shape == (4,)
    assert reads == dict.fromkeys(range(10), 1)
    assert threads == {1}


def test_partitions_are_dropped_as_they_are_summarised():
    alive, most = weakref.WeakValueDictionary(), [0]

    def generate(block_id):
        alive[block_id] = table = np.random.default_rng(block_id[0]).random((20, 3))
        most[0] = max(most[0], len(alive))
        return table

    table = da.map_blocks(generate, chunks=((20,) * 600, (3,)), meta=np.empty((0, 3)))
    with dask.config.set(num_workers=2):
        assert fastlinreg.ols(table[:, :2], table[:, 2]).nobs == 12_000
    assert most[0] < 10


def test_arrays_are_not_copied():
    values, target = plain(200_000, 10)
    arguments = lazy(values, 50_000), lazy(target, 50_000)
    fastlinreg.ols(*arguments)
    tracemalloc.start()
    try:
        fastlinreg.ols(*arguments)
        assert tracemalloc.get_traced_memory()[1] < values.nbytes / 20
    finally:
        tracemalloc.stop()


def test_streams_take_dask_chunks():
    model = fastlinreg.Ridge().fit(lazy(X[:500], 99), lazy(y[:500], 99)).partial_fit(X[500:600], y[500:600])
    assert_exact(model.partial_fit(lazy(X[600:], 99), y[600:]).fit_, exact(X, y, alpha=1.0))
    assert_exact(fastlinreg.NormalEquations().update(lazy(X), lazy(y)).ols(), exact(X, y))


@pytest.mark.parametrize("target", [y, np.c_[y, -y]], ids=["vector", "table"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_predict_is_lazy(target, dtype):
    values = X.astype(dtype)
    for model in (fastlinreg.ols(values, target), fastlinreg.Lars().fit(values, target)):
        want = model.predict(values)
        assert (model.predict(poisoned(values)).shape, model.predict(poisoned(values)).dtype) == (want.shape, dtype)
        assert_allclose(model.predict(da.from_array(values, (300, 3))).compute(), want, rtol=1e-6, strict=True)
        with pytest.raises(ValueError, match="X has 2"):
            model.predict(poisoned(values[:, :2]))
    frame = FRAME[NAMES].set_index(np.arange(1000) * 3)
    fit = fastlinreg.ols(frame, target)
    predictions, want = fit.predict(dd.from_pandas(frame, npartitions=3)), fit.predict(frame)
    fit.coef[:] = 0
    assert_allclose(predictions.compute(), want)
    assert_array_equal(predictions.compute().index, frame.index)
    with pytest.raises(ValueError, match="Column 0 of X is 'b'"):
        fit.predict(dd.from_pandas(frame[list("bacd")], npartitions=3))


def test_a_basis_and_a_posterior_predict_lazily():
    curve, bayes = fastlinreg.ols(X[:, 0], y, basis=lambda x: np.c_[x, x**2]), fastlinreg.BayesianRidge().fit(X, y)
    assert_allclose(curve.predict(lazy(X[:, 0])).compute(), curve.predict(X[:, 0]))
    assert_allclose(dask.compute(*bayes.predict(lazy(X), return_std=True)), bayes.predict(X, return_std=True))


def test_scores_are_reductions():
    targets = np.c_[y, 1e9 + y, np.ones(1000)]
    fit = fastlinreg.ridge(X, targets, 50.0)
    for measure in (fit.mse, fit.score):
        assert_allclose(measure(lazy(X), lazy(targets), WEIGHTS), measure(X, targets, WEIGHTS), rtol=1e-10)
    with pytest.raises(ValueError, match="y contains NaN"):
        fit.score(lazy(X), targets * np.nan)


def public_calls():
    for name in fastlinreg.__all__:
        value = getattr(fastlinreg, name)
        if hasattr(value, "fit"):
            yield pytest.param(lambda X, y, kind=value: kind().fit(X, y), name in TAKE_DASK, id=name)
        elif inspect.isfunction(value) and len(inspect.signature(value).parameters) > 1:
            needed = [p for p in inspect.signature(value).parameters.values() if p.default is p.empty]
            more = [[5] if name == "ridge_path" else 5] * sum(p.kind is p.POSITIONAL_OR_KEYWORD for p in needed[2:])
            takes_dask = name in ("ols", "ridge", "lasso", "lasso_path", "enet_path", "ridge_path", "ridge_regression")
            yield pytest.param(lambda X, y, f=value, more=more: f(X, y, *more), takes_dask, id=name)


@pytest.mark.parametrize("call, takes_dask", list(public_calls()))
def test_nothing_is_collected_silently(call, takes_dask):
    for arguments in [(X, poisoned(y))] + [(poisoned(X), poisoned(y))] * (not takes_dask):
        with pytest.raises(TypeError, match="is a Dask collection"):
            call(*arguments)


def test_wrong_arguments_cost_no_pass():
    bad_X, bad_y, fit = poisoned(X), poisoned(y), fastlinreg.ols(X, y)
    frame = dd.from_pandas(FRAME, npartitions=2)
    for call, message in [
        (lambda: fastlinreg.ols(bad_X, bad_y, solver="cg"), "needs the rows in memory"),
        (lambda: fastlinreg.ols(bad_X, bad_y, basis=np.sin), "basis cannot"),
        (lambda: fastlinreg.ols(bad_X, bad_y, cov_type="cluster"), "needs groups"),
        (lambda: fastlinreg.ols(X, y, cov_type="cluster", groups=bad_y), "is a Dask collection"),
        (lambda: fastlinreg.lasso(bad_X, bad_y, tol=-1), "tol must be"),
        (lambda: fastlinreg.ridge(bad_X, bad_y, -1.0), "alpha must be"),
        (lambda: fastlinreg.ols(bad_X, bad_y[1:]), "inconsistent numbers"),
        (lambda: fastlinreg.ols(bad_X, None), "y must be an array"),
        (lambda: fastlinreg.ols(bad_X[bad_y > 0], y), "unknown length"),
        (lambda: fastlinreg.ols(frame[NAMES], bad_y), "X has 2 partitions, and y has 5"),
        (lambda: fastlinreg.Ridge().fit(frame[["a", "town"]], frame.y), "Column 'town' of X holds"),
        (lambda: fastlinreg.ols(dask.delayed(X), y), "must be a Dask array"),
        (lambda: fastlinreg.Ridge().fit(bad_y, bad_y), "Expected 2D"),
        (lambda: fastlinreg.Ridge().fit(X, y).score(X, bad_y), "is a Dask collection"),
        (lambda: fit.confidence_interval(bad_X), "is a Dask collection"),
        (lambda: fit.mse(bad_X[:, :2], bad_y), "X has 2 column"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            call()


def test_on_a_cluster_of_two_processes(folder, tmp_path):
    def fail_once(block, marker=tmp_path / "failed"):
        if not marker.exists():
            marker.touch()
            raise OSError("a flaky disk")
        return block

    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}  # or it takes port 8787
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        frame = dd.read_parquet(folder)
        got = fastlinreg.ols(frame[NAMES], frame.y, cov_type="cluster", groups=frame.town)
        assert_same_fit(got, fastlinreg.ols(FRAME[NAMES], y, cov_type="cluster", groups=FRAME.town))
        robust = fastlinreg.ols(frame[NAMES], frame.y, cov_type="HC1")
        assert_same_fit(robust, fastlinreg.ols(FRAME[NAMES], y, cov_type="HC1"))
        assert_allclose(got.score(frame[NAMES], frame.y), got.rsquared)
        assert_allclose(got.predict(frame[NAMES]).compute(), got.predict(X))
        assert any(client.run(lambda: "fastlinreg._passes.partitioned" in sys.modules).values())
        assert os.getpid() not in client.run(os.getpid).values()

        with dask.annotate(retries=2):
            flaky = lazy(X).map_blocks(fail_once, meta=X[:0])
        assert_array_equal(fastlinreg.ols(flaky, lazy(y)).coef, fastlinreg.ols(lazy(X), lazy(y)).coef)
        assert (tmp_path / "failed").exists()


def test_fits_in_memory_do_not_import_dask():
    script = """
import sys, fastlinreg
fastlinreg.ols([1, 2, 3], [1, 2, 4]).score([4, 5], [1, 2])
fastlinreg.NormalEquations().update([1, 2, 3], [1, 2, 4]).ols()
assert not {"dask", "numba", "sklearn"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_columns_converted_separately_from_a_shuffle_are_refused():
    shuffled = dd.from_pandas(FRAME, npartitions=4).shuffle("town")
    for arguments in [(shuffled[NAMES].values, shuffled.y.values), (shuffled[NAMES], shuffled.y.values)]:
        with pytest.raises(ValueError, match="converted separately"):
            fastlinreg.ols(*arguments)
    table = shuffled[[*NAMES, "y"]].values
    for arguments in [(shuffled[NAMES], shuffled.y), (table[:, :4], table[:, 4])]:
        assert_exact(fastlinreg.ols(*arguments), exact(X, y))


SHUFFLES = {
    "set_index": lambda frame: frame.set_index("w"),
    "sort": lambda frame: frame.sort_values("w").reset_index(drop=True),
    "merge": lambda frame: frame.merge(frame[["town"]].drop_duplicates(split_out=2), on="town", broadcast=False),
}


@pytest.mark.parametrize("method", ["disk", "tasks"])
@pytest.mark.parametrize("name", SHUFFLES)
def test_a_shuffle_must_be_shared(name, method):
    with dask.config.set({"dataframe.shuffle.method": method}):
        frame = SHUFFLES[name](dd.from_pandas(FRAME, npartitions=3))
        features, whole = frame[NAMES], frame.persist()
        apart = [(features.persist(), frame.y), (features, whole.y), (features.values, whole.y.values)]
        for arguments in apart + [(features.persist(), frame.y.persist())] * (name != "sort"):
            with pytest.raises(ValueError, match=r"X and y may not match.*persist that whole frame"):
                fastlinreg.ols(*arguments)
        with pytest.raises(ValueError, match="X and groups may not match"):
            fastlinreg.ols(features, frame.y, cov_type="cluster", groups=whole.town)
        for arguments in [(features, frame.y), (whole[NAMES], whole.y), dask.persist(features, frame.y)]:
            assert_allclose(fastlinreg.ols(*arguments).coef, fastlinreg.ols(X, y).coef)


def test_rows_in_memory_share_no_shuffle_and_no_sampling():
    frame = dd.from_pandas(FRAME, npartitions=3)
    for arguments in [
        (frame.sort_values("w")[NAMES].to_dask_array(lengths=True), y),
        (frame[NAMES].sample(frac=1).values, frame.y.values),
    ]:
        with pytest.raises(ValueError, match="X and y may not match"):
            fastlinreg.ols(*arguments)
    sampled = frame.sample(frac=1, random_state=0)
    assert_allclose(fastlinreg.ols(sampled[NAMES].values, sampled.y.values).coef, fastlinreg.ols(X, y).coef)


def test_a_shuffle_that_orders_no_rows_need_not_be_shared():
    frame = dd.from_pandas(FRAME, npartitions=3)
    fit = fastlinreg.ols(frame[NAMES], frame.y, sample_weight=frame.w / frame.town.nunique())
    assert_allclose(fit.coef, fastlinreg.ols(X, y, sample_weight=WEIGHTS).coef)


@pytest.mark.parametrize("name, column", [("y", "y"), ("sample_weight", "w"), ("groups", "town")])
def test_different_indexes_are_refused(name, column):
    frame, backwards = (dd.from_pandas(each, npartitions=2, sort=False) for each in (FRAME, FRAME[::-1]))
    arguments = {"y": frame.y, "sample_weight": frame.w, "groups": frame.town} | {name: backwards[column]}
    with pytest.raises(ValueError, match=f"X and {name} have different indexes.*reset_index"):
        fastlinreg.ols(frame[NAMES], cov_type="cluster", **arguments)


def test_the_remedy_for_different_indexes_pairs_by_position():
    frame, moved = (dd.from_pandas(each, npartitions=2) for each in (FRAME, FRAME.set_index(FRAME.index + 7)))
    assert_exact(fastlinreg.ols(frame[NAMES].reset_index(drop=True), moved.y.reset_index(drop=True)), exact(X, y))


def test_with_array_query_planning():
    script = """
import dask.array as da, numpy as np, fastlinreg
X = np.random.default_rng(0).normal(size=(90, 3))
y = X @ [1, 2, 3] + X[::-1, 0]
lazy_X, lazy_y = da.from_array(X, (40, 2)), da.from_array(y, 25)
got, want = fastlinreg.ols(lazy_X, lazy_y, cov_type="HC1"), fastlinreg.ols(X, y, cov_type="HC1")
assert np.allclose(got.stderr, want.stderr) and np.allclose(got.predict(lazy_X).compute(), want.predict(X))
"""
    subprocess.run([sys.executable, "-c", script], check=True, env=os.environ | {"DASK_ARRAY__QUERY_PLANNING": "True"})


def test_a_list_of_groups_is_checked_as_in_memory():
    with pytest.raises(ValueError, match="missing label"):
        fastlinreg.ols(lazy(X), lazy(y), cov_type="cluster", groups=["a", float("nan")] * 500)
