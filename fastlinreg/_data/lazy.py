"""Recognising Dask's collections, without importing Dask."""

import sys


def is_lazy(data: object) -> bool:
    """Tell whether NumPy would run a Dask graph to convert this. An xarray object may or may not wrap one."""
    return (
        hasattr(type(data), "__dask_graph__") and "dask" in sys.modules and sys.modules["dask"].is_dask_collection(data)
    )


def refuse_lazy(data: object, name: str) -> None:
    if is_lazy(data[0] if isinstance(data, list | tuple) and data else data):
        raise TypeError(
            f"{name} is a Dask collection, and this call would have to collect it in memory. If it fits there, pass "
            f"{name}.compute(). Least squares, ridge, the lasso, the elastic net, BayesianRidge, predict and score "
            "run where the data lies, if X is a Dask array or DataFrame."
        )
