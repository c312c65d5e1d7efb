"""Linear regression that is fast and accurate at once, by default."""

import contextlib
import importlib
from importlib.machinery import PathFinder

if PathFinder.find_spec("cpu", [f"{__path__[0]}/_kernels"]) is None:
    raise ImportError(
        "fastlinreg's kernels are not built for this Python. In the checkout, run `make build` or "
        "`pip install -e .`. If you have installed it with `pip install .`, start Python in another folder: "
        "here the unbuilt source hides the installed package."
    )

import lazy_loader

# scikit-learn needs these modules, which Python refuses to load once the main thread has ended. Loading them now lets
# estimators be used for the first time from `atexit`, or from a thread that outlives the main one.
with contextlib.suppress(RuntimeError):
    importlib.import_module("concurrent.futures.process")
    importlib.import_module("concurrent.futures.thread")

__version__ = "0.2.0"

# The names are listed in __init__.pyi. Each loads on first use, so `ols` never imports scikit-learn.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
