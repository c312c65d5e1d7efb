"""Rows that arrive in chunks, or lie in Dask collections."""

import resource
import sys
from collections.abc import Callable
from typing import Any

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd

import fastlinreg as flr

from . import problems
from .job import Job


class Streamed(Job):
    """A repeated column sends each chunk the careful way."""

    params = (("200x5/10", "2000x30/2000", "2000000x30/100", "200000x300/10", "10000x800/40"), ("plain", "repeated"))
    param_names = ("shape/chunks", "columns")

    def prepare(self, size: str, columns: str) -> Callable[[], Any]:
        shape, count = size.split("/")
        X, y = problems.dense(shape)
        if columns == "repeated":
            X[:, -1] = X[:, 0]
        chunks = list(zip(np.array_split(X, int(count)), np.array_split(y, int(count)), strict=True))

        def stream() -> Any:
            model = flr.LinearRegression()
            for chunk in chunks:
                model.partial_fit(*chunk)
            return model.coef_

        return stream


def with_levels(rows: int, levels: int) -> Any:
    """Return five columns of numbers, a category whose levels keep arriving, text with ten levels, and then y."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(rows, 5)), columns=list("abcde"))
    frame["shop"] = pd.Categorical(rng.integers(1 + np.arange(rows) * levels // rows))
    frame["zone"] = np.take([f"zone {letter}" for letter in "abcdefghij"], rng.integers(10, size=rows))
    return frame.assign(y=frame["a"] + frame["shop"].cat.codes % 3 + rng.normal(size=rows))


class StreamedCategories(Job):
    params = (("2000/10", "2000000/30", "2000000/1000"), ("stream", "dask", "dask-absorbed"))
    param_names = ("rows/levels", "route")

    def prepare(self, size: str, route: str) -> Callable[[], Any]:
        rows, levels = map(int, size.split("/"))
        frame, names = with_levels(rows, levels), [*"abcde", "zone", "shop"]
        lazy = dd.from_pandas(frame, npartitions=20)
        if route == "dask":
            return lambda: flr.ols(lazy[names], lazy["y"]).stderr
        if route == "dask-absorbed":
            return lambda: flr.ols(lazy[names[:5]], lazy["y"], absorb=lazy["shop"]).stderr
        parts = [frame[start : start + rows // 20] for start in range(0, rows, rows // 20)]
        chunks = [(part[names], part["y"]) for part in parts]

        def stream() -> Any:
            equations = flr.NormalEquations()
            for chunk in chunks:
                equations.update(*chunk)
            return equations.ols().stderr

        return stream


class Merged(Job):
    params = (("100x5", "2000x300"),)
    param_names = ("shape",)

    def prepare(self, shape: str) -> Callable[[], Any]:
        summaries = [flr.NormalEquations().update(*problems.dense(shape))] * 100
        return lambda: sum(summaries, flr.NormalEquations()).ols().stderr


class OnDask(Job):
    params = (("400x5", "4000000x30"), ("nonrobust", "HC1"))
    param_names = ("shape", "cov_type")

    def prepare(self, shape: str, cov_type: str) -> Callable[[], Any]:
        X, y = (da.from_array(a, (len(a) // 16, -1)[: a.ndim], name=False) for a in problems.dense(shape))
        return lambda: flr.ols(X, y, cov_type=cov_type).stderr


def generated_block(block_id: tuple[int, int], rows: int) -> Any:
    """Return ten features and then y, whose coefficients are all 1."""
    table = np.random.default_rng(block_id[0]).random((rows, 11))
    table[:, 10] += np.einsum("ij->i", table[:, :10])
    return table


class LargerThanMemory:
    """The largest is 80 GB of X. Each block is generated, summarised and dropped."""

    params = ((200_000, 10**7, 10**9), ("stream", "dask"))
    param_names = ("rows", "route")
    timeout = 3600
    number = repeat = rounds = 1
    warmup_time = 0

    def fit(self, rows: int, route: str) -> None:
        size = min(rows // 2, 250_000)
        if route == "dask":
            chunks = ((size,) * (rows // size), (11,))
            table = da.map_blocks(generated_block, rows=size, chunks=chunks, meta=np.empty((0, 11)))
            fit = flr.ols(table[:, :10], table[:, 10])
        else:
            equations = flr.NormalEquations()
            for number in range(rows // size):
                table = generated_block((number, 0), size)
                equations.update(table[:, :10], table[:, 10])
            fit = equations.ols()
        assert fit.nobs == rows
        assert (abs(fit.coef - 1) < 6 * fit.stderr).all()

    time_fit = peakmem_fit = fit


if __name__ == "__main__":
    LargerThanMemory().fit(int(float(sys.argv[1])), sys.argv[2])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"peak memory: {peak / 1e6:.0f} MB")
