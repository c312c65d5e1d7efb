"""X as a PyTorch tensor, an h5py dataset or a zarr array, beside the same X in NumPy."""

import io
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from sklearn.model_selection import KFold

import fastlinreg as flr

from . import problems
from .job import Job

# Each name starts with its library, and is measured only if that is installed. The stores are in memory, so that the
# disk's speed does not count.
MAKERS: dict[str, Callable[[Any, Any], Any]] = {
    "numpy": lambda _, X: X,
    "torch": lambda torch, X: torch.from_numpy(X).requires_grad_(),
    "torch bfloat16": lambda torch, X: torch.from_numpy(X).bfloat16(),
    "h5py": lambda h5py, X: h5py.File(io.BytesIO(), "w").create_dataset("X", data=X),
    "h5py chunked": lambda h5py, X: h5py.File(io.BytesIO(), "w").create_dataset("X", data=X, compression="lzf"),
    "zarr": lambda zarr, X: zarr.array(X),
}
INSTALLED = tuple(name for name in MAKERS if find_spec(name.split()[0]))


class Containers(Job):
    params = (("100x10", "200000x50", "300x20000"), INSTALLED, ("fit", "predict", "shuffled folds"))
    param_names = ("shape", "container", "call")

    def prepare(self, shape: str, container: str, call: str) -> Callable[[], Any]:
        values, y = problems.dense(shape)
        X = MAKERS[container](import_module(container.split()[0]), values)
        model = flr.RidgeCV(cv=KFold(5, shuffle=True, random_state=0)) if call == "shuffled folds" else flr.Ridge()
        model.fit(X, y)
        return (lambda: model.predict(X)) if call == "predict" else (lambda: model.fit(X, y))
